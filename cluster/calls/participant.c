/* The owners' side of transaction.h. */
#include "base/clock.h"
#include "base/log.h"
#include "base/pool.h"
#include "cluster/calls/transaction.h"
#include "cluster/read_leases.h"
#include "store/peers/node.h"

enum { INTENT_PATIENCE_US = 3000000 };

struct proposal {
    uint32_t home, shard;
    uint64_t epoch, seq, catalogue_number, transaction;
    bool read_catalogue;
    struct bytes homes, changes;
};

/* Makes the transaction one of that shard's owner. NULL if this node is not that. */
static struct replica *enter(struct txn *txn, uint32_t home, struct error *err)
{
    struct replica *replica = txn->store->shards[store_shard_at(txn->store, home)]->replica;
    txn_pin(txn, replica, TXN_PROPOSED);
    if (replica && replica_is_owned(replica) && !late_holds_up(txn))
        return replica;
    error_set(err, ST_ELSEWHERE, "its owner has changed");
    return NULL;
}

static bool is_unchanged(const struct txn *txn, const struct proposal *proposal, uint64_t home)
{
    const struct shard_name *name = &txn->site->name;
    return name->first_home <= home && home <= name->last_home &&
           (home == HOME_CATALOGUE || txn->store->peers->changed_seq[home] <= proposal->seq);
}

static bool still_holds(const struct txn *txn, const struct proposal *proposal)
{
    const struct peers *peers = txn->store->peers;
    const struct replica *replica = txn->site;
    bool holds = proposal->catalogue_number >=
                 (proposal->read_catalogue ? peers->catalogue_number : peers->watched_number);
    if (proposal->home != HOME_CATALOGUE)
        holds &= replica->name.id == proposal->shard && replica->epoch == proposal->epoch &&
                 !replica->locked_by && peers_is_ready(txn->store);
    for (struct decoder in = decoder_of(proposal->homes); holds && in.left;)
        holds = is_unchanged(txn, proposal, decode_be(&in, 4));
    struct decoder in = decoder_of(proposal->changes);
    for (struct change change; holds && change_decode(&in, &change);)
        holds = is_unchanged(txn, proposal, key_home(change.key));
    return holds && !in.failed;
}

static enum status decide_proposal(void *context, struct txn *txn, struct error *err)
{
    struct proposal *proposal = context;
    struct replica *replica = enter(txn, proposal->home, err);
    if (!replica)
        return err->status;
    int64_t now_us = clock_steady_us();
    bool is_intent = proposal->transaction && proposal->home != HOME_CATALOGUE;
    if (!still_holds(txn, proposal) ||
        (is_intent && now_us < txn->store->peers->cluster->no_locks_until_us))
        return error_set(err, ST_STALE, "another write came between");
    if (!is_intent) {
        buffer_add(&txn->changes, proposal->changes);
        return ST_OK;
    }
    struct key key;
    struct buffer intent = {0};
    buffer_add_be(&intent, proposal->transaction, 8);
    buffer_add(&intent, proposal->changes);
    txn_put(txn, key_of_replica(&key, replica->name.first_home, KEY_INTENT), buffer_bytes(&intent));
    buffer_free(&intent);
    replica->locked_us = now_us;
    replica->locked_by = proposal->transaction;
    return ST_OK;
}

static enum status spread_catalogue(struct store *store, struct error *err)
{
    return read_leases_spread(&store->peers->cluster->read_leases, peers_catalogue_number(store),
                              err);
}

static enum status take_proposal(void *context, const struct peer_request *request,
                                 struct buffer *reply, struct error *err)
{
    (void)context;
    (void)reply;
    struct decoder in = decoder_of(request->body);
    struct proposal proposal = {.home = request->home, .shard = (uint32_t)decode_varint(&in)};
    proposal.epoch = decode_varint(&in);
    proposal.seq = decode_varint(&in);
    proposal.catalogue_number = decode_varint(&in);
    proposal.read_catalogue = decode_varint(&in);
    proposal.transaction = decode_varint(&in);
    proposal.homes = decode_sized(&in);
    proposal.changes = decode_rest(&in);
    if (in.failed || request->home == HOME_END)
        return peers_malformed(err);
    enum status st = commit_run(request->store, decide_proposal, &proposal, err);
    return st == ST_OK && request->home == HOME_CATALOGUE ? spread_catalogue(request->store, err)
                                                          : st;
}

struct resolution {
    uint32_t home;
    uint64_t transaction;
    bool stands;
    struct replica *replica;
};

static enum status decide_resolution(void *context, struct txn *txn, struct error *err)
{
    struct resolution *resolution = context;
    struct replica *replica = resolution->replica = enter(txn, resolution->home, err);
    if (!replica)
        return err->status;
    struct key key;
    struct iter *iter = iter_new(txn_view(txn, resolution->home));
    if (iter_find(iter, key_of_replica(&key, replica->name.first_home, KEY_INTENT)) &&
        iter->value.len >= 8 && be_get(iter->value.data, 8) == resolution->transaction) {
        struct decoder in = decoder_of(bytes_skip(iter->value, 8));
        for (struct change change; resolution->stands && change_decode(&in, &change);)
            if (view_has_home(iter->view, key_home(change.key))) /* it may have been split since */
                change_encode(&change, &txn->changes);
        txn_delete(txn, key_bytes(&key));
    }
    iter_free(iter);
    return ST_OK;
}

static enum status resolve(struct store *store, struct resolution resolution, struct error *err)
{
    enum status st = commit_run(store, decide_resolution, &resolution, err);
    if (st == ST_OK)
        atomic_compare_exchange_strong(&resolution.replica->locked_by, &resolution.transaction, 0);
    return st;
}

static enum status take_resolution(void *context, const struct peer_request *request,
                                   struct buffer *reply, struct error *err)
{
    (void)context;
    (void)reply;
    if (request->body.len != 9 || request->home == HOME_END)
        return peers_malformed(err);
    const uint8_t *body = request->body.data;
    return resolve(request->store,
                   (struct resolution){request->home, be_get(body, 8), body[8], NULL}, err);
}

/* False too once every one of its shards has gone on to a later transaction. */
static bool has_commit_record(struct view *catalogue, uint64_t transaction)
{
    struct key key;
    struct bytes prefix = key_of_replica(&key, HOME_CATALOGUE, KEY_OUTCOME);
    struct iter *iter = iter_new(catalogue);
    bool is_there = false;
    for (iter_seek(iter, prefix); !is_there && iter_within(iter, prefix); iter_next(iter)) {
        struct decoder in = decoder_of(iter->value);
        is_there = decode_be(&in, sizeof transaction) == transaction;
        if (in.failed)
            view_damaged(catalogue, "a transaction's outcome");
    }
    iter_free(iter);
    return is_there;
}

static enum status decide_inquiry(void *context, struct txn *txn, struct error *err)
{
    struct resolution *inquiry = context;
    if (!enter(txn, HOME_CATALOGUE, err))
        return err->status;
    struct key key;
    inquiry->stands = has_commit_record(txn_view(txn, HOME_CATALOGUE), inquiry->transaction);
    txn_put(txn, key_of_replica(&key, HOME_CATALOGUE, KEY_FENCE), BYTES_NONE);
    return ST_OK;
}

static enum status take_inquiry(void *context, const struct peer_request *request,
                                struct buffer *reply, struct error *err)
{
    (void)context;
    struct decoder in = decoder_of(request->body);
    struct resolution inquiry = {.transaction = decode_be(&in, 8)};
    if (commit_run(request->store, decide_inquiry, &inquiry, err) != ST_OK)
        return err->status;
    buffer_add_byte(reply, inquiry.stands);
    return spread_catalogue(request->store, err);
}

enum status transaction_inquire(struct store *store, uint64_t transaction, bool *stands,
                                struct error *err)
{
    uint8_t body[8];
    be_put(body, transaction, sizeof body);
    struct peer_call call = {
        .procedure = CALL_INQUIRE, .home = HOME_CATALOGUE, .body = KEY_BYTES(&body)};
    enum status st = peers_call(store, &call, 1, err);
    *stands = st == ST_OK && call.reply.len && call.reply.data[0];
    buffer_free(&call.reply);
    return st;
}

void participant_serve(struct cluster *cluster)
{
    struct store *store = cluster->store;
    peers_serve(store, CALL_PROPOSE, take_proposal, NULL);
    peers_serve(store, CALL_RESOLVE, take_resolution, NULL);
    peers_serve(store, CALL_INQUIRE, take_inquiry, NULL);
}

static void resolve_overdue(void *context)
{
    struct replica *replica = context;
    struct resolution resolution = {replica->name.first_home, replica->locked_by, false, NULL};
    struct error err;
    if (resolution.transaction && (transaction_inquire(replica->store, resolution.transaction,
                                                       &resolution.stands, &err) != ST_OK ||
                                   resolve(replica->store, resolution, &err) != ST_OK))
        log_message(LOG_WARNING, "shard %u is still locked: %s", replica->name.id, err.message);
}

void participant_resolve_overdue(struct cluster *cluster)
{
    struct peers *peers = cluster->store->peers;
    int64_t now_us = clock_steady_us();
    pthread_mutex_lock(&peers->lock);
    for (struct replica *replica = peers->replicas; replica; replica = replica->next) {
        if (!replica->locked_by || !replica_is_owned(replica) ||
            (replica->locked_us && now_us - replica->locked_us < INTENT_PATIENCE_US))
            continue;
        replica->locked_us = now_us;
        (void)!pool_submit(cluster->resolvers, resolve_overdue, replica, &(struct error){0});
    }
    pthread_mutex_unlock(&peers->lock);
}
