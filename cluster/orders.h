/* orders.h: changes to the placement that the operator or the balancer asks for, on any node.
 *
 * Each waits for a moment at which it can be given, and then until it has been carried out. It
 * gives up waiting once `*stopping` is set, or after some minutes, but an order that has been given
 * stands. Threads: any that may wait.
 */
#ifndef CLUSTER_ORDERS_H
#define CLUSTER_ORDERS_H
#include <stdatomic.h>

#include "cluster/cluster.h"

/* `cut` is the first home of the upper half. */
MUST_CHECK enum status order_split(struct cluster *cluster, uint32_t id, uint32_t cut,
                                   const atomic_bool *stopping, struct error *err);

MUST_CHECK enum status order_move(struct cluster *cluster, uint32_t id,
                                  const struct node_name *node, const atomic_bool *stopping,
                                  struct error *err);

/* Starts to empty a node, or lets it be given shards again. It does not wait. */
MUST_CHECK enum status order_drain(struct cluster *cluster, const struct node_name *node,
                                   bool drains, const atomic_bool *stopping, struct error *err);
MUST_CHECK enum status order_await_drained(struct cluster *cluster, const struct node_name *node,
                                           const atomic_bool *stopping, struct error *err);
#endif
