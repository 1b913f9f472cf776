/* Signs that a hospital's records are missing, estimated or shaped to a target. */
#include "base/calendar.h"
#include "care/indicators.h"

enum {
    PATIENTS,
    RECENTLY_MEASURED,
    VISITS,
    MEASURED,
    UNMEASURED,
    ROUNDED,
    JUST_UNDER,
    JUST_OVER,
    CONTRADICTED,
};

/* The days still to come would make every hospital look silent. */
static struct period windows(const struct care_rules *rules, int32_t month_day, int32_t today)
{
    int32_t last_day = calendar_add_months(month_day, 1) - 1;
    if (today >= month_day)
        last_day = MIN(last_day, today);
    return (struct period){calendar_add_months(month_day, 1 - rules->quality_months), last_day,
                           last_day + 1 - rules->silent_days};
}

static unsigned judge_visit(const struct timeline *timeline, const struct care_rules *rules,
                            const struct contact *visit)
{
    if (!contact_is_measured(visit))
        return 1U << VISITS | 1U << UNMEASURED;
    struct pressure target = register_target(timeline, rules, visit->day);
    bool controlled = contact_is_under(visit, target, 0);
    unsigned numbers = 1U << VISITS | 1U << MEASURED;
    if (visit->systolic % 10 == 0 && visit->diastolic % 10 == 0)
        numbers |= 1U << ROUNDED;
    if (controlled && !contact_is_under(visit, target, rules->heap_mmhg))
        numbers |= 1U << JUST_UNDER;
    if (!controlled && contact_is_under(visit, target, -rules->heap_mmhg))
        numbers |= 1U << JUST_OVER;

    /* A doctor may hold an older patient to the general target, so between the two either goes. */
    struct pressure general = {rules->target_systolic, rules->target_diastolic};
    if (controlled ? visit->marks & MARK_UNSATISFACTORY && contact_is_under(visit, general, 0)
                   : visit->marks & MARK_SATISFACTORY)
        numbers |= 1U << CONTRADICTED;
    return numbers;
}

static bool is_recent_pressure(const struct contact *visit, const struct period *period)
{
    return visit->day >= period->recent_day && visit->day <= period->last_day &&
           contact_is_measured(visit);
}

static bool is_first_at_its_hospital(const struct contact *visits, size_t position,
                                     const struct period *period)
{
    for (size_t i = position; i--;)
        if (is_recent_pressure(&visits[i], period) &&
            hospital_key_equal(&visits[i].hospital, &visits[position].hospital))
            return false;
    return true;
}

static void count(const struct timeline *timeline, const struct care_rules *rules,
                  const struct period *period, struct counter *counter)
{
    if (register_status(timeline, period->last_day) == CARE_ACTIVE)
        count_at(counter, timeline, register_hospital(timeline, period->last_day), 1U << PATIENTS);
    const struct contact *visits = timeline->visits.items;
    for (size_t i = 0; i < timeline->visits.count; i++) {
        const struct contact *visit = &visits[i];
        if (visit->day >= period->first_day && visit->day <= period->last_day)
            count_at(counter, timeline, &visit->hospital, judge_visit(timeline, rules, visit));
        if (is_recent_pressure(visit, period) && is_first_at_its_hospital(visits, i, period))
            count_at(counter, timeline, &visit->hospital, 1U << RECENTLY_MEASURED);
    }
}

static json_t *flags(const struct care_rules *rules, const uint64_t *numbers)
{
    uint64_t least = (uint64_t)rules->quality_least_visits;
    json_t *names = json_array();
    if (numbers[RECENTLY_MEASURED] < (uint64_t)rules->silent_patients)
        json_array_append_new(names, json_string("silent"));
    if (numbers[MEASURED] >= least &&
        100 * numbers[ROUNDED] >= (uint64_t)rules->rounded_percent * numbers[MEASURED])
        json_array_append_new(names, json_string("rounding"));
    if (numbers[JUST_UNDER] >= MAX(least, (uint64_t)rules->heap_ratio * numbers[JUST_OVER]))
        json_array_append_new(names, json_string("heaping"));
    return names;
}

const struct report_kind report_quality = {
    .name = "quality",
    .numbers = {"patients", "recently_measured", "visits", "measured", "unmeasured", "rounded",
                "just_under", "just_over", "contradicted"},
    .rates = {{"unmeasured_rate", UNMEASURED, VISITS},
              {"rounded_rate", ROUNDED, MEASURED},
              {"contradicted_rate", CONTRADICTED, MEASURED}},
    .reach = {.days_before = 1, .fields = TIMELINE_FIELDS ",classification"},
    .period = windows,
    .count = count,
    .flags = flags,
};
