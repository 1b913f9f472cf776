#include "store/engine/writer.h"

#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/pool.h"
#include "base/thread.h"
#include "store/engine/checkpoint.h"
#include "store/engine/frames.h"
#include "store/engine/journal.h"
#include "store/engine/watchers.h"
#include "store/peers/node.h"

#define GROUP_BYTES                                                              \
    (4 * MIB) /* past this, a group's first transactions have waited long enough \
               */

enum { GROUP_US = 25000 }; /* and likewise past this */
enum { FULL_US = 60000000 };
enum { SINGLE_WRITES_LATELY_US = 10000000, YIELDING_BULK_RECORDS = 16000 };

struct writer {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t queued;
    struct commit *first, **end;
    atomic_size_t queued_bytes;
    _Atomic int64_t submitted_us; /* when commit_submit was last called */
    bool stopping;
};

static enum status run_commit(struct txn *txn, struct commit *commit)
{
    struct store *store = txn->store;
    note_switch(store, commit->note);
    enum status st = txn_decide(txn, commit->decide, commit->context, &commit->result);
    note_switch(store, NULL);
    if (store->is_clustered) {
        commit->spans = txn->role == TXN_OWN && (st == ST_ELSEWHERE || !replicate_can_commit(txn));
        commit->is_held_up = !commit->spans && late_holds_up(txn);
        commit->spans |= commit->is_held_up;
        commit->site = txn->role == TXN_COPIED ? NULL : txn->site;
    }
    if (st != ST_OK || commit->spans || !txn->changes.len)
        return commit->spans ? ST_ELSEWHERE : st;
    size_t room = txn->changes.len + replicate_room(txn, commit->note) +
                  (store->notes ? store->notes->room(store, NULL, commit->note) : 0);
    if (frames_claim(store, buffer_bytes(&txn->changes), room, &commit->result) != ST_OK) {
        store->peers->full_until_us = clock_steady_us() + FULL_US;
        return store_note_failure(store, &commit->result);
    }
    if (!replicate_hold(txn, commit->note)) {
        if (store->notes)
            store->notes->add(store, NULL, commit->note);
        return frames_add(store, buffer_bytes(&txn->changes), &commit->result);
    }
    frames_apply(store, buffer_bytes(&txn->changes));
    return ST_OK;
}

/* Their space in the journal is claimed already. */
static enum status add_replicated(struct store *store, struct error *err)
{
    struct buffer accepted = {0};
    struct buffer states = {0};
    replicate_send(store, &accepted, &states);
    enum status st =
        accepted.len ? journal_add(store->journal, buffer_bytes(&accepted), err) : ST_OK;
    if (st == ST_OK && states.len)
        st = frames_add(store, buffer_bytes(&states), err);
    buffer_free(&accepted);
    buffer_wipe(&states);
    return st;
}

static enum status make_durable(struct store *store, int64_t started_us, struct error *err)
{
    enum status st = store->is_clustered ? add_replicated(store, err) : ST_OK;
    if (st == ST_OK && !journal_pending_bytes(store->journal))
        return ST_OK;
    if (st == ST_OK)
        st = journal_sync(store->journal, err);
    if (st == ST_OK)
        frames_publish(store);
    else
        store_stop(store, err);
    for (size_t i = 0; i < store->shard_count; i++)
        shard_count_commit(store->shards[i], started_us);
    return st;
}

static void announce_catalogue(struct store *store)
{
    const struct replica *replica = store->shards[store_shard_at(store, HOME_CATALOGUE)]->replica;
    uint64_t number = replica ? replica->state.position.number : 0;
    if (watchers_have_news(store)) {
        watchers_tell(store);
        store->peers->watched_number = number;
    }
    if (number != peers_catalogue_number(store))
        peers_note_catalogue(store, number);
}

/* The transactions after a change to the catalogue need its watchers to have been told. */
static bool group_is_open(const struct txn *txn, int64_t started_us)
{
    const struct store *store = txn->store;
    return journal_pending_bytes(store->journal) + store->peers->outgoing_bytes < GROUP_BYTES &&
           clock_steady_us() - started_us < GROUP_US && !watchers_have_news(store) &&
           !(txn->site && txn->site->name.first_home == HOME_CATALOGUE);
}

/* Decides, syncs and publishes transactions from `first`, and returns the one after the last. */
static struct commit *run_group(struct txn *txn, struct commit *first)
{
    struct store *store = txn->store;
    struct error failure;
    enum status st = checkpoint_make_room(store, &failure);
    pthread_rwlock_wrlock(&store->gate);
    int64_t started_us = clock_steady_us();
    store->peers->gate_passed_us = started_us;
    const struct note_hook *notes = store->notes;
    if (notes)
        notes->begin_group(store);
    struct commit *after = first;
    for (; after && (after == first || group_is_open(txn, started_us)); after = after->next) {
        after->spans = after->is_held_up = false;
        after->site = NULL;
        uint64_t *items = notes && after->note ? notes->item_count(after->note) : NULL;
        uint64_t items_before = items ? *items : 0;
        if (st == ST_OK)
            st = store_health(store, &failure);
        if (st == ST_OK)
            after->result.status = run_commit(txn, after);
        if (st == ST_OK && after->result.status != ST_OK && items)
            *items = after->spans ? items_before : 0; /* it stored none of them */
    }
    txn_close_views(txn);
    if (st == ST_OK && notes)
        notes->end_group(store);
    if (st == ST_OK)
        st = make_durable(store, started_us, &failure);
    if (st == ST_OK)
        announce_catalogue(store);
    for (struct commit *commit = first; commit != after; commit = commit->next) {
        if (st != ST_OK)
            commit->result = failure;
        else if (commit->site && commit->site->was_refused)
            replicate_refuse(commit);
    }
    pthread_rwlock_unlock(&store->gate);
    return after;
}

/* Returns `left`, followed by the transactions that have come since. It waits only if there are
 * none. */
static struct commit *take_queue(struct writer *writer, struct commit *left)
{
    struct commit **end = &left;
    while (*end)
        end = &(*end)->next;
    pthread_mutex_lock(&writer->lock);
    while (!left && !writer->first && !writer->stopping)
        pthread_cond_wait(&writer->queued, &writer->lock);
    *end = writer->first;
    writer->first = NULL;
    writer->end = &writer->first;
    pthread_mutex_unlock(&writer->lock);
    return left;
}

static int64_t caller_of(const struct commit *commit)
{
    return commit->allowance ? (int64_t)commit->allowance->caller : POOL_NO_CALLER;
}

/* Moves one caller's transactions behind all the others, keeping their order. */
static struct commit *send_to_back(struct commit *commits, int64_t caller)
{
    struct commit *others = NULL;
    struct commit *own = NULL;
    struct commit **ends[] = {&others, &own};
    for (; commits; commits = commits->next) {
        bool is_own = caller_of(commits) == caller;
        *ends[is_own] = commits;
        ends[is_own] = &commits->next;
    }
    *ends[true] = NULL;
    *ends[false] = own;
    return others;
}

static void finish_commit(struct store *store, struct commit *commit)
{
    if (commit->bytes)
        store->writer->queued_bytes -= commit->bytes;
    if (late_takes_commit(store, commit))
        return;
    if (commit->spans)
        store->peers->hooks->coordinate(store, commit);
    else
        commit->done(commit->context, commit->result.status == ST_OK ? NULL : &commit->result);
}

/* The caller whose transaction filled a group goes last in the next, so callers take turns at the
 * writer.
 */
static void *run(void *argument)
{
    struct store *store = argument;
    struct txn txn = {.store = store, .unsynced = true};
    int64_t last_caller = POOL_NO_CALLER;
    for (struct commit *commit = NULL; (commit = take_queue(store->writer, commit));) {
        if (last_caller != POOL_NO_CALLER)
            commit = send_to_back(commit, last_caller);
        for (struct commit *after = run_group(&txn, commit); commit != after;) {
            struct commit *finished = commit;
            commit = commit->next;
            last_caller = caller_of(finished);
            finish_commit(store, finished);
        }
        if (txn.changes.capacity > GROUP_BYTES)
            txn_free(&txn);
    }
    txn_free(&txn);
    return NULL;
}

static void enqueue(struct writer *writer, struct commit *commit)
{
    commit->next = NULL;
    *writer->end = commit;
    writer->end = &commit->next;
    writer->queued_bytes += commit->bytes;
}

void commit_submit(struct store *store, struct commit *commit)
{
    struct writer *writer = store->writer;
    atomic_store_explicit(&writer->submitted_us, clock_steady_us(), memory_order_relaxed);
    pthread_mutex_lock(&writer->lock);
    enqueue(writer, commit);
    pthread_mutex_unlock(&writer->lock);
    pthread_cond_signal(&writer->queued);
}

size_t writer_queued_bytes(struct store *store)
{
    return store->writer->queued_bytes;
}

size_t commit_bulk_records(struct store *store, size_t most)
{
    int64_t submitted_us = store->writer->submitted_us;
    bool is_wanted = submitted_us && clock_steady_us() - submitted_us < SINGLE_WRITES_LATELY_US;
    return is_wanted ? MIN(most, YIELDING_BULK_RECORDS) : most;
}

void commit_await_room(struct store *store)
{
    enum { POLL_US = 10000 };
    while (store->active_bytes >= LARGE_COMMITS_WAIT_BYTES && store->checkpoint_status == ST_OK &&
           !store->stopped)
        usleep(POLL_US);
}

struct waited_commit {
    struct commit commit;
    const struct commit *given;
    sem_t *finished;
};

static enum status decide_waited(void *context, struct txn *txn, struct error *err)
{
    const struct waited_commit *waited = context;
    return waited->given->decide(waited->given->context, txn, err);
}

static void wake(void *context, const struct error *err)
{
    (void)err;
    sem_post(((struct waited_commit *)context)->finished);
}

enum status commit_run_each(struct store *store, const struct commit *commits, size_t count,
                            struct error *err)
{
    struct writer *writer = store->writer;
    struct waited_commit *waited = mem_resize(NULL, count, sizeof *waited);
    sem_t finished;
    sem_init(&finished, 0, 0);
    pthread_mutex_lock(&writer->lock);
    for (size_t i = 0; i < count; i++) {
        waited[i] = (struct waited_commit){{.decide = decide_waited,
                                            .done = wake,
                                            .context = &waited[i],
                                            .note = commits[i].note,
                                            .allowance = allowance_current()},
                                           &commits[i],
                                           &finished};
        enqueue(writer, &waited[i].commit);
    }
    pthread_mutex_unlock(&writer->lock);
    pthread_cond_signal(&writer->queued);
    pool_stand_aside();
    for (size_t i = 0; i < count; i++)
        TEMP_FAILURE_RETRY(sem_wait(&finished));
    pool_step_back();
    sem_destroy(&finished);
    enum status st = ST_OK;
    for (size_t i = 0; i < count && st == ST_OK; i++)
        if ((st = waited[i].commit.result.status) != ST_OK)
            *err = waited[i].commit.result;
    free(waited);
    return st;
}

enum status commit_run(struct store *store, commit_decide decide, void *context, struct error *err)
{
    struct commit commit = {.decide = decide, .context = context, .note = note_current(store)};
    return commit_run_each(store, &commit, 1, err);
}

enum status writer_start(struct store *store, struct error *err)
{
    enum status st = frames_recover(store, err);
    if (st != ST_OK)
        return st;
    struct writer *writer = mem_alloc(sizeof *writer);
    *writer = (struct writer){.lock = PTHREAD_MUTEX_INITIALIZER,
                              .queued = PTHREAD_COND_INITIALIZER,
                              .end = &writer->first};
    store->writer = writer;
    st = thread_start(&writer->thread, "writer", run, store, err);
    if (st != ST_OK) {
        free(writer);
        store->writer = NULL;
    }
    return st;
}

void writer_stop(struct store *store)
{
    struct writer *writer = store->writer;
    if (!writer)
        return;
    pthread_mutex_lock(&writer->lock);
    writer->stopping = true;
    pthread_cond_signal(&writer->queued);
    pthread_mutex_unlock(&writer->lock);
    pthread_join(writer->thread, NULL);
    free(writer);
    store->writer = NULL;
}
