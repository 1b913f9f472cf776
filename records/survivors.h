/* survivors.h: which patient a merged identity now stands for (ingest/merge.h).
 *
 * The catalogue has a document for each merged identity, under its key, whose `into` is the handle
 * of the patient that it was merged into. That one may since have been merged too.
 * Threads: any.
 */
#ifndef RECORDS_SURVIVORS_H
#define RECORDS_SURVIVORS_H
#include "store/commit.h"

#define MERGE_KIND "merge"

struct survivors;

/* Every merge is held in memory, since each record written asks. Free them after the store is
 * closed, even if this fails. */
MUST_CHECK enum status survivors_open(struct store *store, struct survivors **survivors,
                                      struct error *err);
void survivors_free(struct survivors *survivors);

/* Replaces a merged identity with its survivor, and returns whether it did. */
bool survivors_resolve(struct survivors *survivors, struct patient_key *patient);

/* Appends the key of each identity whose records `patient`, who is a survivor, now has. */
void survivors_list_merged(struct survivors *survivors, const struct patient_key *patient,
                           struct buffer *keys);

/* False if no identity is merged into that patient or, with NULL, into any. */
bool survivors_may_include(struct survivors *survivors, const struct patient_key *patient);

/* For a transaction, which must see the merges before it: follows them from `*patient` to the
 * survivor, or until it comes to `stop`, which may be NULL. */
MUST_CHECK enum status survivors_follow_in(struct txn *txn, struct patient_key *patient,
                                           const struct patient_key *stop, struct error *err);
#endif
