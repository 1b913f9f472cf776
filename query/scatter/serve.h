/* serve.h: a node's answers to other nodes' queries, from its own shards. */
#ifndef QUERY_SCATTER_SERVE_H
#define QUERY_SCATTER_SERVE_H
#include "index/database.h"

/* Before the cluster is started. */
void queries_serve(struct database *db);
#endif
