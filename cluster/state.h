/* state.h: a running node, as this folder's files share it. */
#ifndef CLUSTER_STATE_H
#define CLUSTER_STATE_H
#include <pthread.h>

#include "base/map.h"
#include "base/ticker.h"
#include "cluster/members.h"
#include "cluster/placement/placement.h"
#include "cluster/startup.h"
#include "store/peers/hooks.h"

/* An owner serves for a lease from each message that it sent, and others wait for a little longer
 * from the last that they heard. So clocks need agree only in rate, to a tenth. */
enum { LEASE_US = 5000000, RENEWAL_US = 1000000, TAKEOVER_US = 5500000 };

/* placement/placer.h */
struct placer {
    struct cluster *cluster;
    struct ticker ticker;
    _Atomic int64_t watched_since_us; /* since when this node has been in touch */
    int64_t ticked_us;                /* the rest is the ticker's */
    struct survey *survey;
    int64_t surveyed_us;
    uint32_t last_spent;
    int64_t spent_us; /* when that was first seen */
};

/* read_leases.h */
struct read_leases {
    struct cluster *cluster;
    struct ticker ticker;
    int64_t granted_us; /* the ticker's */
    _Atomic int64_t ready_until_us;
    pthread_mutex_t lock;
    struct map until_us; /* by a node's name, of the leases that this node has given */
};

struct cluster {
    struct cluster_options options;
    struct membership membership;
    struct vault *vault; /* for all that nodes say to each other */
    struct bus *bus;
    uint64_t process; /* random */
    int64_t started_ms;
    struct database *db;
    struct store *store;
    const struct fold *const *folds;
    const atomic_bool *give_up;
    atomic_bool leaving;  /* it takes on no more shards */
    atomic_bool stopping; /* nor does it wait for other nodes */

    int64_t next_version_warning_us; /* the listener's */
    struct member_table members;
    struct read_leases read_leases;
    struct placer placer;
    struct ticker heart, renewer, supervisor;
    struct pool *resolvers;            /* of overdue intents, for which coordinators may wait */
    _Atomic int64_t no_locks_until_us; /* so that readers get in between transactions */

    pthread_mutex_t handles_lock; /* over these two */
    pthread_cond_t handle_returned;
    struct handle *handles;

    pthread_mutex_t set_aside_lock; /* held while copies are set aside */

    pthread_mutex_t lock; /* over the rest */
    struct placement placement;
    struct pool *coordinators; /* NULL once the store is closing */
    struct map routes;         /* the texts of other nodes' audit notes */
    struct shard_copy *copies; /* only ever added to, at the front */
};

static inline bool cluster_is_self(const struct cluster *cluster, const struct node_name *node)
{
    return node_name_equal(node, &cluster->membership.node);
}

/* The first of a list that may then be walked without the lock. */
struct shard_copy *cluster_copies(struct cluster *cluster);

/* As the catalogue here has it. It has no shards until the first leader has written one. */
void cluster_placement(struct cluster *cluster, struct placement *placement);
struct shard_assignment cluster_assignment(struct cluster *cluster, struct shard_name shard);

/* founding.c: sets the rest of `membership`. ST_UNAVAILABLE if it is worth trying again. */
MUST_CHECK enum status founding_settle(struct cluster *cluster, const struct store_options *store,
                                       struct error *err);
#endif
