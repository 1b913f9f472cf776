#include "store/load.h"

#include "store/writer.h"

struct shard_load view_load(struct view *view)
{
    struct shard_load load = {0};
    for (size_t i = 0; i < SHARD_COUNTS; i++)
        load.counts[i] = view->shard->counts[i];
    MDB_stat tree;
    if (view->file.txn && mdb_stat(view->file.txn, view->shard->table, &tree) == 0)
        load.used_bytes =
            (tree.ms_branch_pages + tree.ms_leaf_pages + tree.ms_overflow_pages) * tree.ms_psize;
    return load;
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
