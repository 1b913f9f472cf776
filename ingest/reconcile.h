/* reconcile.h: giving a shard's owner what only a stray copy of it holds.
 *
 * After a shared power cut a stream may lack writes that a node synced and acknowledged, and
 * another node may have taken more writes without them. stray/README.md has the rules.
 */
#ifndef INGEST_RECONCILE_H
#define INGEST_RECONCILE_H
#include <stdatomic.h>

#include "index/database.h"
#include "store/view.h"

/* `stray` is of a patients' shard or of the audit trail. Whatever it holds that the cluster lacks
 * is stored by ordinary jobs, beside whatever came meanwhile; `*restored` counts that. Doing it
 * again is harmless. ST_BUSY once `*abandon` is set. */
MUST_CHECK enum status reconcile_copy(struct database *db, struct view *stray,
                                      const atomic_bool *abandon, uint64_t *restored,
                                      struct error *err);
#endif
