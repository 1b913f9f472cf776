#include "store/engine/checkpoint.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/ticker.h"
#include "store/engine/block_merge.h"
#include "store/engine/journal.h"

/* Scans are quickest with nothing to merge, so a pause in writing is used too. */
#define PAUSE_CHECKPOINT_BYTES MIB

enum { TICK_MS = 1000, MAX_AGE_MS = 60000, RETRY_MS = 10000 };

struct checkpointer {
    struct ticker ticker;
    int64_t last_ms;   /* when the ticker last ran a checkpoint */
    size_t seen_bytes; /* written_bytes after its last tick */
    bool has_failed;
    uint64_t kept_seq; /* where the journal starts; under the store's checkpoint_lock */
};

/* The caller holds the gate, so all that the table holds is synced. */
static void freeze(struct store *store, struct shard *shard)
{
    struct memtable *fresh = memtable_new(shard->first_home, shard->last_home);
    pthread_mutex_lock(&store->view_lock);
    shard->frozen = shard->active;
    shard->frozen->frozen_seq = store->synced_seq;
    shard->active = fresh;
    pthread_mutex_unlock(&store->view_lock);
}

static bool next_frozen(void *context, struct change *change)
{
    struct memtable_cursor *cursor = context;
    if (!cursor->node)
        return false;
    *change = cursor->change;
    memtable_next(cursor);
    return true;
}

/* The caller holds the shard's file_lock. On failure the table stays, and reads go on. */
static enum status write_frozen(struct store *store, struct shard *shard, struct error *err)
{
    struct memtable *table = shard->frozen;
    if (!table)
        return ST_OK;
    struct memtable_cursor cursor = {.table = table, .seq = UINT64_MAX};
    memtable_seek(&cursor, BYTES_NONE);
    struct merge_order order = {next_frozen, &cursor, table->frozen_seq, table->records, true};
    if (merge_into_shard(store, shard, &order, err) != ST_OK)
        return store_note_failure(store, err);
    pthread_mutex_lock(&store->view_lock);
    shard->frozen = NULL;
    pthread_mutex_unlock(&store->view_lock);
    memtable_release(table);
    return ST_OK;
}

enum status checkpoint_shard(struct store *store, struct shard *shard, struct error *err)
{
    enum status st = write_frozen(store, shard, err);
    if (st != ST_OK || memtable_is_empty(shard->active))
        return st;
    freeze(store, shard);
    return write_frozen(store, shard, err);
}

/* The caller holds checkpoint_lock, which keeps the shard map as it is. */
static enum status write_all_frozen(struct store *store, struct error *err)
{
    enum status st = ST_OK;
    for (size_t i = 0; i < store->shard_count && st == ST_OK; i++) {
        struct shard *shard = store->shards[i];
        pthread_mutex_lock(&shard->file_lock);
        st = store_health(store, err);
        if (st == ST_OK)
            st = write_frozen(store, shard, err);
        shard_reopen_if_due(store, shard);
        pthread_mutex_unlock(&shard->file_lock);
    }
    return st;
}

/* Freezes every shard, changed or not: the mark that each then gets lets start-up tell a file
 * that is up to date from an old copy. `*next_seq` is where the journal must go on from. */
static enum status freeze_all(struct store *store, uint64_t *next_seq, struct error *err)
{
    pthread_rwlock_wrlock(&store->gate);
    enum status st = store_health(store, err);
    *next_seq = store->synced_seq + 1;
    bool has_frames = *next_seq > store->checkpointer->kept_seq;
    /* Only a failed bulk transaction leaves a frozen table now. */
    for (size_t i = 0; i < store->shard_count && st == ST_OK; i++)
        st = write_frozen(store, store->shards[i], err);
    if (st == ST_OK && has_frames && journal_rotate(store->journal, err) != ST_OK)
        st = store_note_failure(store, err);
    for (size_t i = 0; i < store->shard_count && st == ST_OK && has_frames; i++)
        freeze(store, store->shards[i]);
    if (st == ST_OK)
        store->active_bytes = store->notes_bytes = 0;
    pthread_rwlock_unlock(&store->gate);
    return st;
}

enum status checkpoint_locked(struct store *store, struct error *err)
{
    uint64_t next_seq = 0;
    enum status st = write_all_frozen(store, err);
    if (st == ST_OK)
        st = freeze_all(store, &next_seq, err);
    if (st != ST_OK || next_seq == store->checkpointer->kept_seq)
        return st;
    st = write_all_frozen(store, err);
    if (st == ST_OK)
        st = journal_trim(store->journal, next_seq, err);
    if (st == ST_OK)
        store->checkpointer->kept_seq = next_seq;
    return st;
}

static enum status checkpoint_over(struct store *store, size_t least_bytes, struct error *err)
{
    pthread_mutex_lock(&store->checkpoint_lock);
    enum status st = store->active_bytes >= least_bytes ? checkpoint_locked(store, err) : ST_OK;
    pthread_mutex_unlock(&store->checkpoint_lock);
    return st;
}

enum status store_checkpoint(struct store *store, struct error *err)
{
    return checkpoint_over(store, 0, err);
}

enum status checkpoint_make_room(struct store *store, struct error *err)
{
    if (store->active_bytes >= STALL_BYTES)
        return checkpoint_over(store, STALL_BYTES, err);
    if (store->active_bytes >= CHECKPOINT_BYTES)
        ticker_hurry(&store->checkpointer->ticker);
    return ST_OK;
}

static bool checkpoint_or_log(struct store *store)
{
    struct error err;
    store->checkpoint_status = store->stopped ? ST_OK : store_checkpoint(store, &err);
    if (store->checkpoint_status == ST_OK)
        return true;
    log_message(LOG_WARNING, "%s; the journal keeps the writes meanwhile", err.message);
    return false;
}

/* Reads leave notes too, and those must not hide a pause in writing. */
static size_t written_bytes(const struct store *store)
{
    size_t all = store->active_bytes;
    size_t notes = store->notes_bytes;
    return all - MIN(all, notes);
}

static void tick(void *context)
{
    struct store *store = context;
    struct checkpointer *self = store->checkpointer;
    size_t bytes = written_bytes(store);
    int64_t age_ms = clock_steady_us() / 1000 - self->last_ms;
    bool due = store->active_bytes >= CHECKPOINT_BYTES || age_ms >= MAX_AGE_MS ||
               (bytes >= PAUSE_CHECKPOINT_BYTES && bytes == self->seen_bytes);
    if (self->has_failed ? age_ms >= RETRY_MS : due) {
        self->has_failed = !checkpoint_or_log(store);
        self->last_ms = clock_steady_us() / 1000;
    }
    self->seen_bytes = written_bytes(store);
}

enum status checkpointer_start(struct store *store, struct error *err)
{
    struct checkpointer *self = store->checkpointer = mem_alloc(sizeof *self);
    *self = (struct checkpointer){.last_ms = clock_steady_us() / 1000,
                                  .kept_seq = journal_first_seq(store->journal)};
    return ticker_start(&self->ticker, "checkpoint", TICK_MS, tick, store, err);
}

void checkpointer_stop(struct store *store)
{
    if (!store->checkpointer)
        return;
    ticker_stop(&store->checkpointer->ticker);
    checkpoint_or_log(store);
    free(store->checkpointer);
    store->checkpointer = NULL;
}
