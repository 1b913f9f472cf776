/* stream.h: a JetStream stream, used as a log with a fence.
 *
 * It has no consumer, since one lives on a single server and is slow to be missed. The stream
 * republishes what it stores, and a reader fetches by sequence whatever it did not hear.
 * Threads: any, but one at a time may follow.
 */
#ifndef CLUSTER_NATS_STREAM_H
#define CLUSTER_NATS_STREAM_H
#include "cluster/nats/bus.h"

struct stream_message {
    uint64_t seq;
    struct buffer body; /* each call replaces it; the caller frees it */
};

/* Asks nothing of NATS. */
struct stream *stream_new(struct bus *bus, const char *name);
void stream_free(struct stream *stream);

const char *stream_name(const struct stream *stream);
size_t stream_part_bytes(struct stream *stream); /* the longest body, less room for a head */

/* The last message, from the stream's leader; sequence 0 if it has none. It makes the stream if
 * there is none: on three servers, or on one if NATS is not a cluster. */
MUST_CHECK enum status stream_last(struct stream *stream, struct stream_message *message,
                                   struct error *err);

/* The first message that is still kept from `seq` on. It may come from a replica that is behind. */
MUST_CHECK enum status stream_read(struct stream *stream, uint64_t seq,
                                   struct stream_message *message, struct error *err);

/* Takes the next message that was republished; false if none comes in time. Some may be missed. */
bool stream_follow(struct stream *stream, int64_t timeout_ms, struct stream_message *message);
void stream_unfollow(struct stream *stream);

/* Adds `body` if the stream's last message is `last_seq`. Each offer is followed by a confirm,
 * which is ST_CONFLICT if the fence refused it. After any other error the stream may have it. */
struct flight *stream_offer(struct stream *stream, uint64_t last_seq, struct bytes body);
MUST_CHECK enum status stream_confirm(struct flight *flight, uint64_t last_seq, struct error *err);

/* Waits, no later than `until_us`, until stream_confirm would not wait. False if it still would. */
bool stream_can_confirm(struct flight *flight, int64_t until_us);

/* Removes the messages before `seq`. Their bytes may stay in the servers' files. */
MUST_CHECK enum status stream_trim(struct stream *stream, uint64_t seq, struct error *err);

/* One that is gone already is no error. */
MUST_CHECK enum status stream_delete(struct stream *stream, struct error *err);
#endif
