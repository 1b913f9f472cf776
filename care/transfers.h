/* transfers.h: patients changing hands: the requests that wait for an answer, and moving all of a
 * doctor's or a hospital's patients at once. The rules are in records/management.h. */
#ifndef CARE_TRANSFERS_H
#define CARE_TRANSFERS_H
#include "care/report.h"
#include "jobs/progress.h"

enum transfer_side { SIDE_TO_ANSWER, SIDE_SENT, SIDE_EITHER };
#define TRANSFER_SIDE_NAMES "to_answer sent"

struct transfers_query {
    struct care_asker asker;
    enum transfer_side side;
    bool has_patient;
    struct patient_key patient;
    struct rowkey after; /* requests come in the order of their ids; zeros for the first */
    size_t limit;
    enum labels labels;
};

/* Appends {"transfers": [...], "next": an id or null, "total"}. */
MUST_CHECK enum status transfers_write_page(const struct transfers_query *query, struct buffer *out,
                                            struct error *err);

extern const struct fold fold_transfers;

/* Texts are normalised, and borrowed. Set all but the counts, which start at 0. */
struct reassignment {
    struct care_query care; /* with the hospital that has the patients */
    struct bytes doctor;    /* nothing for all its patients */
    struct bytes to_hospital, to_doctor;
    bool is_transfer; /* `to_hospital` is another */
    bool is_dry_run;
    int64_t time_ms; /* of its events, so that writing one again is a duplicate */
    uint64_t patients, pending;
};

/* Writes an event for each patient, as the caller could have. After a failure, running it again
 * finds those who are left. */
MUST_CHECK enum status transfers_reassign(struct reassignment *reassignment,
                                          struct progress *progress, struct error *err);
#endif
