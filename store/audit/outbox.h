/* outbox.h: the audit trail in a cluster, which is still one chain, in one replicated shard.
 *
 * A node's writer stores each group's entries in the node's own outbox, in place of a link. Twice a
 * second the trail's owner collects from every node, and makes one link of it all, in order of
 * time. With the link it stores each node's last key, and that node drops up to there at the next
 * round.
 *
 * A write may reach its stream and never its owner's disk. So its entries go with it, and stay in
 * the shard until the next write's replace them. Each new owner *rescues* those into its own
 * outbox, and the trail's owner takes whichever of the two comes first.
 *
 *     origin: count 6 | the process's random 8
 *     TABLE_OUTBOX | origin | a rescued one's first origin?    entries, as a link has them
 *     in a shard, KEY_AUDITED                    origin | entries
 *     in the trail, KEY_COLLECTED | node         the last key collected
 *                   KEY_PROCESS | random 8       the last count collected, 6
 *                   KEY_RESCUED | origin         nothing: it was taken from a rescuer
 *
 *     CALL_TAKE_OUTBOX   the last key collected -> keys and entries, each sized
 *     CALL_COLLECT_AUDIT
 */
#ifndef STORE_AUDIT_OUTBOX_H
#define STORE_AUDIT_OUTBOX_H
#include "store/peers/replica.h"

enum { OUTBOX_ROOM_BYTES = 40 }; /* for a change that stores some entries, beside those */

struct outbox *outbox_new(void);
void outbox_free(struct outbox *outbox);

/* `store_waiting` has the writer store the entries that are held in memory. */
MUST_CHECK enum status outbox_start(struct outbox *outbox, struct store *store,
                                    void (*store_waiting)(struct store *store), struct error *err);

/* The writer's: the next key, which sorts after all that are there. */
struct bytes outbox_key(struct outbox *outbox, struct key *key);

/* The writer's: moves the replica's audit entries to its outgoing changes, and appends to `own` the
 * change that puts them in the outbox. */
void outbox_add_audited(struct outbox *outbox, struct replica *replica, struct buffer *own);

/* For a node that is about to own a shard. `audited` is the shard's KEY_AUDITED, or nothing. */
MUST_CHECK enum status outbox_rescue(struct outbox *outbox, struct bytes audited,
                                     struct error *err);

/* For the trail's owner: one round, and the chapters and the anchor that are then due. */
MUST_CHECK enum status outbox_collect(struct outbox *outbox, struct error *err);
#endif
