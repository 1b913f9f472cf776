/* placer.h: the leader's keeping of the placement, by the rules of arrange.h. It runs on every
 * node, and acts on the one that leads. Threads: any. */
#ifndef CLUSTER_PLACER_H
#define CLUSTER_PLACER_H
#include "cluster/arrange.h"
#include "cluster/state.h"

struct placer *placer_new(struct cluster *cluster);
MUST_CHECK enum status placer_start(struct placer *placer, struct error *err);
void placer_hurry(struct placer *placer); /* a node has said something; it never waits */
void placer_stop(struct placer *placer);
void placer_free(struct placer *placer);

/* The placement and the nodes as this node last heard, with a copy of the former to change. */
struct draft {
    struct placement before, after;
    struct situation situation; /* without weights or capacities */
    struct member *members;
};

/* It never waits. */
struct draft *draft_new(struct cluster *cluster);
void draft_free(struct draft *draft);
bool draft_is_changed(const struct draft *draft);

/* From any node. ST_STALE, writing nothing, if the placement is no longer `before`. */
MUST_CHECK enum status draft_save(struct cluster *cluster, const struct draft *draft,
                                  struct error *err);
#endif
