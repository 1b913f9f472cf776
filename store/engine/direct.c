/* Bulk transactions, committed straight to one shard's file. The shard's memtables are written
 * first, so that neither a reader nor a replay can put an older change on top of these. */
#include "base/clock.h"
#include "store/engine/block_merge.h"
#include "store/engine/checkpoint.h"
#include "store/engine/sorted.h"
#include "store/engine/txn.h"

/* False if a change belongs to another shard. `*records` is what they add to its count. */
static bool tally_changes(const struct txn *txn, struct shard *shard, int64_t *records)
{
    struct decoder in = decoder_of(buffer_bytes(&txn->changes));
    for (struct change change; change_decode(&in, &change);) {
        if (!shard_owns(shard, key_home(change.key))) {
            shard->tallied_writes = shard->tallied_bytes = 0;
            return false;
        }
        shard_tally(shard, &change);
        *records += change_records(&change);
    }
    return true;
}

static enum status merge_changes(const struct txn *txn, struct shard *shard, int64_t records,
                                 struct error *err)
{
    struct sorted_changes sorted =
        sorted_changes_of(buffer_bytes(&txn->changes), txn->change_count);
    struct merge_order order = {sorted_changes_next, &sorted, .records = records};
    enum status st = merge_into_shard(txn->store, shard, &order, err);
    sorted_changes_free(&sorted);
    return st == ST_OK ? ST_OK : store_note_failure(txn->store, err);
}

static enum status run_direct(struct buffer *room, struct store *store, struct shard *shard,
                              commit_decide decide, void *context, bool *needs_journal,
                              struct error *err)
{
    struct txn txn = {.store = store, .changes = *room};
    int64_t records = 0;
    int64_t started_us = clock_steady_us();
    enum status st = checkpoint_shard(store, shard, err);
    if (st == ST_OK)
        st = txn_decide(&txn, decide, context, err);
    txn_close_views(&txn);
    if (st == ST_OK)
        *needs_journal = !tally_changes(&txn, shard, &records);
    if (st == ST_OK && !*needs_journal && txn.change_count)
        st = merge_changes(&txn, shard, records, err);
    shard_count_commit(shard, started_us);
    *room = txn.changes;
    txn.changes = (struct buffer){0};
    txn_free(&txn);
    shard_reopen_if_due(store, shard);
    return st;
}

enum status commit_bulk(struct store *store, uint32_t home, commit_decide decide, void *context,
                        struct error *err)
{
    struct buffer room = {0};
    enum status st = commit_bulk_in(&room, store, home, decide, context, err);
    buffer_free(&room);
    return st;
}

enum status commit_bulk_in(struct buffer *room, struct store *store, uint32_t home,
                           commit_decide decide, void *context, struct error *err)
{
    if (store->is_clustered)
        return commit_run(store, decide, context, err);
    pthread_rwlock_rdlock(&store->gate);
    struct shard *shard = store->shards[store_shard_at(store, home)];
    pthread_mutex_lock(&shard->file_lock);
    enum status st = store_health(store, err);
    bool needs_journal = shard->rewriting;
    if (st == ST_OK && !needs_journal)
        st = run_direct(room, store, shard, decide, context, &needs_journal, err);
    pthread_mutex_unlock(&shard->file_lock);
    pthread_rwlock_unlock(&store->gate);
    return needs_journal ? commit_run(store, decide, context, err) : st;
}
