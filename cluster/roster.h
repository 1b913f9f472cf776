/* roster.h: the nodes, and who holds each shard, as this node last heard. Threads: any. */
#ifndef CLUSTER_ROSTER_H
#define CLUSTER_ROSTER_H
#include "cluster/cluster.h"
#include "cluster/placement.h"

struct roster_node {
    struct node_name name;
    bool is_up, is_ready, is_leader, is_draining;
    size_t owned, held; /* of the patients' shards; one that it owns is held too */
    bool is_empty;      /* it neither has nor is given any shard, the audit trail or the lead */
};

/* A holder that is not the owner. */
struct roster_copy {
    size_t node;
    enum copy_role role; /* COPY_NONE too if its node is down */
    uint64_t lag;        /* in entries; reports are up to half a second apart */
};

struct roster_shard {
    struct shard_name name;
    const struct roster_node *owner; /* NULL if it has none */
    const struct roster_node *wanted;
    struct roster_copy copies[HOLDERS_MAX];
    size_t copy_count;
    bool has_standby, is_splitting;
};

struct roster {
    struct roster_node nodes[NODES_MAX];
    size_t node_count;
    struct roster_shard shards[REPLICAS_MAX]; /* in order of home, and without the catalogue */
    size_t shard_count;
    bool is_settled; /* the placement needs no change, and every node has carried it out */
    struct bus_traffic traffic; /* this node's */
};

/* It never waits. The caller frees it. */
struct roster *roster_take(struct cluster *cluster);

/* NULL if there is no such node. */
const struct roster_node *roster_node(const struct roster *roster, const struct node_name *name);
#endif
