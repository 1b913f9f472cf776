#include "store/peers/span.h"

#include <stdlib.h>

#include "base/pool.h"
#include "store/audit/note.h"
#include "store/peers/node.h"
#include "store/peers/outcomes.h"

enum { CONTENTION_PATIENCE_US = 15000000 };

/* What a job read and changed in one shard. */
struct share {
    struct view *view; /* NULL for the catalogue */
    struct buffer homes, changes;
};

struct span {
    struct store *store;
    struct txn txn;
    uint64_t catalogue_number; /* before it decided */
    struct share catalogue;
    struct share *shares; /* of the other shards, in order of home */
    size_t share_count, share_capacity;
};

/* NULL for this node's own file. A view that is opened here may fail. */
static struct share *share_of(struct span *span, uint32_t home)
{
    if (home == HOME_CATALOGUE || home == HOME_GLOBAL)
        return home == HOME_CATALOGUE ? &span->catalogue : NULL;
    struct view *view = txn_find_view(&span->txn, home);
    size_t at = 0;
    while (at < span->share_count && span->shares[at].view->first_home < view->first_home)
        at++;
    if (at == span->share_count || span->shares[at].view != view) {
        span->shares =
            mem_grow(span->shares, span->share_count, &span->share_capacity, sizeof(struct share));
        memmove(span->shares + at + 1, span->shares + at,
                (span->share_count++ - at) * sizeof(struct share));
        span->shares[at] = (struct share){.view = view};
    }
    return &span->shares[at];
}

static enum status divide(struct span *span, struct error *err)
{
    struct decoder homes = decoder_of(buffer_bytes(&span->txn.homes_read));
    while (homes.left) {
        uint32_t home = (uint32_t)decode_be(&homes, 4);
        struct share *share = share_of(span, home);
        if (share)
            buffer_add_be(&share->homes, home, 4);
    }
    struct decoder in = decoder_of(buffer_bytes(&span->txn.changes));
    for (struct change change; change_decode(&in, &change);) {
        struct share *share = share_of(span, key_home(change.key));
        if (!share)
            return error_set(err, ST_IO, "cannot change a node's own file and a shard at once");
        change_encode(&change, &share->changes);
        if (share->view && view_status(share->view, err) != ST_OK)
            return err->status;
    }
    return ST_OK;
}

static void write_proposal(const struct span *span, const struct share *share, uint64_t joint,
                           struct buffer *body)
{
    struct view *view = share->view;
    buffer_add_varint(body, view ? view_facts(view).id : 0);
    buffer_add_varint(body, view ? view->epoch : 0);
    buffer_add_varint(body, view ? view->seq : 0);
    buffer_add_varint(body, span->catalogue_number);
    buffer_add_varint(body, !view || span->catalogue.homes.len);
    buffer_add_varint(body, joint);
    buffer_add_sized(body, view ? buffer_bytes(&share->homes) : BYTES_NONE);
    buffer_add(body, buffer_bytes(&share->changes));
}

/* ST_STALE if the job must decide again. With `joint`, a shard's changes become an intent, and the
 * catalogue's share gains its outcome. No owner waits for a lock, so they can all be asked at once.
 */
static enum status propose(struct span *span, const struct share *shares, size_t count,
                           uint64_t joint, struct error *err)
{
    struct buffer *bodies = mem_zeroed(count, sizeof *bodies);
    struct peer_call *calls = mem_zeroed(count, sizeof *calls);
    for (size_t i = 0; i < count; i++) {
        write_proposal(span, &shares[i], joint, &bodies[i]);
        calls[i] =
            (struct peer_call){.procedure = CALL_PROPOSE,
                               .home = shares[i].view ? shares[i].view->first_home : HOME_CATALOGUE,
                               .body = buffer_bytes(&bodies[i]),
                               .with_note = !joint || !shares[i].view};
    }
    enum status st = peers_call(span->store, calls, count, err);
    for (size_t i = 0; i < count; i++) {
        if (st == ST_OK && joint && shares[i].view)
            outcome_encode(shares[i].view, joint, &span->catalogue.changes);
        buffer_free(&calls[i].reply);
        buffer_free(&bodies[i]);
    }
    free(calls);
    free(bodies);
    return st;
}

/* A shard that does not hear stays locked, and is left to inquire. */
static enum status resolve(struct span *span, uint64_t joint, bool stands, struct error *err)
{
    size_t count = span->share_count;
    uint8_t body[9] = {[8] = stands};
    be_put(body, joint, 8);
    struct peer_call *calls = mem_zeroed(count, sizeof *calls);
    for (size_t i = 0; i < count; i++)
        calls[i] = (struct peer_call){.procedure = CALL_RESOLVE,
                                      .home = span->shares[i].view->first_home,
                                      .body = KEY_BYTES(&body)};
    enum status st = peers_call(span->store, calls, count, err);
    for (size_t i = 0; i < count; i++)
        buffer_free(&calls[i].reply);
    free(calls);
    return st;
}

/* It succeeds only once every owner has the changes on its own disk. */
static enum status commit_jointly(struct span *span, struct error *err)
{
    struct error ignored;
    uint64_t joint = vault_random_id();
    if (propose(span, span->shares, span->share_count, joint, err) != ST_OK) {
        resolve(span, joint, false, &ignored);
        return err->status;
    }

    enum status st = propose(span, &span->catalogue, 1, joint, err);
    bool stands = st == ST_OK;
    bool is_known =
        stands || st == ST_STALE || joint_inquire(span->store, joint, &stands, &ignored) == ST_OK;
    if (!stands) {
        if (is_known)
            resolve(span, joint, false, &ignored);
        return st;
    }
    if (resolve(span, joint, true, err) != ST_OK)
        return err->status = ST_UNAVAILABLE; /* since it will be stored all the same */
    return ST_OK;
}

static enum status commit(struct span *span, struct error *err)
{
    if (divide(span, err) != ST_OK)
        return err->status;
    if (!span->share_count)
        return propose(span, &span->catalogue, 1, 0, err);
    if (span->share_count == 1 && !span->catalogue.changes.len)
        return propose(span, span->shares, 1, 0, err);
    return commit_jointly(span, err);
}

/* No owner checks a job that changes nothing, and it may have seen half of a joint one. */
static bool may_be_torn(const struct span *span)
{
    return span->txn.views_opened > 1 &&
           span->catalogue_number != peers_catalogue_number(span->store);
}

/* Sets `*again` if another job came between. */
static enum status attempt(struct store *store, struct commit_job *job, bool *again)
{
    struct span span = {.store = store, .txn.store = store};
    struct error *err = &job->result;
    uint64_t noted = job->note ? job->note->facts.count : 0;
    enum status st = peers_await_ready(store, err);
    span.catalogue_number = peers_catalogue_number(store);
    if (st == ST_OK)
        st = txn_decide(&span.txn, job->decide, job->context, err);
    *again = st != ST_UNAVAILABLE && may_be_torn(&span);
    if (st == ST_OK && span.txn.changes.len) {
        st = commit(&span, err);
        *again = st == ST_STALE;
    }
    if (st != ST_OK && job->note)
        job->note->facts.count = *again ? noted : 0; /* it stored none of them */
    for (size_t i = 0; i <= span.share_count; i++) {
        struct share *share = i ? &span.shares[i - 1] : &span.catalogue;
        buffer_free(&share->homes);
        buffer_free(&share->changes);
    }
    free(span.shares);
    txn_free(&span.txn);
    return st;
}

static void run(void *context)
{
    struct commit_job *job = context;
    struct backoff backoff = backoff_start(CONTENTION_PATIENCE_US);
    bool again = false;
    audit_note_switch(job->note);
    do
        job->result.status = attempt(job->store, job, &again);
    while (again && backoff_wait(job->store, &backoff));
    audit_note_switch(NULL);
    if (again) {
        error_set(&job->result, ST_BUSY, "could not store it: other writes kept coming between");
        error_hint(&job->result, "Send it again.");
    }
    job->done(job->context, job->result.status == ST_OK ? NULL : &job->result);
}

void span_submit(struct store *store, struct commit_job *job)
{
    struct peers *peers = store->peers;
    struct error err;
    job->store = store;
    pthread_mutex_lock(&peers->lock);
    enum status st = peers->spans ? pool_submit(peers->spans, run, job, &err)
                                  : error_set(&err, ST_BUSY, "the server is stopping");
    pthread_mutex_unlock(&peers->lock);
    if (st != ST_OK) {
        job->result = err;
        job->done(job->context, &job->result);
    }
}

void spans_stop(struct store *store)
{
    struct peers *peers = store->peers;
    pthread_mutex_lock(&peers->lock);
    struct pool *spans = peers->spans;
    struct pool *settlers = peers->settlers;
    peers->spans = peers->settlers = NULL;
    pthread_mutex_unlock(&peers->lock);
    pool_free(spans);
    pool_free(settlers);
}
