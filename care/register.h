/* register.h: where a patient stood at the end of a day, worked out from the timeline. Every
 * pointer returned is borrowed from it, and is NULL where there is no such thing. */
#ifndef CARE_REGISTER_H
#define CARE_REGISTER_H
#include "care/rules.h"
#include "care/timeline.h"

enum care_status {
    CARE_NOT_ENROLLED,
    CARE_ACTIVE,
    CARE_LOST,
    CARE_DECLINED,
    CARE_MOVED_AWAY,
    CARE_DIED
};

struct pressure {
    int systolic, diastolic;
};

static inline bool contact_is_measured(const struct contact *contact)
{
    return contact->systolic && contact->diastolic;
}

/* Whether both pressures, each raised by `margin`, are strictly under `limit`. */
static inline bool contact_is_under(const struct contact *contact, struct pressure limit,
                                    int margin)
{
    return contact->systolic + margin < limit.systolic &&
           contact->diastolic + margin < limit.diastolic;
}

/* The latest on or before `day`: a follow-up, or one with both pressures. */
const struct contact *register_visit(const struct timeline *timeline, int32_t day);
const struct contact *register_pressure(const struct timeline *timeline, int32_t day);

/* The day of the first enrolment for hypertension, or else of the first follow-up, or DAY_NEVER. */
int32_t register_enrolment(const struct timeline *timeline);

static inline const struct hospital_key *register_hospital(const struct timeline *timeline,
                                                           int32_t day)
{
    return management_hospital(&timeline->management, day);
}

/* A death is final. Any other end of care is as management_ending has it. */
enum care_status register_status(const struct timeline *timeline, int32_t day);

/* The national target on that day. A patient of unknown age has the general one. */
struct pressure register_target(const struct timeline *timeline, const struct care_rules *rules,
                                int32_t day);
bool register_is_controlled(const struct timeline *timeline, const struct care_rules *rules,
                            const struct contact *visit);

/* The last day on which the next visit is not overdue; DAY_NEVER unless the patient is active. */
int32_t register_due(const struct timeline *timeline, const struct care_rules *rules, int32_t day);

/* The most urgent first. */
enum alert_rule { ALERT_CRITICAL, ALERT_REFERRAL, ALERT_REVISIT, ALERT_NONE };
#define ALERT_RULE_NAMES "critical referral revisit"

struct care_alert {
    enum alert_rule rule;
    const char *name, *reason;   /* static */
    const struct contact *visit; /* that raised it */
};

/* The most urgent alert that stands. It needs a reach of two days before. */
struct care_alert register_alert(const struct timeline *timeline, const struct care_rules *rules,
                                 int32_t day);

/* The home readings of the `home_days` that end with the latest. */
struct home_average {
    const struct contact *latest;
    struct pressure mean; /* rounded half up */
    size_t readings;
    int days; /* that have a reading */
};

struct home_average register_home(const struct timeline *timeline, const struct care_rules *rules);
#endif
