/* copy.h: this node's copy of one shard, and the thread that keeps it.
 *
 *   C1  A node serves a shard only while it has a lease, and gets one only by adding a message
 *       behind the stream's fence.
 *   C2  It claims only a stream whose last position it has reached, and only once the last owner
 *       has released it, or has been silent for longer than a lease, or was this node.
 *   C3  A copy that holds what the owner has not is set aside before it is replaced or dropped.
 *   C4  A copy is ahead of its stream only if NATS has lost data. It then claims only once every
 *       node is up, so that the stream goes on from the furthest copy.
 */
#ifndef CLUSTER_REPLICATION_COPY_H
#define CLUSTER_REPLICATION_COPY_H
#include "base/arena.h"
#include "cluster/nats/stream.h"
#include "cluster/replication/message.h"
#include "cluster/state.h"

/* While it is the owner. */
struct ownership {
    uint64_t epoch; /* 0 if it is not */
    uint64_t seq;   /* of the stream's last message */
    int64_t until_us;
    struct replica_state state;
    struct vault *vault; /* of the state's stream key */
    size_t untrimmed_bytes;
};

/* While it is not. Zeroed until it is started. */
struct follower {
    struct replica_state state; /* with the entries that are pending */
    struct vault *vault;
    uint64_t seen_seq;
    struct message_head last; /* the message at `seen_seq`; zeroed if the stream is empty */
    bool knows_last;
    int64_t heard_us;   /* when that last changed */
    int64_t asked_us;   /* when the stream's leader was last asked for it */
    int64_t contact_us; /* since when the leader has answered; 0 if it does not */

    struct buffer parts; /* of the entry that is coming */
    uint32_t part_count;
    struct replica_entry *entries; /* heard, and not yet applied */
    size_t entry_count, entry_capacity, entry_bytes;
    struct arena arena;
    struct stream_message heard, fetched;
};

struct shard_copy {
    struct cluster *cluster;
    struct replica *replica;
    struct stream *stream;
    char title[32]; /* for the log */
    struct shard_copy *next;

    pthread_t thread; /* these two are the supervisor's */
    bool has_thread;
    atomic_bool has_retired;

    _Atomic enum copy_role role; /* this group is what the others are told */
    _Atomic uint64_t number, needed_seq;

    pthread_mutex_t mutex; /* these three are copy_lock's */
    pthread_cond_t unlocked;
    bool is_locked;
    struct ownership ownership;

    struct log_position set_aside_at; /* under the cluster's set_aside_lock */

    struct follower follower; /* the rest is the thread's */
    int64_t trimmed_us, complained_us;
};

static inline bool copy_is_catalogue(const struct shard_copy *copy)
{
    return copy->replica->name.first_home == HOME_CATALOGUE;
}

/* copy.c. Starts a thread for each shard that this node should hold, or does. */
void copies_supervise(struct cluster *cluster);
void copies_stop(struct cluster *cluster); /* each first passes on what it owns */
void copies_free(struct cluster *cluster);
void copy_set_role(struct shard_copy *copy, enum copy_role role);

/* The lock is over the ownership, and is held while a message is offered. Unlike a mutex, it may be
 * passed to another thread. */
bool copy_lock_by(struct shard_copy *copy, int64_t until_us);
void copy_lock(struct shard_copy *copy);
void copy_unlock(struct shard_copy *copy);

struct stream *stream_of_shard(struct cluster *cluster, struct shard_name shard);

/* follower.c */
void follower_restart(struct shard_copy *copy);
void follower_stop(struct shard_copy *copy);

/* Takes and applies what the stream has, waiting a moment for some. */
MUST_CHECK enum status follower_step(struct shard_copy *copy, struct error *err);
bool follower_is_level(const struct follower *follower);

/* For a copy that is behind a silent stream: has the next step read it all again, since what it
 * lacks may be there after all. */
void follower_retrace(struct follower *follower);

/* claim.c: claims the shard if it is this node's turn (C2). An error says whom it waits for. */
MUST_CHECK enum status claim_if_due(struct shard_copy *copy,
                                    const struct shard_assignment *assigned, struct error *err);

/* ownership.c */
MUST_CHECK enum status ownership_begin(struct shard_copy *copy, bool serves, struct error *err);
void ownership_renew_all(void *cluster);

/* As store/peers/hooks.h has them. */
void ownership_append(struct append *appends, size_t count, bool must_wait);
void ownership_await_late(struct append *append);
void ownership_end_late(struct append *append, bool is_stored);

/* With a release or a seal. It does not seal a shard that a transaction has locked. */
void ownership_end(struct shard_copy *copy, enum message_kind kind,
                   const struct node_name *successor);

/* repair.c */
void repairs_serve(struct cluster *cluster);

/* Replaces the copy with the owner's or, unless it is `wanted`, with nothing (C3). */
MUST_CHECK enum status copy_repair(struct shard_copy *copy, bool wanted, struct error *err);
#endif
