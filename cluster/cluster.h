/* cluster.h: the seam, which is all that the layers above see of a running cluster. The layers
 * below see it through store/peers/peers.h. README.md, beside this file, has the design.
 * Threads: any.
 */
#ifndef CLUSTER_CLUSTER_H
#define CLUSTER_CLUSTER_H
#include <glob.h>

#include "store/peers/peers.h"

struct cluster;

enum { HOLDERS_MAX = 4 }; /* of one shard */

/* The numbers are part of what nodes say to each other. */
enum copy_role {
    COPY_NONE,
    COPY_BEHIND,  /* it is not level with its stream, and is being repaired or waits for an owner */
    COPY_STANDBY, /* it has applied all that it has heard, and could take over */
    COPY_OWNER,
};

struct node_status {
    struct node_name name;
    bool is_up, is_ready, is_leader, is_draining;
    size_t owned, held; /* of the patients' shards; one that it owns is held too */
    bool is_empty;      /* it neither has nor is given any shard, the audit trail or the lead */
};

/* A holder that is not the owner. */
struct standby_status {
    size_t node;
    enum copy_role role; /* COPY_NONE too if its node is down */
    uint64_t lag;        /* in entries; reports are up to half a second apart */
};

struct shard_status {
    struct shard_name name;
    const struct node_status *owner; /* NULL if it has none */
    const struct node_status *wanted;
    struct standby_status copies[HOLDERS_MAX];
    size_t copy_count;
    bool has_standby, is_splitting;
};

/* This node's totals, streams included. */
struct nats_traffic {
    bool is_connected;
    bool is_unsynced; /* a server is no longer confirmed to sync, so no stream is added to */
    uint64_t sent_messages, sent_bytes, received_messages, received_bytes, reconnections;
};

struct cluster_status {
    struct node_status nodes[NODES_MAX];
    size_t node_count;
    struct shard_status shards[STORE_MAX_SHARDS + 1]; /* in order of home; no catalogue */
    size_t shard_count;
    bool is_settled; /* the placement needs no change, and every node has carried it out */
    struct nats_traffic traffic; /* this node's */
};

/* As this node last heard. It never waits. The caller frees it. */
struct cluster_status *cluster_status(struct cluster *cluster);

/* NULL if there is no such node. */
const struct node_status *cluster_status_node(const struct cluster_status *status,
                                              const struct node_name *name);

/* ST_OK if this node is ready, and every shard has an owner that is up. It never waits. */
MUST_CHECK enum status cluster_health(struct cluster *cluster, struct error *err);
/* The folders of the replicas that were set aside, oldest first. Free them with globfree. */
glob_t cluster_list_set_aside(const struct store *store);

/* Changes to the placement, from any node. Each waits for a moment at which it can be recorded, and
 * then until it has been carried out. It gives up waiting once the server is stopping, or after
 * some minutes, but a change that has been recorded stands. */
MUST_CHECK enum status cluster_move_shard(struct cluster *cluster, uint32_t id,
                                          const struct node_name *node, struct error *err);
/* Empties a node, or lets it be given shards again. It waits for the former only with `waits`. */
MUST_CHECK enum status cluster_drain_node(struct cluster *cluster, const struct node_name *node,
                                          bool drains, bool waits, struct error *err);

/* Keeps an object for the calls that name the handle returned, which is not 0. `release`, unless it
 * is NULL, is called at peers_release, after that long without a call, or when the node stops. */
uint64_t cluster_keep(struct cluster *cluster, void *object, void (*release)(void *object),
                      int64_t idle_limit_us);

/* Passes its shards to others. From then on no handler runs, and whatever needs another node fails.
 * Accepts NULL. */
void cluster_stop(struct cluster *cluster);
#endif
