#include "cluster/steward.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/memory.h"
#include "store/catalogue.h"

enum { TICK_MS = 1000 };

struct steward {
    struct cluster *cluster;
    struct ticker ticker;
    struct placement placement;
};

static void found(struct cluster *cluster, struct placement *placement)
{
    struct replica *replicas[REPLICAS_MAX];
    placement->shard_count = replicas_list(cluster->store, replicas);
    for (size_t i = 0; i < placement->shard_count; i++)
        placement->shards[i] =
            (struct placed_shard){replicas[i]->name, {cluster->membership.node}, 1};
}

/* Deals the shards round the nodes, each with the next node as its standby. */
static void deal(struct placement *placement)
{
    for (size_t i = 0; i < placement->shard_count; i++) {
        struct placed_shard *shard = &placement->shards[i];
        size_t first = shard->name.first_home == HOME_CATALOGUE ? 0 : i;
        shard->holder_count = MIN(placement->node_count, 2);
        for (size_t n = 0; n < shard->holder_count; n++)
            shard->holders[n] = placement->nodes[(first + n) % placement->node_count].name;
    }
}

static void tick(void *context)
{
    struct steward *steward = context;
    struct cluster *cluster = steward->cluster;
    struct placement *placement = &steward->placement;
    if (!peers_is_leader(cluster->store))
        return;
    cluster_placement(cluster, placement);
    if (!placement->shard_count)
        found(cluster, placement);
    struct member *members = NULL;
    size_t before = placement->node_count;
    for (size_t i = members_list(cluster->members, &members); i--;)
        if (placement->node_count < NODES_MAX &&
            placement_node_at(placement, &members[i].name) == placement->node_count)
            placement->nodes[placement->node_count++] =
                (struct placed_node){members[i].name, false};
    free(members);
    if (placement->node_count == before)
        return;
    deal(placement);
    json_t *document = placement_write(placement);
    struct error err;
    if (catalogue_save(cluster->store, PLACEMENT_KIND, PLACEMENT_NAME, document, &err) != ST_OK)
        log_message(LOG_WARNING, "could not place the shards: %s", err.message);
    json_decref(document);
}

struct steward *steward_new(struct cluster *cluster)
{
    struct steward *steward = mem_zeroed(1, sizeof *steward);
    steward->cluster = cluster;
    return steward;
}

enum status steward_start(struct steward *steward, struct error *err)
{
    return ticker_start(&steward->ticker, "steward", TICK_MS, tick, steward, err);
}

void steward_hurry(struct steward *steward)
{
    ticker_hurry(&steward->ticker);
}

void steward_stop(struct steward *steward)
{
    ticker_stop(&steward->ticker);
}

void steward_free(struct steward *steward)
{
    free(steward);
}
