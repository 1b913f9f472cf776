/* rpc.h: peers_call between nodes. Every call has the one envelope, and the one rule for retries.
 *
 *     call   protocol 1 | procedure 1 | flags 1 | catalogue number | home | handle |
 *            sender, sized | audit note? | body
 *     reply  the note was entered 1 | catalogue number | status, message and hint | body
 *
 * Threads: any that may wait.
 */
#ifndef CLUSTER_CALLS_RPC_H
#define CLUSTER_CALLS_RPC_H
#include "cluster/state.h"

/* rpc.c. The first three are hooks (store/peers/hooks.h). */
void rpc_call(struct store *store, struct peer_call *calls, size_t count);
void rpc_release(struct store *store, const struct node_name *node, uint64_t handle);
MUST_CHECK enum status rpc_await_ready(struct store *store, struct error *err);
MUST_CHECK enum status rpc_await_catalogue(struct store *store, uint64_t number, struct error *err);
/* Answers what another node sent. `context` is the cluster. */
void rpc_answer(void *context, struct bytes message, struct buffer *reply);

/* Waits a little longer each time. False once the time is up, or the node is stopping. */
struct backoff {
    int64_t until_us, step_us;
};
struct backoff backoff_start(int64_t patience_us);
bool backoff_wait(struct store *store, struct backoff *backoff);

/* handles.c: the objects of cluster_keep. Handle 0 has none, and can always be held. */
MUST_CHECK enum status handles_hold(struct cluster *cluster, uint64_t id, void **object,
                                    struct error *err);
void handles_return(struct cluster *cluster, uint64_t id);
void handles_release(struct cluster *cluster, uint64_t id);
/* Releases those that are not held, and will have been idle for too long by then. */
void handles_expire(struct cluster *cluster, int64_t by_us);

/* served_views.c. A view to copy a replica from may be of a locked shard, or an unready node's. */
void views_serve(struct cluster *cluster);
struct view *remote_view_open(struct store *store, uint32_t home);
struct view *remote_view_open_to_copy(struct store *store, uint32_t home);
MUST_CHECK enum status remote_snapshot_open(struct store *store, struct snapshot *snapshot,
                                            struct error *err);

/* forwarded_writes.c */
extern const struct write_hooks forwarded_writes;
void writes_serve(struct cluster *cluster);
#endif
