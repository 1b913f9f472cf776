#include "store/engine/frames.h"

#include <stdlib.h>

#include "base/thread.h"
#include "store/catalogue.h"
#include "store/engine/journal.h"
#include "store/engine/watchers.h"
#include "store/peers/node.h"

/* Every task reads all the changes, so more of them would gain little. */
enum { TASKS = 4, SHARED_BYTES = 64 * KIB };

static void note_change(struct store *store, struct shard *shard, uint32_t home,
                        const struct change *change, uint64_t seq)
{
    shard_tally(shard, change);
    if (key_table_of(change->key) == TABLE_RECORDS)
        store_count_home(store, home);
    if (home == HOME_CATALOGUE)
        watchers_note(store, change->key);
    if (store->is_clustered && key_table_of(change->key) != TABLE_REPLICA)
        store->peers->changed_seq[home] = seq;
}

/* Changes on their way to the memtables. Each task adds those of some shards. */
struct applying {
    struct store *store;
    struct bytes changes;
    uint64_t seq;
    const uint64_t *held; /* in a replay: the sequence that each shard's file has reached */
    size_t task_count;
};

static enum status refuse_frame(struct error *err)
{
    return error_set(err, ST_DAMAGED, "the journal is damaged: a frame is malformed");
}

static enum status apply_task(void *context, size_t task, size_t worker, struct error *err)
{
    const struct applying *applying = context;
    struct store *store = applying->store;
    struct change run[MEMTABLE_SEARCHES_MAX];
    struct memtable_search searches[MEMTABLE_SEARCHES_MAX];
    struct decoder in = decoder_of(applying->changes);
    (void)worker;
    for (size_t at = 0; in.left;) {
        size_t count = 0;
        while (count < COUNT_OF(run) && change_decode(&in, &run[count])) {
            uint32_t home = key_home(run[count].key);
            if (home == HOME_END)
                return refuse_frame(err);
            if (!shard_owns(store->shards[at], home))
                at = store_shard_at(store, home);
            if (at % applying->task_count != task ||
                (applying->held && applying->held[at] >= applying->seq))
                continue;
            if (!applying->held)
                note_change(store, store->shards[at], home, &run[count], applying->seq);
            searches[count] = (struct memtable_search){store->shards[at]->active, run[count].key};
            count++;
        }
        if (count > MEMTABLE_SEARCHES_MAX / 4)
            memtable_prefetch(searches, count);
        for (size_t i = 0; i < count; i++)
            memtable_add((struct memtable *)searches[i].table, &run[i], applying->seq);
    }
    return in.failed ? refuse_frame(err) : ST_OK;
}

static enum status apply(struct applying applying, struct error *err)
{
    /* A cluster's transaction is one shard's. */
    bool is_shared = applying.changes.len >= SHARED_BYTES && !applying.store->is_clustered;
    applying.task_count = is_shared ? TASKS : 1;
    return is_shared ? thread_share(TASKS, apply_task, &applying, err)
                     : apply_task(&applying, 0, 0, err);
}

static enum journal_priority priority_of(struct bytes changes)
{
    enum journal_priority priority = JOURNAL_ORDINARY;
    struct decoder in = decoder_of(changes);
    for (struct change change; change_decode(&in, &change);) {
        if (catalogue_key_is_of(change.key, CATALOGUE_ROUTINE_KIND))
            return JOURNAL_NOTES;
        if (catalogue_key_is_of(change.key, CATALOGUE_URGENT_KINDS))
            return JOURNAL_URGENT;
        if (key_table_of(change.key) == TABLE_AUDIT || catalogue_key_is_of(change.key, NOTES_KIND))
            priority = JOURNAL_NOTES;
    }
    return priority;
}

enum status frames_claim(struct store *store, struct bytes changes, size_t bytes, struct error *err)
{
    enum status st = journal_claim(store->journal, bytes, JOURNAL_ORDINARY, err);
    enum journal_priority priority =
        st == ST_STORAGE_FULL ? priority_of(changes) : JOURNAL_ORDINARY;
    return priority == JOURNAL_ORDINARY ? st : journal_claim(store->journal, bytes, priority, err);
}

void frames_apply(struct store *store, struct bytes changes)
{
    struct error impossible;
    apply((struct applying){store, changes, .seq = journal_next_seq(store->journal)}, &impossible);
}

enum status frames_add(struct store *store, struct bytes changes, struct error *err)
{
    if (journal_add(store->journal, changes, err) != ST_OK)
        return store_note_failure(store, err);
    frames_apply(store, changes);
    return ST_OK;
}

void frames_publish(struct store *store)
{
    size_t active_bytes = 0;
    pthread_mutex_lock(&store->view_lock);
    store->synced_seq = journal_next_seq(store->journal) - 1;
    for (size_t i = 0; i < store->shard_count; i++) {
        struct memtable *table = store->shards[i]->active;
        table->synced_records = table->records;
        active_bytes += memtable_is_empty(table) ? 0 : table->arena.held_bytes;
    }
    struct memtable *notes = store->shards[store_shard_at(store, HOME_AUDIT)]->active;
    store->notes_bytes = memtable_is_empty(notes) ? 0 : notes->arena.held_bytes;
    pthread_mutex_unlock(&store->view_lock);
    store->active_bytes = active_bytes;
}

struct replay_marks {
    struct store *store;
    uint64_t *held; /* the sequence that each shard's file has reached */
};

static enum status replay(void *context, uint64_t seq, struct bytes changes, struct error *err)
{
    struct replay_marks *replay_marks = context;
    return apply((struct applying){replay_marks->store, changes, seq, .held = replay_marks->held},
                 err);
}

static enum status read_held(struct store *store, size_t at, uint64_t *held, struct error *err)
{
    struct view *view = view_new(store, store->shards[at]->first_home, false);
    struct shard_mark mark = {0};
    enum status st = view_status(view, err);
    if (st == ST_OK)
        st = shard_read_mark(view->shard, view->file.txn, &mark, err);
    view_close(view);
    *held = mark.seq;
    return st;
}

enum status frames_recover(struct store *store, struct error *err)
{
    struct replay_marks replay_marks = {store, mem_zeroed(store->shard_count, sizeof(uint64_t))};
    enum status st = ST_OK;
    for (size_t i = 0; i < store->shard_count && st == ST_OK; i++)
        st = read_held(store, i, &replay_marks.held[i], err);
    if (st == ST_OK)
        st = journal_open(store->folder, replay, &replay_marks, &store->journal, err);
    for (size_t i = 0; i < store->shard_count && st == ST_OK; i++) {
        uint64_t wanted = replay_marks.held[i] + 1;
        if (wanted < journal_first_seq(store->journal) ||
            wanted > journal_next_seq(store->journal)) {
            st = error_set(err, ST_DAMAGED, "%s and the journal are from different times",
                           store->shards[i]->name);
            error_hint(err, "A file was lost or replaced. Restore the store from a backup.");
        }
    }
    free(replay_marks.held);
    if (st == ST_OK)
        frames_publish(store);
    return st;
}
