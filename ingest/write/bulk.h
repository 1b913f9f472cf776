/* bulk.h: writing any number of records, in bounded memory, with the outcomes of batch.h.
 *
 * Records are partitioned by patient hash, and spill to disk if need be. Nothing is stored until
 * bulk_write, which sorts and commits a slice of them at a time, shards in parallel. A crash leaves
 * whole slices, so writing the same records again completes the transaction.
 */
#ifndef INGEST_WRITE_BULK_H
#define INGEST_WRITE_BULK_H
#include "base/error.h"
#include "index/database.h"
#include "ingest/write/outcome.h"

struct bulk *bulk_new(struct database *db, const struct write_options *options);
void bulk_free(struct bulk *bulk);

/* `worker` is below thread_workers(), and has one thread at a time. Places give the order in which
 * the records count as sent, and must differ. ST_FORBIDDEN and ST_CONFLICT concern this record
 * alone; any other error ends the bulk. */
MUST_CHECK enum status bulk_add(struct bulk *bulk, size_t worker, const struct record *record,
                                uint64_t place, struct error *err);

/* These are for use between adding and freeing. The texts are borrowed from the bulk. */
uint64_t bulk_count(const struct bulk *bulk);
size_t bulk_new_hospitals(struct bulk *bulk, const struct bytes **texts);

/* Takes the outcomes of one slice once it is durable, in key order. Calls come from any thread,
 * one at a time. An error stops the bulk. */
typedef enum status (*bulk_report)(void *context, const struct outcome *outcomes, size_t count,
                                   struct error *err);

/* With `dry_run` it reports what would happen, and stores nothing. Call it once. */
MUST_CHECK enum status bulk_write(struct bulk *bulk, bool dry_run, bulk_report report,
                                  void *context, struct error *err);
#endif
