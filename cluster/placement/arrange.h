/* arrange.h: the next placement, as a pure function of the last and of what the nodes say.
 *
 * A shard's first two holders are where it belongs. Any others are on their way out.
 *
 *   P1  A holder is unlisted only while its shard has an owner, and only once it is not needed for
 *       two live copies; or for one, if all nodes but one are draining.
 *   P2  Shards are evened out only after the nodes or the shards have changed, and until nothing
 *       helps. The balancer and the operator move shards only at other times.
 */
#ifndef CLUSTER_PLACEMENT_ARRANGE_H
#define CLUSTER_PLACEMENT_ARRANGE_H
#include "cluster/placement/placement.h"

enum { NODE_DEATH_US = 20000000 };

/* Zeroed if it is not known. */
struct shard_weight {
    uint64_t bytes;
    double load;
};

struct situation {
    const struct node_report *members;
    size_t member_count;
    int64_t now_us;
    int64_t watched_since_us; /* silence before this may have been the listener's own fault */

    /* By position in the placement. A capacity of 0 is an unknown one. */
    struct shard_weight weights[REPLICAS_MAX];
    double capacities[NODES_MAX];
};

/* NULL if it has not been heard. */
const struct node_report *situation_member(const struct situation *situation,
                                           const struct node_name *node);

/* NULL if no node that is up owns it. */
const struct node_report *situation_owner(const struct situation *situation,
                                          struct shard_name shard);

/* Takes whatever steps can be taken now. */
void arrange(struct placement *placement, const struct situation *situation);

/* Whether the nodes that are up have done all that the placement asks for that shard. */
bool arrange_is_obeyed(const struct placement *placement, const struct situation *situation,
                       const struct placed_shard *shard);

/* Whether, besides, it has its owner and its standby, and no other holder. */
bool arrange_is_at_rest(const struct placement *placement, const struct situation *situation,
                        const struct placed_shard *shard);

/* For a shard at rest. It changes places with the standby, or else takes the owner's. */
void arrange_owner(struct placed_shard *shard, const struct node_name *node);
#endif
