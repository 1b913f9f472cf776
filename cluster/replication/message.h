/* message.h: what a shard's stream holds.
 *
 *     head, sealed under the nodes' key, sized | part of an entry's changes, sealed whole under the
 *     stream's key
 *
 * Every head has the shard's position before it. So a copy can tell from any one message whether it
 * is level with the stream, whatever was trimmed, lost or replaced.
 */
#ifndef CLUSTER_REPLICATION_MESSAGE_H
#define CLUSTER_REPLICATION_MESSAGE_H
#include "base/buffer.h"
#include "store/peers/peers.h"
#include "store/peers/replica.h"

/* The numbers are part of the format. */
enum message_kind {
    MESSAGE_LEASE,   /* a claim, if its epoch is new, or else a renewal */
    MESSAGE_PART,    /* of an entry that goes on in the next */
    MESSAGE_ENTRY,   /* the last part, or the only one */
    MESSAGE_RELEASE, /* the owner has stopped serving, and `successor` should claim it */
    MESSAGE_SEAL,    /* the shard is split, and nothing may follow */
};

struct message_head {
    enum message_kind kind;
    uint64_t seq, epoch;
    struct node_name node, successor;
    struct log_position before;
    uint32_t key_check; /* of the stream key before it */
    uint32_t part;      /* how many of its entry came before it */
    bool wipes;
};

static inline struct log_position head_after(const struct message_head *head)
{
    return head->kind == MESSAGE_ENTRY ? (struct log_position){head->epoch, head->before.number + 1}
                                       : head->before;
}

/* Two copies at one position have different keys if they made several splits in another order. */
static inline uint32_t stream_key_check(const struct replica_state *state)
{
    return (uint32_t)bytes_hash(KEY_BYTES(&state->stream_key), 0);
}

/* `stream` is its name. `*part` is borrowed from `message`. */
void message_write(struct vault *vault, const char *stream, const struct message_head *head,
                   struct bytes part, struct buffer *out);
MUST_CHECK bool message_read(struct vault *vault, const char *stream, struct bytes message,
                             struct message_head *head, struct bytes *part);
#endif
