#include "cluster/read_leases.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/decoder.h"
#include "base/map.h"
#include "base/memory.h"
#include "cluster/calls/rpc.h"
#include "cluster/replication/copy.h"

enum { ASK_US = 500000, RETRY_US = 50000 };

static void extend(struct read_leases *leases, const struct node_name *node, int64_t until_us)
{
    pthread_mutex_lock(&leases->lock);
    int64_t *known = map_add(&leases->until_us, bytes_of(node->text), NULL);
    *known = MAX(*known, until_us);
    pthread_mutex_unlock(&leases->lock);
}

/* CALL_READ_LEASE -> microseconds | catalogue number. The lease is noted before the number is read,
 * so a change is either in that number or waits for the lease. */
static enum status give(void *context, const struct peer_request *request, struct buffer *reply,
                        struct error *err)
{
    (void)err;
    int64_t until_us = replica_of(request->store, HOME_CATALOGUE)->lease_until_us;
    int64_t left_us = MAX(until_us - clock_steady_us(), 0);
    extend(context, request->from, until_us);
    buffer_add_varint(reply, (uint64_t)(left_us - left_us / 10));
    buffer_add_varint(reply, peers_catalogue_number(request->store));
    return ST_OK;
}

/* CALL_CATCH_UP: catalogue number */
static enum status catch_up(void *context, const struct peer_request *request, struct buffer *reply,
                            struct error *err)
{
    (void)context;
    (void)reply;
    struct decoder in = decoder_of(request->body);
    return rpc_await_catalogue(request->store, decode_varint(&in), err);
}

void read_leases_serve(struct read_leases *leases)
{
    peers_serve(leases->cluster->store, CALL_READ_LEASE, give, leases);
    peers_serve(leases->cluster->store, CALL_CATCH_UP, catch_up, leases);
}

static void set_ready(struct read_leases *leases, int64_t until_us)
{
    bool was_ready = peers_is_ready(leases->cluster->store);
    leases->ready_until_us = until_us;
    peers_set_ready(leases->cluster->store, until_us);
    if (!was_ready)
        ticker_hurry(&leases->cluster->heart);
}

/* A later leader knows of no others that might be ready. */
static bool is_listed(struct cluster *cluster)
{
    pthread_mutex_lock(&cluster->lock);
    bool listed = placement_node_at(&cluster->placement, &cluster->membership.node) <
                  cluster->placement.node_count;
    pthread_mutex_unlock(&cluster->lock);
    return listed;
}

void read_leases_renew(void *context)
{
    struct read_leases *leases = context;
    struct cluster *cluster = leases->cluster;
    const struct replica *catalogue = replica_of(cluster->store, HOME_CATALOGUE);
    const struct shard_copy *copy = catalogue->keeper;
    int64_t asked_us = clock_steady_us();
    int64_t lease_until_us = catalogue->lease_until_us;
    struct node_name leader;
    if (lease_until_us > asked_us) {
        set_ready(leases, lease_until_us);
        return;
    }
    if (!copy || copy->role != COPY_STANDBY || !is_listed(cluster) ||
        peers_is_stuck(cluster->store) ||
        (asked_us - leases->granted_us < ASK_US && peers_is_ready(cluster->store)) ||
        !peers_find_owner(cluster->store, HOME_CATALOGUE, &leader))
        return;
    struct peer_call call = {.procedure = CALL_READ_LEASE, .node = leader, .is_bare = true};
    struct error err;
    if (peers_call(cluster->store, &call, 1, &err) == ST_OK) {
        struct decoder in = decoder_of(buffer_bytes(&call.reply));
        int64_t until_us = asked_us + (int64_t)decode_varint(&in);
        if (rpc_await_catalogue(cluster->store, decode_varint(&in), &err) == ST_OK &&
            copy->role == COPY_STANDBY && until_us > clock_steady_us()) {
            leases->granted_us = asked_us;
            set_ready(leases, until_us);
        }
    }
    buffer_free(&call.reply);
}

void read_leases_inherit(struct read_leases *leases, bool may_stand)
{
    struct placement *placement = mem_alloc(sizeof *placement);
    cluster_placement(leases->cluster, placement);
    for (size_t i = 0; may_stand && i < placement->node_count; i++)
        extend(leases, &placement->nodes[i].name, clock_steady_us() + TAKEOVER_US);
    free(placement);
}

/* A node that may be ready without the change, until then. */
struct leaseholder {
    struct node_name node;
    int64_t until_us;
};

static size_t list_holders(struct read_leases *leases, struct leaseholder **holders)
{
    size_t count = 0;
    pthread_mutex_lock(&leases->lock);
    *holders = mem_zeroed(leases->until_us.count + 1, sizeof **holders);
    for (size_t i = 0; i < leases->until_us.count; i++) {
        const struct map_entry *entry = &leases->until_us.entries[i];
        (*holders)[count] =
            (struct leaseholder){node_name_of(entry->key), *(int64_t *)entry->value};
        count += !cluster_is_self(leases->cluster, &(*holders)[count].node);
    }
    pthread_mutex_unlock(&leases->lock);
    return count;
}

/* Keeps those whose leases still stand, and who have not said that they left. */
static size_t keep_standing(struct read_leases *leases, struct leaseholder *holders, size_t count)
{
    struct node_report member;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        members_find(&leases->cluster->members, &holders[i].node, &member);
        if (clock_steady_us() < holders[i].until_us &&
            !(member.has_left && member.heard_us + TAKEOVER_US > clock_steady_us()))
            holders[kept++] = holders[i];
    }
    return kept;
}

enum status read_leases_spread(struct read_leases *leases, uint64_t number, struct error *err)
{
    struct leaseholder *holders = NULL;
    size_t count = list_holders(leases, &holders);
    struct peer_call *calls = mem_zeroed(count + 1, sizeof *calls);
    struct buffer body = {0};
    buffer_add_varint(&body, number);
    while (!leases->cluster->stopping && (count = keep_standing(leases, holders, count))) {
        for (size_t i = 0; i < count; i++)
            calls[i] = (struct peer_call){.procedure = CALL_CATCH_UP,
                                          .node = holders[i].node,
                                          .body = buffer_bytes(&body),
                                          .is_bare = true};
        enum status st = peers_call(leases->cluster->store, calls, count, err);
        for (size_t i = 0; i < count; i++) {
            if (calls[i].result.status == ST_OK)
                holders[i].until_us = 0;
            buffer_free(&calls[i].reply);
        }
        if (st != ST_OK)
            usleep(RETRY_US);
    }
    buffer_free(&body);
    free(calls);
    free(holders);
    return count ? error_set(err, ST_UNAVAILABLE, "the leader stopped before every node had heard")
                 : ST_OK;
}
