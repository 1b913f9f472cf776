/* Checkpoints and bulk transactions are kept off the old file for the duration, so it stands still,
 * and all that is written meanwhile is in its active memtable and the journal. The new files get
 * the old one's mark, so that either can be replayed onto; then the memtable is copied to them. */
#include "store/rewrite.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "store/engine/block.h"
#include "store/engine/block_merge.h"
#include "store/engine/checkpoint.h"
#include "store/engine/state.h"
#include "store/manifest.h"

#define SAMPLE_BYTES (2 * MIB)

struct rewrite {
    struct store *store;
    const struct rewrite_order *order;
    struct shard *old;
    struct view *view; /* of the old file alone, or the order's source; NULL for nothing */
    struct shard_mark mark;
    struct shard *successors[2];
    size_t successor_count;
    int64_t records_copied;
};

struct shard_copying {
    const struct rewrite *rewrite;
    const struct shard *successor;
    struct iter *iter;
    bool started;
    struct merge_order order;
};

static bool is_abandoned(const struct rewrite *rewrite)
{
    return rewrite->order->abandon && *rewrite->order->abandon;
}

static bool next_copied(void *context, struct change *change)
{
    struct shard_copying *copy = context;
    struct iter *iter = copy->iter;
    if (!iter)
        return false;
    do {
        copy->started ? iter_next(iter) : iter_seek(iter, BYTES_NONE);
        copy->started = true;
    } while (iter->valid && !shard_owns(copy->successor, key_home(iter->key)));
    if (!iter->valid || is_abandoned(copy->rewrite))
        return false;
    *change = (struct change){iter->key, iter->value, 0};
    copy->order.records += entry_is_record(iter->key, iter->value);
    return true;
}

/* Patients' keys are hashes, so the first rows of a shard are a fair sample of it. */
static enum status train(const struct rewrite *rewrite, struct shard *successor, struct error *err)
{
    struct buffer samples = {0};
    size_t lengths[SAMPLE_BYTES / BLOCK_BYTES + 1] = {0};
    size_t count = 0;
    struct iter *iter = iter_new(rewrite->view);
    struct key first;
    key_start(&first, TABLE_RECORDS);
    key_add_be(&first, successor->first_home, 2);
    for (iter_seek(iter, key_bytes(&first));
         iter_within(iter, bytes_at(first.data, 1)) && shard_owns(successor, key_home(iter->key)) &&
         count < COUNT_OF(lengths);
         iter_next(iter)) {
        const struct rowkey *key = key_as_rowkey(iter->key);
        if (!key || store_compression(rewrite->store, rowkey_item(key)) != COMPRESSION_ZSTD)
            continue;
        buffer_add(&samples, iter->value);
        lengths[count] += iter->value.len;
        count += lengths[count] >= BLOCK_BYTES;
    }
    iter_free(iter);
    struct buffer trained = {0};
    enum status st = ST_OK;
    if (dictionary_train(buffer_bytes(&samples), lengths, count, &trained))
        st = shard_set_dictionary(successor, buffer_bytes(&trained), err);
    buffer_free(&trained);
    buffer_free(&samples);
    return st;
}

static enum status make_successor(struct rewrite *rewrite, struct shard_name name,
                                  struct error *err)
{
    struct shard **successor = &rewrite->successors[rewrite->successor_count];
    enum shard_opening opening = rewrite->order->splits ? SHARD_NEW : SHARD_DRAFT;
    enum status st = shard_open(rewrite->store, name, opening, successor, err);
    if (st != ST_OK)
        return st;
    rewrite->successor_count++;
    if (rewrite->order->splits)
        store_give_replica(rewrite->store, *successor);
    else
        (*successor)->replica = rewrite->old->replica;
    if (rewrite->view && name.first_home < PATIENT_HOMES &&
        (st = train(rewrite, *successor, err)) != ST_OK)
        return st;

    struct shard_copying copy = {rewrite, *successor,
                                 .iter = rewrite->view ? iter_new(rewrite->view) : NULL};
    copy.order = (struct merge_order){next_copied, &copy, rewrite->mark.seq, 0, true};
    st = merge_into_shard(rewrite->store, *successor, &copy.order, err);
    iter_free(copy.iter);
    if (!rewrite->view)
        return st;
    rewrite->records_copied += copy.order.records;
    if (st == ST_OK && is_abandoned(rewrite))
        st = error_set(err, ST_BUSY, "could not finish the rewrite: the store is closing");
    return st == ST_OK ? view_status(rewrite->view, err) : st;
}

static enum status make_successors(struct rewrite *rewrite, struct error *err)
{
    const struct store *store = rewrite->store;
    const struct shard *old = rewrite->old;
    uint32_t cut = rewrite->order->home;
    if (!rewrite->order->splits)
        return make_successor(rewrite,
                              (struct shard_name){old->id, old->first_home, old->last_home}, err);
    if (cut == old->first_home)
        return error_set(err, ST_CONFLICT, "cannot split shard %u any further", old->id);
    if (store->shard_count - SPECIAL_SHARDS == STORE_MAX_SHARDS)
        return error_set(err, ST_CONFLICT, "cannot have more than %d shards", STORE_MAX_SHARDS);
    uint32_t id = 0;
    for (size_t i = 0; i < store->shard_count; i++)
        id = MAX(id, store->shards[i]->id);
    const uint32_t *ids = *rewrite->order->ids ? rewrite->order->ids : (uint32_t[]){id + 1, id + 2};
    enum status st =
        make_successor(rewrite, (struct shard_name){ids[0], old->first_home, cut - 1}, err);
    return st == ST_OK
               ? make_successor(rewrite, (struct shard_name){ids[1], cut, old->last_home}, err)
               : st;
}

/* The shard map with the successors in place of the old shard; owned by the caller. */
static struct shard **map_with_successors(const struct rewrite *rewrite)
{
    const struct store *store = rewrite->store;
    struct shard **shards = mem_zeroed(store->shard_count + 1, sizeof(struct shard *));
    for (size_t from = 0, to = 0; from < store->shard_count; from++) {
        if (store->shards[from] != rewrite->old)
            shards[to++] = store->shards[from];
        for (size_t i = 0; store->shards[from] == rewrite->old && i < rewrite->successor_count; i++)
            shards[to++] = rewrite->successors[i];
    }
    return shards;
}

/* The commit point. A failure may have come after it, so nothing may be written on either side,
 * unless there was no room to write the manifest. */
static enum status switch_files(struct rewrite *rewrite, struct shard **shards, struct error *err)
{
    struct store *store = rewrite->store;
    enum status st = rewrite->order->splits
                         ? store_save_manifest(store, shards, store->shard_count + 1, err)
                         : shard_adopt_draft(rewrite->successors[0], err);
    if (st != ST_OK && !(rewrite->order->splits && st == ST_STORAGE_FULL))
        store_stop(store, err);
    return st;
}

static void copy_memtable(const struct rewrite *rewrite, const struct memtable *table,
                          uint64_t after_seq, uint64_t last_seq)
{
    for (size_t i = 0; i < rewrite->successor_count; i++) {
        struct shard *successor = rewrite->successors[i];
        memtable_copy(table, after_seq, last_seq, successor->first_home, successor->last_home,
                      successor->active);
        successor->active->synced_records = successor->active->records;
    }
}

static void switch_map(struct rewrite *rewrite, struct shard **shards)
{
    struct store *store = rewrite->store;
    pthread_mutex_lock(&store->view_lock);
    uint64_t copied_seq = store->synced_seq;
    struct memtable *table = memtable_hold(rewrite->old->active); /* a rollback may replace it */
    pthread_mutex_unlock(&store->view_lock);
    copy_memtable(rewrite, table, 0, copied_seq);
    memtable_release(table);

    pthread_rwlock_wrlock(&store->gate);
    table = rewrite->old->active;
    copy_memtable(rewrite, table, copied_seq, store->synced_seq);
    if (!rewrite->order->splits) {
        struct shard *successor = rewrite->successors[0];
        successor->active->records = successor->active->synced_records = table->synced_records;
        shard_copy_counts(rewrite->old, successor);
    }
    pthread_mutex_lock(&store->view_lock);
    free(store->shards);
    store->shards = shards;
    store->shard_count += rewrite->successor_count - 1;
    pthread_mutex_unlock(&store->view_lock);
    pthread_rwlock_unlock(&store->gate);
}

static enum status copy_old(struct rewrite *rewrite, struct error *err)
{
    const struct rewrite_order *order = rewrite->order;
    struct view *old = view_of_file(rewrite->old);
    enum status st = view_status(old, err);
    if (st == ST_OK)
        st = shard_read_mark(rewrite->old, old->file.txn, &rewrite->mark, err);
    rewrite->view = order->replaces ? order->source : old;
    if (st == ST_OK)
        st = make_successors(rewrite, err);
    if (st == ST_OK && rewrite->view &&
        (uint64_t)rewrite->records_copied != view_facts(rewrite->view).records)
        st = shard_damaged(rewrite->old, "the count of records", err);
    view_close(old);
    return st;
}

static enum status replace_old(struct rewrite *rewrite, struct error *err)
{
    enum status st = copy_old(rewrite, err);
    struct shard **shards = st == ST_OK ? map_with_successors(rewrite) : NULL;
    if (st == ST_OK && (st = switch_files(rewrite, shards, err)) == ST_OK) {
        switch_map(rewrite, shards);
        if (rewrite->order->splits)
            st = shard_remove_files(rewrite->old, err);
        shard_release(rewrite->old);
        return st;
    }
    rewrite->old->rewriting = false;
    for (size_t i = 0; i < rewrite->successor_count; i++) {
        struct error ignored; /* the next start removes whichever files are not in use */
        if (!shards || !rewrite->store->stopped)
            shard_remove_files(rewrite->successors[i], &ignored);
        shard_release(rewrite->successors[i]);
    }
    free(shards);
    return st;
}

/* Then there is nothing for a checkpoint to do before the file is replaced. */
static bool is_at_rest(struct store *store, const struct shard *shard)
{
    pthread_mutex_lock(&store->view_lock);
    bool at_rest = !shard->frozen && memtable_is_empty(shard->active);
    pthread_mutex_unlock(&store->view_lock);
    return at_rest;
}

enum status rewrite_own_file(struct store *store, const struct rewrite_order *order,
                             struct error *err)
{
    pthread_mutex_lock(&store->checkpoint_lock);
    struct rewrite rewrite = {store, order,
                              .old = store->shards[store_shard_at(store, order->home)]};
    /* Once the file's lock is had, no bulk transaction is at work on it, and later ones see the
     * flag. */
    pthread_mutex_lock(&rewrite.old->file_lock);
    rewrite.old->rewriting = true;
    pthread_mutex_unlock(&rewrite.old->file_lock);

    enum status st =
        order->replaces && is_at_rest(store, rewrite.old) ? ST_OK : checkpoint_locked(store, err);
    if (st == ST_OK)
        st = replace_old(&rewrite, err);
    else
        rewrite.old->rewriting = false;
    pthread_mutex_unlock(&store->checkpoint_lock);
    return st;
}

enum status store_rewrite(struct store *store, const struct rewrite_order *order, struct error *err)
{
    if (!store->is_clustered || order->home == HOME_GLOBAL)
        return rewrite_own_file(store, order, err);
    assert(!order->splits);
    struct peer_call call = {.procedure = CALL_WIPE, .home = order->home};
    enum status st = peers_call(store, &call, 1, err);
    buffer_free(&call.reply);
    return st;
}
