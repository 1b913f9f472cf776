/* summary.h: one patient's entry in the register, with the identity, as users see it. */
#ifndef CARE_SUMMARY_H
#define CARE_SUMMARY_H
#include "care/report.h"

struct summary_query {
    const struct care_query *care;
    struct patient_key patient;
    int32_t day;
    bool whole; /* every item, and not just those that a list is made from */
};

/* One field, from the newest record that has it. */
struct stated {
    int64_t time_ms;
    struct buffer member; /* as JSON; empty if no record has it */
};

struct summary {
    struct summary_query query;
    bool found;               /* the caller may read a record of the patient's */
    struct timeline timeline; /* of those records, which alone give the values that are shown */
    /* Of every hospital's records, which decide who manages the patient, and the status. It is
     * `timeline` or `everywhere`. */
    const struct timeline *complete;
    struct timeline everywhere;
    struct stated identity[FIELD_SEX + 1];
    struct stated diagnosis[3];
    struct stated call;
    struct buffer scratch;
};

/* Free `summary` whatever this returns. */
MUST_CHECK enum status summary_read(const struct summary_query *query, struct summary *summary,
                                    struct error *err);
void summary_free(struct summary *summary);

/* Appends a JSON object, and leaves it open for more. */
MUST_CHECK enum status summary_write(const struct summary *summary, struct buffer *out,
                                     struct error *err);

/* Appends the members that describe an alert, with no comma before them. They are null for
 * ALERT_NONE. */
void alert_write_members(const struct care_alert *alert, const struct care_rules *rules,
                         struct buffer *out);
#endif
