/* cluster.h: this process as a node of a cluster. README.md, beside this file, has the design.
 *
 *     cluster_join, open the store, peers_serve..., cluster_start ... cluster_stop, close the
 *     store, cluster_free
 */
#ifndef CLUSTER_CLUSTER_H
#define CLUSTER_CLUSTER_H
#include "cluster/nats/bus.h"
#include "index/database.h"

#define CLUSTER_DEFAULT_NAME "suifang"

struct cluster_options {
    struct bus_options bus;
    const char *node;
    bool (*should_stop)(void); /* asked while it waits for NATS or for the others */
};

struct cluster;

/* Whether a text may name a node, or a cluster. */
bool cluster_name_is_sound(const char *name, bool is_node);

/* Waits for NATS, founds the cluster or finds it, and sets `store->membership`. The key file must
 * exist. ST_BUSY if it was told to stop. Free the cluster even if this fails. */
MUST_CHECK enum status cluster_join(const struct cluster_options *options,
                                    struct store_options *store, struct cluster **cluster,
                                    struct error *err);

/* Takes calls, and starts to hold, follow and own shards. */
MUST_CHECK enum status cluster_start(struct cluster *cluster, struct database *db,
                                     struct error *err);

/* Waits until this node is ready (peers.h). ST_BUSY if it was told to stop. */
MUST_CHECK enum status cluster_await_ready(struct cluster *cluster, struct error *err);

bool cluster_was_founded_here(const struct cluster *cluster);

/* ST_OK if this node is ready, and every shard has an owner that is up. It never waits. */
MUST_CHECK enum status cluster_health(struct cluster *cluster, struct error *err);

/* Hands its shards over. From then on no handler runs, and whatever needs another node fails. */
void cluster_stop(struct cluster *cluster);
void cluster_free(struct cluster *cluster);
#endif
