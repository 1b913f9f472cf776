/* peers.h: the one call, which runs a procedure on the node that has a shard. README.md, beside
 * this file, has the design.
 *
 * Views and transactions work on any node without these calls, wherever their shard is. Calls are
 * for doing the work beside the data instead. On one machine every call comes back to this process.
 *
 * Before a handler runs, its node has every catalogue change that the caller had; and before the
 * call returns, the caller has every one that the handler's node had. Messages are sealed.
 * Threads: any that may wait. A call is used by one at a time.
 */
#ifndef STORE_PEERS_PEERS_H
#define STORE_PEERS_PEERS_H
#include "base/buffer.h"
#include "base/decoder.h"
#include "store/view.h"

enum { NODES_MAX = 128, NODE_NAME_SIZE = 64 };

/* The first byte of all that nodes say to each other. Raise it when any of that changes, so that
 * nodes of two versions refuse each other. Version 1.0.0 has 1. */
enum { PEERS_PROTOCOL = 2 };

/* How long a shard without an owner is waited for, before it is ST_UNAVAILABLE. */
enum { PEERS_PATIENCE_US = 6000000 };

/* The catalogue's kinds that start so are about the nodes, and are left out of a backup. */
#define PLACEMENT_KIND "placement"

struct node_name {
    char text[NODE_NAME_SIZE];
};

static inline bool node_name_equal(const struct node_name *a, const struct node_name *b)
{
    return !strcmp(a->text, b->text);
}

/* Cut to fit. */
struct node_name node_name_of(struct bytes text);

/* The numbers are part of what nodes say to each other. */
enum procedure {
    /* store/ */
    CALL_TAKE_OUTBOX,
    CALL_COLLECT_AUDIT,
    CALL_READ_FILE,
    /* jobs/ */
    CALL_JOB_PROGRESS,
    /* index/ */
    CALL_INDEX_CHUNK,
    CALL_INDEX_REPORT,
    CALL_FORGET_SAMPLE,
    /* ingest/ */
    CALL_SWEEP,
    CALL_RELEASE_IMPORTS,
    CALL_FIND_TRACES,

    /* balance/ */
    CALL_SURVEY,
    /* cluster/ */
    CALL_RELEASE_HANDLE,
    CALL_OPEN_VIEWS,
    CALL_READ_VIEW,
    CALL_PROPOSE,
    CALL_RESOLVE,
    CALL_INQUIRE,
    CALL_DECIDE,
    CALL_PULL,
    CALL_FOLD,
    CALL_LOOKALIKES,
    CALL_CHECK,
    CALL_CHECK_COPIES,

    CALL_READ_LEASE,
    CALL_CATCH_UP,
    CALL_TRACE,
    CALL_WIPE,
    CALL_AWAIT_WIPE,
    /* api/ */
    CALL_RELAY,
    CALL_RELAY_READ,
    CALL_RELAY_PULL,
    CALL_KEEP_CODE,
    CALL_REDEEM_CODE,

    PROCEDURE_COUNT,
};

/* What a handler is given. All of it is borrowed until the handler returns. */
struct peer_request {
    struct store *store;
    const struct node_name *from;
    uint32_t home; /* that it was sent to, or HOME_END */
    struct bytes body;
    union {                              /* NULL unless the call has one */
        const struct snapshot *snapshot; /* see snapshot_calls */
        void *object;                    /* of its handle; no other handler has it meanwhile */
    };
};

/* Runs on a thread of its own, and may wait and make calls. Its error is the caller's. One that
 * returns ST_ELSEWHERE, having done nothing, is called again by a caller that named a home. */
typedef enum status (*peer_handler)(void *context, const struct peer_request *request,
                                    struct buffer *reply, struct error *err);

/* Before the cluster is started. `context` must last until it is stopped. */
void peers_serve(struct store *store, enum procedure procedure, peer_handler handler,
                 void *context);

/* Set the first group, and zero the rest. */
struct peer_call {
    enum procedure procedure;
    struct node_name node; /* if empty, it goes to whichever owns `home` */
    uint32_t home;
    uint64_t handle;   /* of an object that the node has kept for its callers, or 0 */
    struct bytes body; /* borrowed until the call has finished; keep it to some megabytes */
    /* The handler goes on with this thread's audit note, and what it gathers is entered there. */
    bool with_note;
    bool is_bare; /* neither side waits for the catalogue, so it works before a node is ready */

    struct buffer reply; /* the caller frees it, whatever the result */
    struct error result;

    const struct snapshot *own_snapshot;
    struct flight *flight;
};

/* Makes the calls side by side, waits for all, and returns the first failure. A call has no time
 * limit, but is ST_UNAVAILABLE once its node has been silent for some seconds; it may then have
 * been carried out or not. */
MUST_CHECK enum status peers_call(struct store *store, struct peer_call *calls, size_t count,
                                  struct error *err);

/* Has a node release a handle's object. It waits for no other node; but on this one, it waits for
 * a handler that has the object. */
void peers_release(struct store *store, const struct node_name *node, uint64_t handle);

/* Between these two, whatever would have this thread wait for another node fails at once, with
 * nothing sent. The second returns whether anything did. */
void peers_forbid_waiting(void);
bool peers_allow_waiting(void);

/* Sets `err` to ST_DAMAGED, for a body or a reply that cannot be read. */
enum status peers_malformed(struct error *err);
/* A status with its message and hint, as every reply has them. */
void peers_write_status(enum status st, const struct error *err, struct buffer *out);
enum status peers_read_status(struct decoder *in, struct error *err);

/* One call, copied for each of some nodes. */
struct peer_calls {
    struct peer_call *each;
    size_t count;
};

void peer_calls_free(struct peer_calls *calls); /* with their replies; leaves it empty */

/* For each node that is up. This one's is the last. */
struct peer_calls peers_calls_to_all(struct store *store, const struct peer_call *call);

/* For each node that holds patients' shards of the snapshot. Each handler is given
 * its node's part, as a snapshot whose views need not cover every home. */
struct peer_calls snapshot_calls(struct store *store, const struct snapshot *snapshot,
                                 const struct peer_call *call);

/* Addresses `call` as that does, but only to the node that has one of a snapshot's views. */
void view_address_call(const struct view *remote, struct peer_call *call);

bool store_is_clustered(const struct store *store);
const struct node_name *peers_own_name(const struct store *store); /* "local" on one machine */

/* Whether this node owns that home's shard, at this moment. It never waits. */
bool peers_owns(struct store *store, uint32_t home);

/* The leader is the catalogue's owner. It does the work that one node must do for all. */
static inline bool peers_is_leader(struct store *store)
{
    return peers_owns(store, HOME_CATALOGUE);
}

/* Who owns a home, as last heard; false if no node that is up does. It never waits. */
bool peers_find_owner(struct store *store, uint32_t home, struct node_name *owner);

/* Whether this node has every catalogue change that has been acknowledged. Until it has, nothing
 * may be answered from its tokens, hospitals or indexes. The first never waits. */
bool peers_is_ready(const struct store *store);
MUST_CHECK enum status peers_await_ready(struct store *store, struct error *err);
#endif
