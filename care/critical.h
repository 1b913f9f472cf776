/* critical.h: noticing a critical pressure in a record as it arrives, in any item that has one.
 * Threads: one at a time. */
#ifndef CARE_CRITICAL_H
#define CARE_CRITICAL_H
#include "care/rules.h"
#include "schema/dataset.h"

/* Start with `rules` set, and the rest zeroed. */
struct critical_watch {
    struct care_rules rules;
    const struct dataset *dataset; /* of the last record, and its fields */
    const struct field *systolic, *diastolic;
};

bool critical_watch_sees(struct critical_watch *watch, const struct record *record);
#endif
