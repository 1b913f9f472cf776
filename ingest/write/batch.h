/* batch.h: records written together through the journal. Each stands or falls alone, with the
 * outcome it would have if they were sent one by one, in order. Threads: one at a time. */
#ifndef INGEST_WRITE_BATCH_H
#define INGEST_WRITE_BATCH_H
#include "index/database.h"
#include "ingest/write/outcome.h"
#include "store/commit.h"

struct batch *batch_new(struct database *db, const struct write_options *options);
void batch_free(struct batch *batch);

/* Copies a normalised record in. Places must rise. An error concerns this record alone:
 * ST_FORBIDDEN if the caller may not write it. One with no time is a patient alone, whose card is
 * stored (codec_encode_card). */
MUST_CHECK enum status batch_add(struct batch *batch, const struct record *record, uint64_t place,
                                 struct error *err);

/* Stores the records that stand, and waits. In a cluster each shard's owner decides its own, so a
 * failure may leave some shards' records stored. A repeat is harmless. */
MUST_CHECK enum status batch_store(struct batch *batch, struct error *err);

/* Whether batch_decide, as a transaction of this node's, is the quickest way to store it. It never
 * waits.
 */
bool batch_is_local(const struct batch *batch);

/* A repeatable commit_decide whose context is the batch, and which stores all that stand or none:
 * run it with commit_submit, commit_run or commit_dry_run, or call it from a larger transaction. */
MUST_CHECK enum status batch_decide(void *context, struct txn *txn, struct error *err);

uint32_t batch_first_home(const struct batch *batch); /* of one that is not empty */
size_t batch_count(const struct batch *batch);
size_t batch_bytes(const struct batch *batch); /* for commit.bytes */

/* One for each record, in the order added; true once the transaction has succeeded. */
const struct outcome *batch_outcomes(const struct batch *batch);
#endif
