/* rules.h: the thresholds and windows of care. rules.json gives each its default, and the store's
 * catalogue holds any that its operator has replaced. docs/reports.md says what each means. */
#ifndef CARE_RULES_H
#define CARE_RULES_H
#include <jansson.h>

#include "store/store.h"

/* Name, least, most. */
#define CARE_RULES(RULE)                  \
    RULE(target_systolic, 90, 200)        \
    RULE(target_diastolic, 50, 130)       \
    RULE(elderly_age, 0, 150)             \
    RULE(elderly_systolic, 90, 200)       \
    RULE(elderly_diastolic, 50, 130)      \
    RULE(visits_per_quarter, 1, 12)       \
    RULE(hearts_systolic, 90, 200)        \
    RULE(hearts_diastolic, 50, 130)       \
    RULE(hearts_recent_months, 1, 12)     \
    RULE(hearts_care_months, 12, 60)      \
    RULE(routine_months, 1, 24)           \
    RULE(revisit_days, 1, 365)            \
    RULE(critical_systolic, 140, 300)     \
    RULE(critical_diastolic, 90, 200)     \
    RULE(home_systolic, 90, 200)          \
    RULE(home_diastolic, 50, 130)         \
    RULE(home_days, 1, 365)               \
    RULE(home_least_days, 1, 365)         \
    RULE(quality_months, 1, 60)           \
    RULE(silent_days, 1, 365)             \
    RULE(silent_patients, 0, 100000)      \
    RULE(quality_least_visits, 1, 100000) \
    RULE(rounded_percent, 1, 100)         \
    RULE(heap_mmhg, 1, 10)                \
    RULE(heap_ratio, 1, 100)

#define CARE_RULE_MEMBER(name, least, most) int name;
struct care_rules {
    CARE_RULES(CARE_RULE_MEMBER)
};

/* An object with every rule, owned by the caller. */
json_t *care_rules_json(const struct care_rules *rules);

/* Either pressure may be 0 for one that was not taken. */
static inline bool care_is_critical(const struct care_rules *rules, int systolic, int diastolic)
{
    return systolic >= rules->critical_systolic || diastolic >= rules->critical_diastolic;
}

/* The rules in force in a store. Threads: any. */
struct rulebook;

MUST_CHECK enum status rulebook_open(struct store *store, struct rulebook **opened,
                                     struct error *err);
void rulebook_close(struct rulebook *book);
struct care_rules rulebook_read(struct rulebook *book);

/* Durably makes the rules the defaults as amended by `changes`, an object. ST_INVALID names a rule
 * that is unknown or out of range. */
MUST_CHECK enum status rulebook_replace(struct rulebook *book, const json_t *changes,
                                        struct error *err);
#endif
