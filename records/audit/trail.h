/* trail.h: adding to the audit trail. README.md, beside this file, has the whole design.
 * Threads: any. */
#ifndef RECORDS_AUDIT_TRAIL_H
#define RECORDS_AUDIT_TRAIL_H
#include "records/audit/link.h"
#include "store/commit.h"

/* Gives a store that has just been opened its audit trail, which ends when the store is closed. */
MUST_CHECK enum status audit_open(struct store *store, struct error *err);

/* Makes an entry of whatever the note has gathered since its last. It is synced within a second.
 * It never fails or waits: while the journal has no room, entries are held in memory. */
void audit_record(struct store *store, struct audit_note *note);

/* For work that changes records outside the journal, or on other threads: makes the current note a
 * bulk one, and returns once its entry is durable. */
MUST_CHECK enum status audit_announce_bulk(struct store *store, struct error *err);

/* As txn_decide_parts, and what each part's thread touches is added to the current note. */
MUST_CHECK enum status audit_decide_parts(struct txn *txn, txn_part decide, void *context,
                                          size_t item_count, struct error *err);

/* Stores the entries that are waiting, if the store can take them; in a cluster, those of every
 * node that is up. It fails only if the trail's owner is out of reach. */
MUST_CHECK enum status audit_sync(struct store *store, struct error *err);
#endif
