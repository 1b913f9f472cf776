/* withheld.h: patients who are restricted or erased, and the register that says so.
 *
 * The catalogue has a document for each, under its key:
 *
 *     patient   the handle
 *     state     restricted, erasing, erased, or lifted
 *     events    [{action, reason, author, time_ms}], oldest first
 *     homes     while erasing: of the other patients whose records were changed
 */
#ifndef INGEST_PRIVACY_WITHHELD_H
#define INGEST_PRIVACY_WITHHELD_H
#include <jansson.h>

#include "ingest/write/chart.h"

#define WITHHELD_KIND "withheld"
#define WITHHELD_STATES "restricted erasing erased lifted"

struct withholding {
    struct database *db;
    struct write_options options; /* an admin's, with a reason */
    struct patient_key patient;   /* a merged identity is replaced by its survivor */
    uint64_t records;             /* that were hidden or brought back */
};

/* Repeating it changes nothing. ST_NOT_FOUND unless the patient is stored. */
MUST_CHECK enum status restrict_patient(struct withholding *withholding, struct error *err);

/* ST_NOT_FOUND unless the patient is in that state. */
MUST_CHECK enum status lift_restriction(struct withholding *withholding, struct error *err);
MUST_CHECK enum status lift_erasure(struct withholding *withholding, struct error *err);

/* The rest is for a job. The caller owns `*document`, which is new if the register had none. */
MUST_CHECK enum status withheld_get(struct txn *txn, const struct patient_key *patient,
                                    json_t **document, struct error *err);
bool withheld_is(const json_t *document, const char *state);

/* Stores it in that state, and with an event unless `action` is NULL. */
void withheld_put(struct txn *txn, const struct patient_key *patient, json_t *document,
                  const char *state, const char *action, const struct write_options *options);

/* Restricts the chart's patient, or with `hidden` false ends that, and counts its records. */
MUST_CHECK enum status withheld_hide(struct chart *chart, bool hidden, uint64_t *records,
                                     struct error *err);
#endif
