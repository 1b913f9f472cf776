#include "store/load.h"

#include "store/engine/writer.h"
#include "store/peers/node.h"

static struct shard_load view_load(struct view *view)
{
    struct shard_load load = {.facts = view_facts(view)};
    for (size_t i = 0; i < SHARD_COUNTS; i++)
        load.counts[i] = view->shard->counts[i];
    MDB_stat tree;
    if (view->file.txn && mdb_stat(view->file.txn, view->shard->table, &tree) == 0)
        load.used_bytes =
            (tree.ms_branch_pages + tree.ms_leaf_pages + tree.ms_overflow_pages) * tree.ms_psize;
    return load;
}

enum status store_loads(struct store *store, struct shard_load **loads, size_t *count,
                        struct error *err)
{
    struct snapshot snapshot;
    snapshot_open_all(store, &snapshot);
    *loads = mem_zeroed(snapshot.count + SPECIAL_SHARDS, sizeof **loads);
    *count = 0;
    enum status st = ST_OK;
    for (size_t i = 0; i < snapshot.count + SPECIAL_SHARDS && st == ST_OK; i++) {
        struct view *view = snapshot.views[i];
        if (view->shard->replica && !replica_is_owned(view->shard->replica))
            continue;
        (*loads)[(*count)++] = view_load(view);
        st = view_status(view, err);
    }
    snapshot_close(&snapshot);
    return st;
}

struct store_backlog store_backlog(struct store *store)
{
    struct store_backlog backlog = {writer_queued_bytes(store), store->active_bytes,
                                    store->checkpoint_status};
    pthread_mutex_lock(&store->view_lock);
    for (size_t i = 0; i < store->shard_count; i++) {
        const struct memtable *frozen = store->shards[i]->frozen;
        if (frozen && !memtable_is_empty(frozen))
            backlog.memtable_bytes += frozen->arena.held_bytes;
    }
    pthread_mutex_unlock(&store->view_lock);
    return backlog;
}

void store_take_home_loads(struct store *store, uint32_t loads[PATIENT_HOMES])
{
    for (size_t home = 0; home < PATIENT_HOMES; home++)
        loads[home] = atomic_exchange(&store->home_loads[home], 0);
}
