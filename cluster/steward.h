/* steward.h: the leader's keeping of the placement. It runs on every node, and acts on the one that
 * leads. Threads: any. */
#ifndef CLUSTER_STEWARD_H
#define CLUSTER_STEWARD_H
#include "cluster/state.h"

struct steward *steward_new(struct cluster *cluster);
MUST_CHECK enum status steward_start(struct steward *steward, struct error *err);
void steward_hurry(struct steward *steward); /* a node has said something; it never waits */
void steward_stop(struct steward *steward);
void steward_free(struct steward *steward);
#endif
