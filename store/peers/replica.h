/* replica.h: this node's copy of a shard, as the cluster drives it.
 *
 * Every node has a file for every shard; one that holds no copy is empty. A copy changes only by
 * the entries of the shard's stream, in order. The owner makes them, and the others apply them.
 * Threads: one for each replica, but where a call says otherwise.
 */
#ifndef STORE_PEERS_REPLICA_H
#define STORE_PEERS_REPLICA_H
#include <stdatomic.h>

#include "store/vault.h"
#include "store/view.h"

enum { REPLICAS_MAX = STORE_MAX_SHARDS + 2 }; /* with the catalogue and the audit trail */

/* An epoch is random, and names one node's unbroken ownership. Entries are numbered from the
 * shard's beginning, so two copies at one position hold the same. */
struct log_position {
    uint64_t epoch, number;
};

static inline bool position_equal(struct log_position a, struct log_position b)
{
    return a.epoch == b.epoch && a.number == b.number;
}

/* Stored in the shard, with each entry. Zeroed if there is no copy. */
struct replica_state {
    struct log_position position;
    uint64_t stream_seq;           /* of the last entry's message */
    uint64_t wipe_owed, wipe_done; /* the numbers of the last entries that asked for a rewrite */
    uint8_t stream_key[VAULT_SECRET_BYTES];
};

struct replica_entry {
    uint64_t epoch, stream_seq;
    bool wipes; /* the stream's key moves on, and every copy's file is to be rewritten */
    struct bytes changes;
};

/* The next key is a hash of the last, so every copy can make it and none can go back. */
void replica_state_advance(struct vault *vault, struct replica_state *state,
                           const struct replica_entry *entry);

/* Whether an entry is still on its way to the stream, though the writer has gone on (late.c). */
enum lateness { NOT_LATE, LATE, LATE_AND_HIDDEN };

/* It lasts as long as the store, even once its shard has been split. */
struct replica {
    struct store *store;
    struct shard_name name;
    _Atomic(void *) keeper; /* the cluster's */

    /* The rest is the store's. */
    _Atomic int64_t lease_until_us;
    _Atomic uint64_t epoch;
    _Atomic uint64_t locked_by; /* the distributed transaction that has it locked, or 0 */
    _Atomic int64_t locked_us;
    _Atomic enum lateness lateness;
    struct commit *late_commits; /* under the peers' lock; the last comes first */
    struct replica_state state;  /* this group is under the gate */
    struct buffer epoch_ends;    /* the last position of each earlier epoch */
    struct buffer outgoing;
    bool outgoing_wipes, was_refused;
    struct replica *next;
};

/* Of the shards as they are now, in order of home. Any thread. */
size_t replicas_list(struct store *store, struct replica *replicas[REPLICAS_MAX]);
struct replica *replica_of(struct store *store, uint32_t home);

/* These two wait for the group that the writer is committing. Any thread. */
struct replica_state replica_state(struct replica *replica);
/* Whether `position` is in this copy's history. Once a stream has been trimmed, nothing else can
 * tell a copy that is only behind, and may be replaced, from one that has diverged. */
bool replica_has_passed(struct replica *replica, struct log_position position);

/* Makes ready for a lease in a new epoch. */
MUST_CHECK enum status replica_lead(struct replica *replica, uint64_t epoch, struct error *err);

/* Makes this node the owner until then, or with 0 no longer. It never waits. Any thread. */
void replica_set_lease(struct replica *replica, int64_t until_us);

/* For one that is no owner, or is late. Durable on ST_OK. */
MUST_CHECK enum status replica_apply(struct replica *replica, const struct replica_entry *entries,
                                     size_t count, struct error *err);

/* Replaces the copy with what `source` shows, or with nothing if that is NULL. */
MUST_CHECK enum status replica_replace(struct replica *replica, struct view *source,
                                       const atomic_bool *abandon, struct error *err);

/* The copy as it is, though that may not be what the cluster has. Close it with view_close. */
struct view *replica_view(struct replica *replica);

/* For the owner: makes an entry that wipes. Any thread. */
MUST_CHECK enum status replica_order_wipe(struct replica *replica, struct error *err);

/* Rewrites the file, if an entry has asked for that. */
MUST_CHECK enum status replica_do_wipe(struct replica *replica, const atomic_bool *abandon,
                                       struct error *err);

/* For one that is no owner, and takes no more entries. Both halves go on from its position. */
MUST_CHECK enum status replica_split(struct replica *replica, uint32_t cut, const uint32_t ids[2],
                                     struct error *err);
#endif
