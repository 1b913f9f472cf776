/* remote_view.h: views of shards that other nodes own. The owner keeps the real view under a
 * handle, and an iterator here fetches its entries in runs. cluster/calls/served_views.c opens and
 * serves them.
 *
 *     CALL_READ_VIEW  home | most bytes, or 0 for the one entry before | key
 *                     -> entries as changes | 1 if there are no more
 */
#ifndef STORE_PEERS_REMOTE_VIEW_H
#define STORE_PEERS_REMOTE_VIEW_H
#include <stdatomic.h>

#include "store/peers/peers.h"

/* The node that keeps some views. Their handle is released with the last of them. */
struct view_host {
    struct store *store;
    struct node_name node;
    uint64_t handle;
    atomic_uint references;
};
void view_host_release(struct view_host *host);

/* What a view has in place of a file and memtables. */
struct remote_view {
    struct view_host *host;
    struct shard_facts facts;
};
void remote_view_free(struct remote_view *remote);

/* Where a snapshot's views are. */
struct gathered {
    struct snapshot own; /* its views are closed with the whole's */
    struct view_host *hosts[NODES_MAX];
    size_t host_count;
};
void gathered_free(struct gathered *gathered);

/* This node's own view if it can be, or else the owner's. Never fails, though the view may have. */
struct view *view_reach(struct store *store, uint32_t home);

/* An iterator's run of entries. Each call sets the iterator, and returns its `valid`. */
struct remote_run *remote_run_new(void);
void remote_run_free(struct remote_run *run);
bool remote_run_seek(struct remote_run *run, struct iter *iter, struct bytes key);
bool remote_run_seek_before(struct remote_run *run, struct iter *iter, struct bytes key);
bool remote_run_next(struct remote_run *run, struct iter *iter);
#endif
