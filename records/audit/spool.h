/* spool.h: the audit trail in a cluster, which is still one chain, in one replicated shard.
 *
 * A node's writer stores each group's entries in the node's own spool, in place of a link. Twice a
 * second the trail's owner collects from every node, and makes one link of it all, in order of
 * time. With the link it stores each node's last key, and that node drops up to there at the next
 * round.
 *
 * A write may reach its stream and never its owner's disk. So its entries go with it, and stay in
 * the shard until the next write's replace them. Each new owner recovers those into its own
 * spool, and the trail's owner takes whichever of the two comes first.
 *
 *     origin: count 6 | the process's random 8
 *     TABLE_SPOOL | origin | a recovered one's first origin?  entries, as a link has them
 *     in a shard, KEY_AUDITED                    origin | entries
 *     in the trail, KEY_COLLECTED | node         the last key collected
 *                   KEY_PROCESS | random 8       the last count collected, 6
 *                   KEY_RESCUED | origin         nothing: it was taken from a node that recovered
 * it
 *
 *     CALL_TAKE_OUTBOX   the last key collected -> keys and entries, each sized
 *     CALL_COLLECT_AUDIT
 */
#ifndef RECORDS_AUDIT_SPOOL_H
#define RECORDS_AUDIT_SPOOL_H
#include "records/audit/link.h"
#include "store/peers/replica.h"

struct spool;

enum { SPOOL_ROOM_BYTES = 40 }; /* for a change that stores some entries, beside those */

/* `store_waiting` has the writer store the entries that are held in memory. Free `*spool` even if
 * this fails. */
MUST_CHECK enum status spool_open(struct store *store, void (*store_waiting)(struct store *store),
                                  struct spool **spool, struct error *err);
void spool_free(struct spool *spool);

/* The writer's: the next key, which sorts after all that are there. */
struct bytes spool_key(struct spool *spool, struct key *key);

/* The writer's: the entries of the transactions that the replica is about to send. */
struct audit_draft *spool_draft(struct spool *spool, const struct replica *replica);

/* The writer's: moves those entries to its outgoing changes, and appends to `own` the
 * change that puts them in the spool. */
void spool_send(struct spool *spool, struct replica *replica, struct buffer *own);

/* For a node that is about to own a shard. `audited` is the shard's KEY_AUDITED, or nothing. */
MUST_CHECK enum status spool_recover(struct spool *spool, struct bytes audited, struct error *err);

/* For the trail's owner: one round, and the segments and the anchor that are then due. */
MUST_CHECK enum status spool_collect(struct spool *spool, struct error *err);
#endif
