/* read_leases.h: how a node knows that it is ready (store/peers/peers.h).
 *
 * It asks the leader for a read lease, which lasts no longer than the leader's own on the
 * catalogue, and catches up with the catalogue as that then stood. The leader acknowledges a change
 * only once each node that has a lease has applied it, or the lease has run out. Threads: any.
 */
#ifndef CLUSTER_READ_LEASES_H
#define CLUSTER_READ_LEASES_H
#include "cluster/state.h"

void read_leases_serve(struct read_leases *leases);
void read_leases_renew(void *context); /* a ticker's tick, given the leases */

/* For a node that is about to lead. An earlier leader's leases `may_stand`, unknown to it. */
void read_leases_inherit(struct read_leases *leases, bool may_stand);

MUST_CHECK enum status read_leases_spread(struct read_leases *leases, uint64_t number,
                                          struct error *err);
#endif
