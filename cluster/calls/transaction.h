/* transaction.h: distributed transactions, for a transaction that this node's writer cannot take,
 * since it uses another node's shard or several shards, or changes the catalogue.
 *
 * Concurrency is optimistic. The transaction decides on this node, its coordinator, and each
 * shard's owner takes its changes only if no home that it read or wrote has changed since;
 * otherwise it decides again. A transaction on several shards is committed in two phases:
 *
 *   1. Each owner stores its changes as an intent, which locks the shard against reads and writes.
 *   2. The leader stores a commit record for each shard, with the changes to the catalogue. This is
 *      the commit point.
 *   3. Each owner carries its intent out. One that is kept waiting inquires of the leader. An
 *      inquiry changes the catalogue, after which step 2 can no longer succeed.
 *
 * A shard takes no other transaction until it has carried out its intent, so its next commit record
 * may replace the last. After a split, that holds for both halves.
 *
 *     commit record  the catalogue's KEY_OUTCOME | first home 4 | last home 4 -> transaction 8
 *     CALL_PROPOSE   shard | epoch | frame | catalogue number | whether it read the catalogue |
 *                    transaction, or 0 for one phase | homes, 4 each, sized | changes
 *     CALL_RESOLVE   transaction 8 | whether it committed 1
 *     CALL_INQUIRE   transaction 8 -> whether it committed 1
 */
#ifndef CLUSTER_CALLS_TRANSACTION_H
#define CLUSTER_CALLS_TRANSACTION_H
#include "cluster/calls/rpc.h"

/* coordinator.c: the hook `coordinate` (store/peers/hooks.h). */
void coordinator_submit(struct store *store, struct commit *commit);

/* participant.c: the owners' side. */
void participant_serve(struct cluster *cluster);
MUST_CHECK enum status transaction_inquire(struct store *store, uint64_t transaction, bool *stands,
                                           struct error *err);
/* Call it every second or so: resolves the intents whose coordinators have gone quiet. */
void participant_resolve_overdue(struct cluster *cluster);
#endif
