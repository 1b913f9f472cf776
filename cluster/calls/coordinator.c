#include "cluster/calls/transaction.h"

#include <stdlib.h>

#include "base/pool.h"
#include "records/audit/note.h"
#include "store/peers/node.h"

enum { CONTENTION_PATIENCE_US = 15000000 };

/* What a transaction read and changed in one shard. */
struct shard_share {
    struct view *view; /* NULL for the catalogue */
    struct buffer homes, changes;
};

struct coordinator {
    struct store *store;
    struct txn txn;
    uint64_t catalogue_number; /* before it decided */
    struct shard_share catalogue;
    struct shard_share *shares; /* of the other shards, in order of home */
    size_t share_count, share_capacity;
};

/* NULL for this node's own file. A view that is opened here may fail. */
static struct shard_share *share_of(struct coordinator *coordinator, uint32_t home)
{
    if (home == HOME_CATALOGUE || home == HOME_GLOBAL)
        return home == HOME_CATALOGUE ? &coordinator->catalogue : NULL;
    struct view *view = txn_find_view(&coordinator->txn, home);
    size_t at = 0;
    while (at < coordinator->share_count &&
           coordinator->shares[at].view->first_home < view->first_home)
        at++;
    if (at == coordinator->share_count || coordinator->shares[at].view != view) {
        coordinator->shares = mem_grow(coordinator->shares, coordinator->share_count,
                                       &coordinator->share_capacity, sizeof(struct shard_share));
        memmove(coordinator->shares + at + 1, coordinator->shares + at,
                (coordinator->share_count++ - at) * sizeof(struct shard_share));
        coordinator->shares[at] = (struct shard_share){.view = view};
    }
    return &coordinator->shares[at];
}

static enum status divide(struct coordinator *coordinator, struct error *err)
{
    struct decoder homes = decoder_of(buffer_bytes(&coordinator->txn.homes_read));
    while (homes.left) {
        uint32_t home = (uint32_t)decode_be(&homes, 4);
        struct shard_share *share = share_of(coordinator, home);
        if (share)
            buffer_add_be(&share->homes, home, 4);
    }
    struct decoder in = decoder_of(buffer_bytes(&coordinator->txn.changes));
    for (struct change change; change_decode(&in, &change);) {
        struct shard_share *share = share_of(coordinator, key_home(change.key));
        if (!share)
            return error_set(err, ST_IO, "cannot change a node's own file and a shard at once");
        change_encode(&change, &share->changes);
        if (share->view && view_status(share->view, err) != ST_OK)
            return err->status;
    }
    return ST_OK;
}

static void add_commit_record(const struct view *view, uint64_t transaction, struct buffer *changes)
{
    struct key key;
    key_of_replica(&key, HOME_CATALOGUE, KEY_OUTCOME);
    key_add_be(&key, view->first_home, 4);
    key_add_be(&key, view->last_home, 4);
    uint8_t value[sizeof transaction];
    be_put(value, transaction, sizeof value);
    change_encode(&(struct change){key_bytes(&key), KEY_BYTES(&value), 0}, changes);
}

static void write_proposal(const struct coordinator *coordinator, const struct shard_share *share,
                           uint64_t transaction, struct buffer *body)
{
    struct view *view = share->view;
    buffer_add_varint(body, view ? view_facts(view).id : 0);
    buffer_add_varint(body, view ? view->epoch : 0);
    buffer_add_varint(body, view ? view->seq : 0);
    buffer_add_varint(body, coordinator->catalogue_number);
    buffer_add_varint(body, !view || coordinator->catalogue.homes.len);
    buffer_add_varint(body, transaction);
    buffer_add_sized(body, view ? buffer_bytes(&share->homes) : BYTES_NONE);
    buffer_add(body, buffer_bytes(&share->changes));
}

/* ST_STALE if the transaction must decide again. With a `transaction`, a shard's changes become an
 * intent, and the catalogue's share gains its commit record. No owner waits for a lock, so all are
 * asked at once. */
static enum status propose(struct coordinator *coordinator, const struct shard_share *shares,
                           size_t count, uint64_t transaction, struct error *err)
{
    struct buffer *bodies = mem_zeroed(count, sizeof *bodies);
    struct peer_call *calls = mem_zeroed(count, sizeof *calls);
    for (size_t i = 0; i < count; i++) {
        write_proposal(coordinator, &shares[i], transaction, &bodies[i]);
        calls[i] =
            (struct peer_call){.procedure = CALL_PROPOSE,
                               .home = shares[i].view ? shares[i].view->first_home : HOME_CATALOGUE,
                               .body = buffer_bytes(&bodies[i]),
                               .with_note = !transaction || !shares[i].view};
    }
    enum status st = peers_call(coordinator->store, calls, count, err);
    for (size_t i = 0; i < count; i++) {
        if (st == ST_OK && transaction && shares[i].view)
            add_commit_record(shares[i].view, transaction, &coordinator->catalogue.changes);
        buffer_free(&calls[i].reply);
        buffer_free(&bodies[i]);
    }
    free(calls);
    free(bodies);
    return st;
}

/* A shard that does not hear stays locked, and is left to inquire. */
static enum status resolve(struct coordinator *coordinator, uint64_t transaction, bool stands,
                           struct error *err)
{
    size_t count = coordinator->share_count;
    uint8_t body[9] = {[8] = stands};
    be_put(body, transaction, 8);
    struct peer_call *calls = mem_zeroed(count, sizeof *calls);
    for (size_t i = 0; i < count; i++)
        calls[i] = (struct peer_call){.procedure = CALL_RESOLVE,
                                      .home = coordinator->shares[i].view->first_home,
                                      .body = KEY_BYTES(&body)};
    enum status st = peers_call(coordinator->store, calls, count, err);
    peer_calls_free(&(struct peer_calls){calls, count});
    return st;
}

/* It succeeds only once every owner has the changes on its own disk. */
static enum status commit_in_two_phases(struct coordinator *coordinator, struct error *err)
{
    struct error ignored;
    uint64_t transaction = vault_random_id();
    if (propose(coordinator, coordinator->shares, coordinator->share_count, transaction, err) !=
        ST_OK) {
        resolve(coordinator, transaction, false, &ignored);
        return err->status;
    }

    enum status st = propose(coordinator, &coordinator->catalogue, 1, transaction, err);
    bool stands = st == ST_OK;
    bool is_known =
        stands || st == ST_STALE ||
        transaction_inquire(coordinator->store, transaction, &stands, &ignored) == ST_OK;
    if (!stands) {
        if (is_known)
            resolve(coordinator, transaction, false, &ignored);
        return st;
    }
    if (resolve(coordinator, transaction, true, err) != ST_OK)
        return err->status = ST_UNAVAILABLE; /* since it will be stored all the same */
    return ST_OK;
}

static enum status commit_everywhere(struct coordinator *coordinator, struct error *err)
{
    if (divide(coordinator, err) != ST_OK)
        return err->status;
    if (!coordinator->share_count)
        return propose(coordinator, &coordinator->catalogue, 1, 0, err);
    if (coordinator->share_count == 1 && !coordinator->catalogue.changes.len)
        return propose(coordinator, coordinator->shares, 1, 0, err);
    return commit_in_two_phases(coordinator, err);
}

/* No owner checks a transaction that changes nothing, and it may have seen half of a two-phase one.
 */
static bool may_be_torn(const struct coordinator *coordinator)
{
    return coordinator->txn.views_opened > 1 &&
           coordinator->catalogue_number != peers_catalogue_number(coordinator->store);
}

/* Sets `*again` if another transaction came between. */
static enum status attempt(struct store *store, struct commit *commit, bool *again)
{
    struct coordinator coordinator = {.store = store, .txn.store = store};
    struct error *err = &commit->result;
    struct audit_note *note = commit->note;
    uint64_t noted = note ? note->facts.count : 0;
    enum status st = peers_await_ready(store, err);
    coordinator.catalogue_number = peers_catalogue_number(store);
    if (st == ST_OK)
        st = txn_decide(&coordinator.txn, commit->decide, commit->context, err);
    *again = st != ST_UNAVAILABLE && may_be_torn(&coordinator);
    if (st == ST_OK && coordinator.txn.changes.len) {
        st = commit_everywhere(&coordinator, err);
        *again = st == ST_STALE;
    }
    if (st != ST_OK && note)
        note->facts.count = *again ? noted : 0; /* it stored none of them */
    for (size_t i = 0; i <= coordinator.share_count; i++) {
        struct shard_share *share = i ? &coordinator.shares[i - 1] : &coordinator.catalogue;
        buffer_free(&share->homes);
        buffer_free(&share->changes);
    }
    free(coordinator.shares);
    txn_free(&coordinator.txn);
    return st;
}

static void run(void *context)
{
    struct commit *commit = context;
    struct backoff backoff = backoff_start(CONTENTION_PATIENCE_US);
    bool again = false;
    audit_note_switch(commit->note);
    do
        commit->result.status = attempt(commit->store, commit, &again);
    while (again && backoff_wait(commit->store, &backoff));
    audit_note_switch(NULL);
    if (again) {
        error_set(&commit->result, ST_BUSY, "could not store it: other writes kept coming between");
        error_hint(&commit->result, "Send it again.");
    }
    commit->done(commit->context, commit->result.status == ST_OK ? NULL : &commit->result);
}

void coordinator_submit(struct store *store, struct commit *commit)
{
    struct cluster *cluster = store->peers->cluster;
    struct error err;
    commit->store = store;
    pthread_mutex_lock(&cluster->lock);
    enum status st = cluster->coordinators ? pool_submit(cluster->coordinators, run, commit, &err)
                                           : error_set(&err, ST_BUSY, "the server is stopping");
    pthread_mutex_unlock(&cluster->lock);
    if (st != ST_OK) {
        commit->result = err;
        commit->done(commit->context, &commit->result);
    }
}
