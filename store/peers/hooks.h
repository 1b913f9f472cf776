/* hooks.h: what a cluster gives a store, so that the layers below cluster/ need none of its
 * headers; and what the store gives back. */
#ifndef STORE_PEERS_HOOKS_H
#define STORE_PEERS_HOOKS_H
#include "store/commit.h"
#include "store/manifest.h"
#include "store/peers/peers.h"
#include "store/peers/replica.h"

/* One group's changes to one shard. */
struct append {
    struct replica *replica;
    struct bytes changes;
    bool wipes;

    struct stream_write *late; /* the cluster's; if not NULL, what follows is not yet known */
    bool accepted; /* if not, the stream may have it all the same, and this node is no owner */
    struct replica_state state; /* after it */
};

struct cluster_hooks {
    /* As peers.h has them. `list_others` gives the nodes that are up. */
    void (*call)(struct store *store, struct peer_call *calls, size_t count);
    void (*release)(struct store *store, const struct node_name *node, uint64_t handle);
    bool (*find_owner)(struct store *store, uint32_t home, struct node_name *owner);
    size_t (*list_others)(struct store *store, struct node_name nodes[NODES_MAX]);
    enum status (*await_ready)(struct store *store, struct error *err);

    /* For reads of other nodes' shards (remote_view.h). A view that cannot be had is a failed one.
     */
    struct view *(*open_view)(struct store *store, uint32_t home);
    enum status (*open_snapshot)(struct store *store, struct snapshot *snapshot, struct error *err);

    /* For the writer: adds each to its shard's stream, behind the fence. Unless it must wait, it
     * soon leaves a slow one late. That needs `await_late` and then `end_late`, on any thread, and
     * its stream takes nothing else meanwhile. One that was not stored ends the ownership. */
    void (*append)(struct append *appends, size_t count, bool must_wait);
    void (*await_late)(struct append *append);
    void (*end_late)(struct append *append, bool is_stored);

    /* Takes a transaction that the writer cannot commit by itself, and calls its `done` on another
     * thread.
     */
    void (*coordinate)(struct store *store, struct commit *commit);
    /* Before the writer stops: waits for those transactions, and closes the views that others left
     * open. */
    void (*close)(struct store *store);

    const struct query_hooks *queries; /* query/scan/query_hooks.h */
    const struct write_hooks *writes;  /* ingest/write/owners.h */
};

/* Makes a store a node of a cluster. It is borrowed until the store is closed. */
struct membership {
    const struct cluster_hooks *hooks;
    struct cluster *cluster_state;
    struct node_name node;
    uint8_t cluster[CLUSTER_ID_BYTES];
    bool founds;           /* the cluster starts with what this folder holds */
    struct manifest shape; /* the offset and shards with which the cluster started */
};

/* Both are NULL on one machine. */
const struct cluster_hooks *peers_hooks(const struct store *store);
struct cluster *peers_cluster(const struct store *store);

/* The catalogue's entries that this node has applied, and whose watchers have run. */
uint64_t peers_catalogue_number(const struct store *store);
void peers_set_ready(struct store *store, int64_t until_us);
/* Whether the disk has lately been too full for a write; and whether it has stopped answering,
 * which must be asked several times a second. */
bool peers_is_full(const struct store *store);
bool peers_is_stuck(struct store *store);
#endif
