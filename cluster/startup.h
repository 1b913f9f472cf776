/* startup.h: making this process a node of a cluster. Only cli/ includes it.
 *
 *     cluster_join, open the store, peers_serve..., cluster_start ... cluster_stop, close the
 *     store, cluster_free
 */
#ifndef CLUSTER_STARTUP_H
#define CLUSTER_STARTUP_H
#include "balance/balancer.h"
#include "cluster/nats/bus.h"
#include "index/database.h"

#define CLUSTER_DEFAULT_NAME "suifang"

struct cluster_options {
    struct bus_options bus;
    const char *node;
    bool (*should_stop)(void); /* asked while it waits for NATS or for the others */
};

struct fold;

/* Whether a text may name a node, or a cluster. */
bool cluster_name_is_sound(const char *name, bool is_node);

/* Waits for NATS, founds the cluster or finds it, and sets `store->membership`. The key file must
 * exist. ST_BUSY if it was told to stop. Free the cluster even if this fails. */
MUST_CHECK enum status cluster_join(const struct cluster_options *options,
                                    struct store_options *store, struct cluster **cluster,
                                    struct error *err);

/* Takes calls, and starts to hold, follow and own shards. `folds` are all that another node may ask
 * for, and then NULL. Checks and waits for the placement end once `*give_up` is set. */
MUST_CHECK enum status cluster_start(struct cluster *cluster, struct database *db,
                                     const struct fold *const *folds, const atomic_bool *give_up,
                                     struct error *err);

/* Waits until this node is ready (peers.h). ST_BUSY if it was told to stop. */
MUST_CHECK enum status cluster_await_ready(struct cluster *cluster, struct error *err);

bool cluster_was_founded_here(const struct cluster *cluster);

/* `cluster` may be NULL. */
struct balancer_nodes cluster_balancer_nodes(struct cluster *cluster);
void cluster_free(struct cluster *cluster);
#endif
