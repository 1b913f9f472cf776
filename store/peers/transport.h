/* transport.h: what a store needs from a cluster, and what the cluster feeds back into it. */
#ifndef STORE_PEERS_TRANSPORT_H
#define STORE_PEERS_TRANSPORT_H
#include "store/manifest.h"
#include "store/peers/peers.h"
#include "store/peers/replica.h"

/* One group's changes to one shard. */
struct append {
    struct replica *replica;
    struct bytes changes;
    bool wipes;

    struct sending *late; /* the cluster's; if not NULL, what follows is not yet known */
    bool accepted; /* if not, the stream may have it all the same, and this node is no owner */
    struct replica_state state; /* after it */
};

struct transport {
    void *context;

    /* Each `send` is followed by one `receive`, or by `forget`. `receive` is ST_ELSEWHERE if the
     * message certainly did not arrive. */
    struct flight *(*send)(void *context, const struct node_name *node, struct bytes message);
    enum status (*receive)(struct flight *flight, struct buffer *reply, struct error *err);
    void (*forget)(struct flight *flight);

    bool (*find_owner)(void *context, uint32_t home, struct node_name *owner);
    /* Those that are up; or only those of them that own a shard. */
    size_t (*list_others)(void *context, bool only_owners, struct node_name nodes[NODES_MAX]);
    bool (*is_stopping)(void *context);

    /* For the writer: adds each to its shard's stream, behind the fence. Unless it must wait, it
     * soon leaves a slow one late. That needs `await_late` and then `end_late`, on any thread, and
     * its stream takes nothing else meanwhile. One that was not stored ends the ownership. */
    void (*append)(struct append *appends, size_t count, bool must_wait);
    void (*await_late)(struct append *append);
    void (*end_late)(struct append *append, bool is_stored);

    /* For the leader: returns once no node can be ready without the catalogue's entry `number`. */
    enum status (*spread_catalogue)(void *context, uint64_t number, struct error *err);
};

/* Makes a store a node of a cluster. It is borrowed until the store is closed. */
struct membership {
    struct transport transport;
    struct node_name node;
    uint8_t cluster[CLUSTER_ID_BYTES];
    bool founds;           /* the cluster starts with what this folder holds */
    struct manifest shape; /* the offset and shards with which the cluster started */
};

/* Answers what another node sent. */
void peers_answer(struct store *store, struct bytes message, struct buffer *reply);

/* The catalogue's entries that this node has applied, and whose watchers have run. */
uint64_t peers_catalogue_number(const struct store *store);
MUST_CHECK enum status peers_await_catalogue(struct store *store, uint64_t number,
                                             struct error *err);
void peers_set_ready(struct store *store, int64_t until_us);

/* Whether the disk has lately been too full for a write; and whether it has stopped answering,
 * which must be asked several times a second. */
bool peers_is_full(const struct store *store);
bool peers_is_stuck(struct store *store);

/* Call it every second or so: frees what other nodes have abandoned here. */
void peers_tidy(struct store *store);
#endif
