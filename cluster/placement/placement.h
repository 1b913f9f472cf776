/* placement.h: which nodes there are, and which should hold and own each shard. It is a document in
 * the catalogue, which the leader writes. Nodes work towards it, but a failover does not wait for
 * it. */
#ifndef CLUSTER_PLACEMENT_PLACEMENT_H
#define CLUSTER_PLACEMENT_PLACEMENT_H
#include <jansson.h>

#include "cluster/members.h"

#define PLACEMENT_NAME bytes_of("shards")

struct placed_node {
    struct node_name name;
    bool is_draining;
    bool is_away; /* it has gone down, or is new, and has not been ready since */
};

/* The first holder should own it, and the owner passes it on once that one is a standby. Every
 * node holds the catalogue, whether it is named or not. */
struct placed_shard {
    struct shard_name name;
    struct node_name holders[HOLDERS_MAX];
    size_t holder_count;
};

/* Once it is in the catalogue, it is only ever carried through. It is finished, and its halves take
 * the shard's place, when both have owners. */
struct split {
    uint32_t shard; /* 0 if there is none */
    uint32_t cut;   /* the first home of the upper half */
    uint32_t ids[2];
};

struct placement {
    struct placed_node nodes[NODES_MAX];
    size_t node_count;
    struct placed_shard shards[REPLICAS_MAX]; /* in order of home */
    size_t shard_count;
    struct split split;
    uint32_t
        spent[STORE_MAX_SHARDS]; /* shards that were split, and whose streams are still there */
    size_t spent_count;
    bool is_uneven; /* the nodes or the shards have changed, and are yet to be evened out */
};

json_t *placement_write(const struct placement *placement);
MUST_CHECK bool placement_read(const json_t *document, struct placement *placement);

/* The position among the shards, the nodes or the holders; their count if it is not one. Only a
 * shard of patients is found by its id. */
size_t placement_shard_at(const struct placement *placement, uint32_t id);
size_t placement_node_at(const struct placement *placement, const struct node_name *node);
size_t placed_holder_at(const struct placed_shard *shard, const struct node_name *node);

static inline bool placed_is_holder(const struct placed_shard *shard, const struct node_name *node)
{
    return placed_holder_at(shard, node) < shard->holder_count;
}

/* What a placement asks of a shard that a node has a file for. */
struct shard_assignment {
    bool is_placed; /* false until there is a placement */
    struct placed_shard placed;
    struct split split; /* to be made of it, if any */
    bool is_gone;       /* the others have made that split already */
};

struct shard_assignment placement_assignment(const struct placement *placement,
                                             struct shard_name shard);
#endif
