/* An entry whose stream is slow to confirm it, which the writer does not wait for. Its changes are
 * taken out of the memtable again. A thread waits for the stream, stores the entry as a standby
 * would, and answers its transactions. The shard's later transactions are held up until then, and
 * decide again.
 *
 * Reads go on without it, as it is not acknowledged. But whoever follows up a change to the
 * catalogue, as an index's build does, must find all that was decided before that change. So such a
 * change hides the shard until the entry is stored. */
#include <stdlib.h>

#include "base/pool.h"
#include "store/peers/node.h"

struct late_entry {
    struct append append;
    struct buffer changes;
};

void replicate_refuse(struct commit *commit)
{
    error_set(&commit->result, ST_UNAVAILABLE,
              "could not confirm the write: its stream did not answer, or has a new owner");
    error_hint(&commit->result, "Send it again. A repeat is harmless.");
}

static void resume(struct store *store, struct commit *commit)
{
    if (commit->is_held_up)
        commit_submit(store, commit);
    else
        commit->done(commit->context, commit->result.status == ST_OK ? NULL : &commit->result);
}

/* Gives its transactions in the order that they came. */
static struct commit *end_lateness(struct replica *replica)
{
    struct commit *commits = NULL;
    pthread_mutex_lock(&replica->store->peers->lock);
    replica->lateness = NOT_LATE;
    for (struct commit *commit; (commit = replica->late_commits); commits = commit) {
        replica->late_commits = commit->next;
        commit->next = commits;
    }
    pthread_mutex_unlock(&replica->store->peers->lock);
    return commits;
}

static void finish(void *context)
{
    struct late_entry *late = context;
    struct append *append = &late->append;
    struct replica *replica = append->replica;
    const struct cluster_hooks *hooks = replica->store->peers->hooks;
    hooks->await_late(append);
    struct replica_entry entry = {append->state.position.epoch, append->state.stream_seq,
                                  append->wipes, buffer_bytes(&late->changes)};
    /* Even with no entry this waits its turn, so the writer has passed on the transactions by then.
     */
    bool is_stored =
        replica_apply(replica, &entry, append->accepted, &(struct error){0}) == ST_OK &&
        append->accepted;
    hooks->end_late(append, is_stored);
    for (struct commit *next = end_lateness(replica), *commit; (commit = next);) {
        next = commit->next;
        if (!is_stored && !commit->is_held_up)
            replicate_refuse(commit);
        resume(replica->store, commit);
    }
    buffer_free(&late->changes);
    explicit_bzero(late, sizeof *late);
    free(late);
}

bool late_start(const struct append *append)
{
    struct replica *replica = append->replica;
    struct peers *peers = replica->store->peers;
    struct late_entry *late = mem_alloc(sizeof *late);
    *late = (struct late_entry){*append, replica->outgoing};
    replica->lateness = LATE;
    pthread_mutex_lock(&peers->lock);
    bool has_started = peers->finishers &&
                       pool_submit(peers->finishers, finish, late, &(struct error){0}) == ST_OK;
    pthread_mutex_unlock(&peers->lock);
    if (has_started) {
        replica->outgoing = (struct buffer){0};
    } else {
        replica->lateness = NOT_LATE;
        free(late);
    }
    return has_started;
}

void late_hide_all(struct store *store)
{
    for (size_t i = 0; i < store->shard_count; i++) {
        struct replica *replica = store->shards[i]->replica;
        if (replica)
            atomic_compare_exchange_strong(&replica->lateness, &(enum lateness){LATE},
                                           LATE_AND_HIDDEN);
    }
}

bool late_holds_up(const struct txn *txn)
{
    return txn->site && txn->role != TXN_COPIED && txn->site->lateness != NOT_LATE;
}

bool late_takes_commit(struct store *store, struct commit *commit)
{
    struct replica *site = commit->site;
    if (!site || (commit->spans && !commit->is_held_up))
        return false;
    pthread_mutex_lock(&store->peers->lock);
    bool is_late = site->lateness != NOT_LATE;
    if (is_late) {
        commit->next = site->late_commits;
        site->late_commits = commit;
    }
    pthread_mutex_unlock(&store->peers->lock);
    if (is_late || !commit->is_held_up)
        return is_late;
    resume(store, commit);
    return true;
}
