/* reapply.h: repeating erasures, restrictions and lifts in a store restored from before them.
 *
 * An event here is one of the register's (withheld.h), with its `patient`. A restriction has one
 * more for each identity that is merged into its patient, whose handle is then in `with`.
 */
#ifndef INGEST_PRIVACY_REAPPLY_H
#define INGEST_PRIVACY_REAPPLY_H
#include "ingest/privacy/withheld.h"

/* Appends the events of a document of the register. */
MUST_CHECK enum status reapply_list_events(struct database *db, const json_t *document,
                                           json_t *events, struct error *err);

/* Patients. One who was erased and then lifted counts as both. */
struct reapplied {
    size_t erased, restricted, lifted;
};

/* Finishes the erasure of all who are erasing. */
typedef enum status (*erasure_finisher)(void *context, struct error *err);

/* Leaves each patient of the `later` events as those and the store's `held` ones have it, whether
 * or not the patient is stored. Identities that are merged here, and were not withheld together,
 * are parted first. Nothing else may use the store, which is unfit for use after a failure. */
MUST_CHECK enum status reapply_events(struct database *db, const json_t *held, const json_t *later,
                                      erasure_finisher finish, void *context,
                                      struct reapplied *counts, struct error *err);
#endif
