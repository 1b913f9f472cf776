/* state.h: a running node, as this folder's files share it. */
#ifndef CLUSTER_STATE_H
#define CLUSTER_STATE_H
#include <pthread.h>

#include "base/ticker.h"
#include "cluster/cluster.h"
#include "cluster/members.h"
#include "cluster/placement.h"
#include "store/peers/transport.h"

/* An owner serves for a lease from each message that it sent, and others wait for a little longer
 * from the last that they heard. So clocks need agree only in rate, to a tenth. */
enum { LEASE_US = 5000000, RENEWAL_US = 1000000, TAKEOVER_US = 5500000 };

struct cluster {
    struct cluster_options options;
    struct membership membership;
    struct vault *vault; /* for all that nodes say to each other */
    struct bus *bus;
    uint64_t process; /* random */
    int64_t started_ms;
    struct database *db;
    struct store *store;
    atomic_bool leaving;  /* it takes on no more shards */
    atomic_bool stopping; /* nor does it wait for other nodes */

    int64_t next_version_warning_us; /* the listener's */
    struct members *members;
    struct grants *grants;
    struct placer *placer;
    struct ticker heart, renewer, supervisor;

    pthread_mutex_t set_aside_lock; /* held while copies are set aside */

    pthread_mutex_t lock; /* over the rest */
    struct placement placement;
    struct copy *copies; /* only ever added to, at the front */
};

static inline bool cluster_is_self(const struct cluster *cluster, const struct node_name *node)
{
    return node_name_equal(node, &cluster->membership.node);
}

/* The first of a list that may then be walked without the lock. */
struct copy *cluster_copies(struct cluster *cluster);

/* As the catalogue here has it. It has no shards until the first leader has written one. */
void cluster_placement(struct cluster *cluster, struct placement *placement);
struct shard_orders cluster_orders(struct cluster *cluster, struct shard_name shard);

/* charter.c: sets the rest of `membership`. ST_UNAVAILABLE if it is worth trying again. */
MUST_CHECK enum status charter_settle(struct cluster *cluster, const struct store_options *store,
                                      struct error *err);
#endif
