/* Copies that cannot be brought level by their stream, and copies that must forget. */
#include <unistd.h>

#include "base/clock.h"
#include "base/decoder.h"
#include "base/log.h"
#include "base/memory.h"
#include "cluster/calls/rpc.h"
#include "cluster/replication/copy.h"
#include "cluster/replication/set_aside.h"

enum { WIPE_POLL_US = 10000, WIPE_PATIENCE_US = 600000000 };

/* CALL_TRACE: shard | epoch 8 | number -> whether the owner has passed that position 1 */
static enum status answer_trace(void *context, const struct peer_request *request,
                                struct buffer *reply, struct error *err)
{
    (void)context;
    struct replica *replica = replica_of(request->store, request->home);
    struct decoder in = decoder_of(request->body);
    if (decode_varint(&in) != replica->name.id)
        return error_set(err, ST_BUSY, "the shard has been split");
    struct log_position position = {.epoch = decode_be(&in, 8)};
    position.number = decode_varint(&in);
    buffer_add_byte(reply, replica_has_passed(replica, position));
    return ST_OK;
}

static enum status trace(struct shard_copy *copy, bool *is_passed, struct error *err)
{
    struct log_position position = copy->follower.state.position;
    struct buffer body = {0};
    buffer_add_varint(&body, copy->replica->name.id);
    buffer_add_be(&body, position.epoch, 8);
    buffer_add_varint(&body, position.number);
    struct peer_call call = {.procedure = CALL_TRACE,
                             .home = copy->replica->name.first_home,
                             .body = buffer_bytes(&body),
                             .is_bare = true};
    enum status st = peers_call(copy->cluster->store, &call, 1, err);
    *is_passed = st == ST_OK && call.reply.len && call.reply.data[0];
    buffer_free(&call.reply);
    buffer_free(&body);
    return st;
}

/* Records cannot be read without the catalogue that they were written under, which may be about to
 * be replaced too. So all the copies that are not known to be level are set aside together. */
static enum status set_aside_unconfirmed(struct cluster *cluster, struct error *err)
{
    struct replica *replicas[REPLICAS_MAX];
    struct log_position positions[REPLICAS_MAX];
    size_t count = 0;
    for (size_t i = 0, listed = replicas_list(cluster->store, replicas); i < listed; i++) {
        const struct shard_copy *copy = replicas[i]->keeper;
        if (!copy || (copy->role >= COPY_STANDBY && !copy_is_catalogue(copy)))
            continue;
        positions[count] = replica_state(replicas[i]).position;
        replicas[count++] = replicas[i];
    }
    if (set_aside_replicas(cluster->store, replicas, count, &cluster->leaving, err) != ST_OK)
        return err->status;
    while (count--)
        ((struct shard_copy *)replicas[count]->keeper)->set_aside_at = positions[count];
    return ST_OK;
}

static enum status set_aside(struct shard_copy *copy, struct error *err)
{
    struct cluster *cluster = copy->cluster;
    pthread_mutex_lock(&cluster->set_aside_lock);
    enum status st = position_equal(copy->set_aside_at, copy->follower.state.position)
                         ? ST_OK
                         : set_aside_unconfirmed(cluster, err);
    pthread_mutex_unlock(&cluster->set_aside_lock);
    if (st == ST_OK)
        log_message(LOG_ERROR, "set aside its copy of %s, which holds entries that NATS has lost",
                    copy->title);
    return st;
}

static enum status fetch(struct replica *replica, const atomic_bool *abandon, struct error *err)
{
    struct view *source = remote_view_open_to_copy(replica->store, replica->name.first_home);
    enum status st = view_status(source, err);
    if (st == ST_OK && view_facts(source).id != replica->name.id)
        st = error_set(err, ST_BUSY, "could not copy shard %u: it was split", replica->name.id);
    if (st == ST_OK)
        st = replica_replace(replica, source, abandon, err);
    view_close(source);
    return st;
}

enum status copy_repair(struct shard_copy *copy, bool wanted, struct error *err)
{
    bool is_passed = !copy->follower.state.position.number;
    if ((!is_passed && trace(copy, &is_passed, err) != ST_OK) ||
        (!is_passed && set_aside(copy, err) != ST_OK))
        return err->status;
    stream_unfollow(copy->stream);
    enum status st = wanted ? fetch(copy->replica, &copy->cluster->leaving, err)
                            : replica_replace(copy->replica, NULL, NULL, err);
    if (st == ST_OK)
        log_message(LOG_INFO, wanted ? "copied %s from its owner" : "dropped its copy of %s",
                    copy->title);
    follower_restart(copy);
    return st;
}

/* CALL_AWAIT_WIPE: home | the number of the entry that wipes */
static enum status await_wipe(void *context, const struct peer_request *request,
                              struct buffer *reply, struct error *err)
{
    struct cluster *cluster = context;
    struct decoder in = decoder_of(request->body);
    uint32_t home = (uint32_t)(decode_varint(&in) % HOME_END);
    uint64_t number = decode_varint(&in);
    (void)reply;
    for (int64_t until_us = clock_steady_us() + WIPE_PATIENCE_US;
         !cluster->leaving && clock_steady_us() < until_us; usleep(WIPE_POLL_US)) {
        struct replica *replica = replica_of(request->store, home);
        struct replica_state state = replica_state(replica);
        if (!state.position.number || state.wipe_done >= number)
            return ST_OK;
        if (store_health(request->store, err) != ST_OK)
            return err->status;
    }
    return error_set(err, ST_UNAVAILABLE, "node %s has not rewritten its copy yet",
                     cluster->membership.node.text);
}

static enum status wipe(void *context, const struct peer_request *request, struct buffer *reply,
                        struct error *err)
{
    (void)context;
    (void)reply;
    struct replica *replica = replica_of(request->store, request->home);
    if (replica_order_wipe(replica, err) != ST_OK)
        return err->status;
    struct replica_state state = replica_state(replica);
    struct buffer body = {0};
    buffer_add_varint(&body, request->home);
    buffer_add_varint(&body, state.wipe_owed);
    struct peer_calls calls =
        peers_calls_to_all(request->store, &(struct peer_call){.procedure = CALL_AWAIT_WIPE,
                                                               .body = buffer_bytes(&body)});
    enum status st = peers_call(request->store, calls.each, calls.count, err);
    peer_calls_free(&calls);
    buffer_free(&body);
    const struct shard_copy *copy = replica->keeper;
    return st == ST_OK ? stream_trim(copy->stream, state.stream_seq, err) : st;
}

void repairs_serve(struct cluster *cluster)
{
    peers_serve(cluster->store, CALL_TRACE, answer_trace, cluster);
    peers_serve(cluster->store, CALL_WIPE, wipe, cluster);
    peers_serve(cluster->store, CALL_AWAIT_WIPE, await_wipe, cluster);
}
