/* Bulk jobs, committed straight to one shard's file. The shard's memtables are written first, so
 * that neither a reader nor a replay can put an older change on top of these. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/sort.h"
#include "store/checkpoint.h"
#include "store/merge.h"
#include "store/txn.h"

struct sorted_changes {
    struct sort_item *items; /* `tag` is the length of the whole change */
    size_t count, next;
    int64_t records;
};

/* False if a change belongs to another shard. */
static bool sort_changes(const struct txn *txn, struct shard *shard, struct sorted_changes *sorted)
{
    sorted->items = mem_resize(NULL, txn->change_count, sizeof *sorted->items);
    struct decoder in = decoder_of(buffer_bytes(&txn->changes));
    struct change change;
    for (size_t left = in.left; change_decode(&in, &change); left = in.left) {
        if (!shard_owns(shard, key_home(change.key))) {
            shard->tallied_writes = shard->tallied_bytes = 0;
            return false;
        }
        shard_tally(shard, &change);
        sorted->items[sorted->count++] = (struct sort_item){
            change.key.data, (uint32_t)change.key.len, (uint32_t)(left - in.left), 0};
        sorted->records += change_records(&change);
    }
    sort_items(sorted->items, sorted->count);
    return true;
}

static bool next_sorted(void *context, struct change *change)
{
    enum { LOOK_AHEAD = 16 };
    struct sorted_changes *sorted = context;
    while (sorted->next < sorted->count) {
        const struct sort_item *item = &sorted->items[sorted->next++];
        if (sorted->next + LOOK_AHEAD < sorted->count) {
            const uint8_t *ahead = item[LOOK_AHEAD].key - CHANGE_KEY_OFFSET;
            __builtin_prefetch(ahead);
            __builtin_prefetch(ahead + item[LOOK_AHEAD].tag);
        }
        if (sorted->next < sorted->count &&
            bytes_equal(bytes_at(item->key, item->len), bytes_at(item[1].key, item[1].len)))
            continue; /* the later one stands */
        struct decoder in = decoder_of(bytes_at(item->key - CHANGE_KEY_OFFSET, item->tag));
        return change_decode(&in, change);
    }
    return false;
}

static enum status run_direct(struct buffer *room, struct store *store, struct shard *shard,
                              commit_decide decide, void *context, bool *strayed, struct error *err)
{
    struct txn txn = {.store = store, .changes = *room};
    struct sorted_changes sorted = {0};
    int64_t started_us = clock_steady_us();
    enum status st = checkpoint_shard(store, shard, err);
    if (st == ST_OK)
        st = txn_decide(&txn, decide, context, err);
    txn_close_views(&txn);
    if (st == ST_OK)
        *strayed = !sort_changes(&txn, shard, &sorted);
    if (st == ST_OK && !*strayed && sorted.count) {
        struct merge_order order = {next_sorted, &sorted, .records = sorted.records};
        if (merge_into_shard(store, shard, &order, err) != ST_OK)
            st = store_note_failure(store, err);
    }
    shard_count_commit(shard, started_us);
    free(sorted.items);
    *room = txn.changes;
    txn.changes = (struct buffer){0};
    txn_free(&txn);
    checkpoint_shed_memory(store, shard);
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
    bool strayed = shard->rewriting;
    if (st == ST_OK && !strayed)
        st = run_direct(room, store, shard, decide, context, &strayed, err);
    pthread_mutex_unlock(&shard->file_lock);
    pthread_rwlock_unlock(&store->gate);
    return strayed ? commit_run(store, decide, context, err) : st;
}
