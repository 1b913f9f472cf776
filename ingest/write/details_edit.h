/* details_edit.h: changing a patient's details (records/details.h), by writing a care event that
 * comes with them and is dated now. */
#ifndef INGEST_WRITE_DETAILS_EDIT_H
#define INGEST_WRITE_DETAILS_EDIT_H
#include "ingest/write/slot.h"
#include "records/details.h"

enum edit_action { EDIT_GIVE, EDIT_CONFIRM, EDIT_DISMISS };

struct details_edit {
    struct database *db;
    struct write_options options; /* with its reason, if it has one */
    struct patient_key patient;
    enum edit_action action;
    struct bytes values[DETAIL_COUNT]; /* to give */
    struct bytes proposal;             /* the tag of the one to confirm or dismiss */
    struct bytes expected;             /* if not empty, the tag that the details must still have */

    struct outcome result; /* updated; or a duplicate with no record, if nothing would change */
    bool is_proposed;      /* another hospital manages the patient */
};

/* A commit_decide whose context is the edit. ST_NOT_FOUND if the caller has no such patient or
 * proposal, and ST_STALE if the details are not as expected. */
MUST_CHECK enum status details_edit_decide(void *context, struct txn *txn, struct error *err);

/* Adds an event of that kind to a loaded slot of care events, at the slot's hospital. Of `person`
 * it takes the identity document, the sex and the birth date. ST_TOO_LARGE, changing nothing, if
 * there is no room for it. */
MUST_CHECK enum status details_append(struct slot *slot, enum mention_kind kind,
                                      const struct record *person,
                                      const struct bytes values[DETAIL_COUNT],
                                      struct outcome *outcome, struct error *err);

/* The key of the slot for such an event. */
struct rowkey details_slot(const struct chart *chart, const struct hospital_key *hospital,
                           int64_t time_ms);
#endif
