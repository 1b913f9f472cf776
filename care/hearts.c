/* The HEARTS360 indicators. Their windows are whole calendar months that end with the month. */
#include "base/calendar.h"
#include "care/indicators.h"

enum { REGISTERED, UNDER_CARE, LOST, NEWLY_REGISTERED, ELIGIBLE, CONTROLLED, UNCONTROLLED, MISSED };

static struct period windows(const struct care_rules *rules, int32_t month_day, int32_t today)
{
    (void)today;
    return (struct period){calendar_add_months(month_day, 1 - rules->hearts_care_months),
                           calendar_add_months(month_day, 1) - 1,
                           calendar_add_months(month_day, 1 - rules->hearts_recent_months)};
}

static unsigned outcome(const struct timeline *timeline, const struct care_rules *rules,
                        const struct period *period, int32_t enrolled)
{
    const struct contact *visit = register_pressure(timeline, period->last_day);
    if (!visit || visit->day < period->first_day)
        return 1U << LOST;
    if (enrolled >= period->recent_day)
        return 1U << UNDER_CARE | 1U << NEWLY_REGISTERED;
    struct pressure target = {rules->hearts_systolic, rules->hearts_diastolic};
    unsigned seen = contact_is_under(visit, target, 0) ? CONTROLLED : UNCONTROLLED;
    return 1U << UNDER_CARE | 1U << ELIGIBLE |
           1U << (visit->day < period->recent_day ? MISSED : seen);
}

static void count(const struct timeline *timeline, const struct care_rules *rules,
                  const struct period *period, struct counter *counter)
{
    int32_t enrolled = register_enrolment(timeline);
    if (enrolled > period->last_day ||
        management_event(&timeline->management, EVENT_DIED, DAY_NEVER))
        return;
    count_at(counter, timeline, register_hospital(timeline, period->last_day),
             1U << REGISTERED | outcome(timeline, rules, period, enrolled));
}

const struct report_kind report_hearts = {
    .name = "hearts",
    .numbers = {"registered", "under_care", "lost", "newly_registered", "eligible", "controlled",
                "uncontrolled", "missed"},
    .rates = {{"control_rate", CONTROLLED, ELIGIBLE},
              {"uncontrolled_rate", UNCONTROLLED, ELIGIBLE},
              {"missed_rate", MISSED, ELIGIBLE},
              {"lost_rate", LOST, REGISTERED}},
    .reach = {.days_before = 1, .fields = TIMELINE_FIELDS},
    .period = windows,
    .count = count,
};
