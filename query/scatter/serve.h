/* serve.h: a node's answers to other nodes' queries, from its own shards. */
#ifndef QUERY_SCATTER_SERVE_H
#define QUERY_SCATTER_SERVE_H
#include "index/database.h"

struct fold;

struct query_server {
    struct database *db;
    const struct fold *const *folds; /* all that may be asked for, and then NULL */
};

/* Before the cluster is started. `server` is borrowed until it has stopped. */
void queries_serve(struct query_server *server);
#endif
