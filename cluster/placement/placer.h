/* placer.h: the leader's keeping of the placement, by the rules of arrange.h. It runs on every
 * node, and acts on the one that leads. Threads: any. */
#ifndef CLUSTER_PLACEMENT_PLACER_H
#define CLUSTER_PLACEMENT_PLACER_H
#include "cluster/placement/arrange.h"
#include "cluster/state.h"

void placer_tick(void *cluster);

/* The placement and the nodes as this node last heard, with a copy of the former to change. */
struct placement_draft {
    struct placement before, after;
    struct situation situation; /* without weights or capacities */
    struct node_report *members;
};

/* It never waits. */
struct placement_draft *draft_new(struct cluster *cluster);
void draft_free(struct placement_draft *draft);
bool draft_is_changed(const struct placement_draft *draft);

/* From any node. ST_STALE, writing nothing, if the placement is no longer `before`. */
MUST_CHECK enum status draft_save(struct cluster *cluster, const struct placement_draft *draft,
                                  struct error *err);
#endif
