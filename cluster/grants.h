/* grants.h: how a node knows that it is ready (store/peers/peers.h).
 *
 * It asks the leader for a grant, which lasts no longer than the leader's own lease, and catches up
 * with the catalogue as that then stood. The leader acknowledges a change only once each node that
 * has a grant has applied it, or the grant has run out. Threads: any.
 */
#ifndef CLUSTER_GRANTS_H
#define CLUSTER_GRANTS_H
#include "cluster/state.h"

struct grants *grants_new(struct cluster *cluster);
MUST_CHECK enum status grants_start(struct grants *grants, struct error *err);
void grants_stop(struct grants *grants); /* the node is then no longer ready */
void grants_free(struct grants *grants);

bool grants_was_ready_since(struct grants *grants, int64_t since_us);

/* For a node that is about to lead. An earlier leader's grants `may_stand`, unknown to it. */
void grants_inherit(struct grants *grants, bool may_stand);

MUST_CHECK enum status grants_spread(struct grants *grants, uint64_t number, struct error *err);
#endif
