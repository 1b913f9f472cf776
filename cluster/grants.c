#include "cluster/grants.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/decoder.h"
#include "base/map.h"
#include "base/memory.h"
#include "cluster/copy.h"

enum { TICK_MS = 50, ASK_US = 500000, RETRY_US = 50000 };

struct grants {
    struct cluster *cluster;
    struct ticker asker;
    int64_t granted_us; /* the asker's */
    _Atomic int64_t ready_until_us;

    pthread_mutex_t lock;
    struct map until_us; /* by a node's name, of the grants that this node has given */
};

static void extend(struct grants *grants, const struct node_name *node, int64_t until_us)
{
    pthread_mutex_lock(&grants->lock);
    int64_t *known = map_add(&grants->until_us, bytes_of(node->text), NULL);
    *known = MAX(*known, until_us);
    pthread_mutex_unlock(&grants->lock);
}

/* CALL_GRANT -> microseconds | catalogue number. The grant is noted before the number is read, so
 * a change is either in that number or waits for the grant. */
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
    return peers_await_catalogue(request->store, decode_varint(&in), err);
}

struct grants *grants_new(struct cluster *cluster)
{
    struct grants *grants = mem_alloc(sizeof *grants);
    *grants = (struct grants){.cluster = cluster,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .until_us.value_size = sizeof(int64_t)};
    peers_serve(cluster->store, CALL_GRANT, give, grants);
    peers_serve(cluster->store, CALL_CATCH_UP, catch_up, grants);
    return grants;
}

static void set_ready(struct grants *grants, int64_t until_us)
{
    bool was_ready = peers_is_ready(grants->cluster->store);
    grants->ready_until_us = until_us;
    peers_set_ready(grants->cluster->store, until_us);
    if (!was_ready)
        ticker_hurry(&grants->cluster->heart);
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

static void ask(void *context)
{
    struct grants *grants = context;
    struct cluster *cluster = grants->cluster;
    const struct replica *catalogue = replica_of(cluster->store, HOME_CATALOGUE);
    const struct copy *copy = catalogue->keeper;
    int64_t asked_us = clock_steady_us();
    int64_t lease_until_us = catalogue->lease_until_us;
    struct node_name leader;
    if (lease_until_us > asked_us) {
        set_ready(grants, lease_until_us);
        return;
    }
    if (!copy || copy->role != COPY_STANDBY || !is_listed(cluster) ||
        peers_is_stuck(cluster->store) ||
        (asked_us - grants->granted_us < ASK_US && peers_is_ready(cluster->store)) ||
        !peers_find_owner(cluster->store, HOME_CATALOGUE, &leader))
        return;
    struct peer_call call = {.procedure = CALL_GRANT, .node = leader, .is_bare = true};
    struct error err;
    if (peers_call(cluster->store, &call, 1, &err) == ST_OK) {
        struct decoder in = decoder_of(buffer_bytes(&call.reply));
        int64_t until_us = asked_us + (int64_t)decode_varint(&in);
        if (peers_await_catalogue(cluster->store, decode_varint(&in), &err) == ST_OK &&
            copy->role == COPY_STANDBY && until_us > clock_steady_us()) {
            grants->granted_us = asked_us;
            set_ready(grants, until_us);
        }
    }
    buffer_free(&call.reply);
}

enum status grants_start(struct grants *grants, struct error *err)
{
    return ticker_start(&grants->asker, "grants", TICK_MS, ask, grants, err);
}

void grants_stop(struct grants *grants)
{
    if (!grants)
        return;
    ticker_stop(&grants->asker);
    peers_set_ready(grants->cluster->store, 0);
}

void grants_free(struct grants *grants)
{
    if (grants)
        map_free(&grants->until_us);
    free(grants);
}

bool grants_was_ready_since(struct grants *grants, int64_t since_us)
{
    int64_t until_us = grants->ready_until_us;
    return until_us && until_us > since_us;
}

void grants_inherit(struct grants *grants, bool may_stand)
{
    struct placement *placement = mem_alloc(sizeof *placement);
    cluster_placement(grants->cluster, placement);
    for (size_t i = 0; may_stand && i < placement->node_count; i++)
        extend(grants, &placement->nodes[i].name, clock_steady_us() + TAKEOVER_US);
    free(placement);
}

/* A node that may be ready without the change, until then. */
struct grantee {
    struct node_name node;
    int64_t until_us;
};

static size_t list_grantees(struct grants *grants, struct grantee **grantees)
{
    size_t count = 0;
    pthread_mutex_lock(&grants->lock);
    *grantees = mem_zeroed(grants->until_us.count + 1, sizeof **grantees);
    for (size_t i = 0; i < grants->until_us.count; i++) {
        const struct map_entry *entry = &grants->until_us.entries[i];
        (*grantees)[count] = (struct grantee){node_name_of(entry->key), *(int64_t *)entry->value};
        count += !cluster_is_self(grants->cluster, &(*grantees)[count].node);
    }
    pthread_mutex_unlock(&grants->lock);
    return count;
}

/* Keeps those whose grants still stand, and who have not said that they left. */
static size_t keep_standing(struct grants *grants, struct grantee *grantees, size_t count)
{
    struct member *member = mem_alloc(sizeof *member);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        members_find(grants->cluster->members, &grantees[i].node, member);
        if (clock_steady_us() < grantees[i].until_us &&
            !(member->has_left && member->heard_us + TAKEOVER_US > clock_steady_us()))
            grantees[kept++] = grantees[i];
    }
    free(member);
    return kept;
}

enum status grants_spread(struct grants *grants, uint64_t number, struct error *err)
{
    struct grantee *grantees = NULL;
    size_t count = list_grantees(grants, &grantees);
    struct peer_call *calls = mem_zeroed(count + 1, sizeof *calls);
    struct buffer body = {0};
    buffer_add_varint(&body, number);
    while (!grants->cluster->stopping && (count = keep_standing(grants, grantees, count))) {
        for (size_t i = 0; i < count; i++)
            calls[i] = (struct peer_call){.procedure = CALL_CATCH_UP,
                                          .node = grantees[i].node,
                                          .body = buffer_bytes(&body),
                                          .is_bare = true};
        enum status st = peers_call(grants->cluster->store, calls, count, err);
        for (size_t i = 0; i < count; i++) {
            if (calls[i].result.status == ST_OK)
                grantees[i].until_us = 0;
            buffer_free(&calls[i].reply);
        }
        if (st != ST_OK)
            usleep(RETRY_US);
    }
    buffer_free(&body);
    free(calls);
    free(grantees);
    return count ? error_set(err, ST_UNAVAILABLE, "the leader stopped before every node had heard")
                 : ST_OK;
}
