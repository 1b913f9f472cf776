/* scatter.h: queries and checks that run on the shards' owners. README.md has the design. */
#ifndef CLUSTER_SCATTER_SCATTER_H
#define CLUSTER_SCATTER_SCATTER_H
#include "cluster/state.h"
#include "query/scan/query_hooks.h"

extern const struct query_hooks scattered_queries;
void scans_serve(struct cluster *cluster);
void checks_serve(struct cluster *cluster);
MUST_CHECK enum status check_nodes(struct database *db, json_t **report, struct error *err);
#endif
