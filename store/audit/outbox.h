/* outbox.h: the audit trail in a cluster, which is still one chain, in one replicated shard.
 *
 * A node's writer stores each group's entries in the node's own outbox, in place of a link. Twice a
 * second the trail's owner collects from every node, and makes one link of it all, in order of
 * time. With the link it stores each node's last key, and that node drops up to there at the next
 * round.
 *
 *     TABLE_OUTBOX | count 6 | random 8    entries, as a link has them
 *
 *     CALL_TAKE_OUTBOX   the last key collected -> keys and entries, each sized
 *     CALL_COLLECT_AUDIT
 */
#ifndef STORE_AUDIT_OUTBOX_H
#define STORE_AUDIT_OUTBOX_H
#include "store/audit/link.h"

struct outbox *outbox_new(void);
void outbox_free(struct outbox *outbox);

/* `store_waiting` has the writer store the entries that are held in memory. */
MUST_CHECK enum status outbox_start(struct outbox *outbox, struct store *store,
                                    void (*store_waiting)(struct store *store), struct error *err);

/* The writer's: the next key, which sorts after all that are there. */
struct bytes outbox_key(struct outbox *outbox, struct key *key);

/* For the trail's owner: one round, and the chapters and the anchor that are then due. */
MUST_CHECK enum status outbox_collect(struct outbox *outbox, struct error *err);

/* Appends the links that only a stray copy of the trail has (ingest/reconcile.h), and counts them.
 */
MUST_CHECK enum status audit_reconcile(struct store *store, struct view *stray, uint64_t *restored,
                                       struct error *err);
#endif
