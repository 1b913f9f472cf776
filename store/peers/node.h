/* node.h: a store as a node, for the store's own files and those of cluster/. */
#ifndef STORE_PEERS_NODE_H
#define STORE_PEERS_NODE_H
#include "store/engine/txn.h"
#include "store/peers/hooks.h"

struct peers {
    const struct cluster_hooks *hooks; /* these two are NULL on one machine */
    struct cluster *cluster;
    struct node_name name;
    struct {
        peer_handler run;
        void *context;
    } handlers[PROCEDURE_COUNT];

    _Atomic int64_t ready_until_us;
    _Atomic uint64_t catalogue_number;
    _Atomic int64_t gate_passed_us; /* when the gate was last seen to be free */
    _Atomic int64_t merged_us;      /* and checkpoint_lock, or its holder to commit to a file */
    _Atomic int64_t full_until_us;  /* the disk is taken to be full until then */

    uint64_t watched_number; /* this group is under the gate: when a watched kind last changed */
    uint64_t *changed_seq;   /* for each home, the journal frame of its last change */
    size_t outgoing_bytes;

    pthread_mutex_t lock; /* over the rest */
    pthread_cond_t catalogue_changed;
    struct replica *replicas;
    struct pool *finishers; /* of late entries */
};

/* peers.c. `membership` is NULL on one machine. */
struct peers *peers_new(const struct membership *membership);
void peers_free(struct peers *peers);
void peers_note_catalogue(struct store *store, uint64_t number);
/* Before the writer stops: waits for the transactions that it has passed to other threads. */
void peers_stop(struct store *store);
/* These run a handler on this thread: for another node, and for this one. */
MUST_CHECK enum status peers_handle(enum procedure procedure, const struct peer_request *request,
                                    struct buffer *reply, struct error *err);
MUST_CHECK enum status peers_call_here(struct store *store, struct peer_call *call, void *object);
/* False, and noted, after peers_forbid_waiting. */
bool peers_ask_to_wait(void);

/* replica.c. A replica's own keys are TABLE_REPLICA | first home 4 | one of these. */
enum replica_key {
    KEY_STATE = 's',
    KEY_EPOCH_ENDS = 'l',
    KEY_INTENT = 'i',
    KEY_OUTCOME = 'o', /* in the catalogue (cluster/calls/transaction.h) */
    KEY_FENCE = 'f',
    KEY_AUDITED = 'a', /* it and the rest are explained in records/audit/spool.h */
    KEY_COLLECTED = 'c',
    KEY_PROCESS = 'p',
    KEY_RESCUED = 'u',
};

struct bytes key_of_replica(struct key *key, uint32_t home, enum replica_key kind);

struct replica *replica_new(struct store *store, struct shard_name name);

/* Reads the state of each replica that has none yet. */
MUST_CHECK enum status replicas_load(struct store *store, struct error *err);

/* Makes what the store holds the first copy of every shard. */
MUST_CHECK enum status replicas_found(struct store *store, struct error *err);

/* For the writer: makes `state` the replica's, and appends the changes that store it. */
void replica_save(struct replica *replica, const struct replica_state *state,
                  struct buffer *changes);
size_t replica_save_room(const struct replica *replica);

bool replica_is_owned(const struct replica *replica);
/* ST_ELSEWHERE unless the lease outlasted the view's opening, and its shard was not locked. */
MUST_CHECK enum status view_check_owned(struct view *view, struct error *err);
/* The same, and gives no view then. */
MUST_CHECK enum status view_open_owned(struct store *store, uint32_t home, struct view **view,
                                       struct error *err);

/* replicate.c: the writer's one more step. */

/* Whether the transaction may use that home, which then becomes its site. */
bool replicate_admits(struct txn *txn, uint32_t home);

/* After a transaction has decided. False if it needs a distributed transaction instead. */
bool replicate_can_commit(struct txn *txn);

/* The journal space that the held changes will need, with this transaction's. */
size_t replicate_room(const struct txn *txn, void *note);

/* Keeps a transaction's changes and its note back from the journal. False if they are this node's
 * alone. */
bool replicate_hold(struct txn *txn, void *note);

/* Offers the held changes to their streams. Appends to `accepted` what the journal is to take, and
 * to `states` what the memtables need as well. A shard that was refused, or is late, is as it was.
 */
void replicate_send(struct store *store, struct buffer *accepted, struct buffer *states);

/* late.c. Has another thread finish a late append, and takes its replica's `outgoing`. False if
 * there is no thread for it. */
bool late_start(const struct append *append);

/* For a group that changes the catalogue. */
void late_hide_all(struct store *store);

/* Whether the transaction's shard has a late entry, so that it must decide again after that. */
bool late_holds_up(const struct txn *txn);

/* For the writer, before its next group. True if the transaction's own entry is late, or it was
 * held up by one: the writer must then leave it alone. */
bool late_takes_commit(struct store *store, struct commit *commit);

/* Fails a transaction whose entry was not confirmed. */
void replicate_refuse(struct commit *commit);

#endif
