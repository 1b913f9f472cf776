/* set_aside.h: keeping replicas that hold what their streams have lost.
 *
 * They are copied to set-aside/TIME in the data folder. That is the data folder of a store on one
 * machine, under the node's key, so every command can read it. Only an operator removes it.
 * Threads: any, but one at a time may set replicas aside.
 */
#ifndef CLUSTER_REPLICATION_SET_ASIDE_H
#define CLUSTER_REPLICATION_SET_ASIDE_H

#include "store/peers/replica.h"

/* The catalogue must be among them. The folder has its name only once it is whole and durable. */
MUST_CHECK enum status set_aside_replicas(struct store *store, struct replica *const *replicas,
                                          size_t count, const atomic_bool *abandon,
                                          struct error *err);

#endif
