#include "care/register.h"

#include "base/calendar.h"

const struct contact *register_visit(const struct timeline *timeline, int32_t day)
{
    for (size_t i = 0; i < timeline->visits.count; i++)
        if (timeline->visits.items[i].day <= day)
            return &timeline->visits.items[i];
    return NULL;
}

const struct contact *register_pressure(const struct timeline *timeline, int32_t day)
{
    for (size_t i = 0; i < timeline->visits.count; i++) {
        const struct contact *visit = &timeline->visits.items[i];
        if (visit->day <= day && contact_is_measured(visit))
            return visit;
    }
    return NULL;
}

int32_t register_enrolment(const struct timeline *timeline)
{
    for (size_t i = timeline->management.event_count; i--;) {
        const struct care_event *event = &timeline->management.events[i];
        if (event->kind == EVENT_ENROLLED && event->is_hypertension && event_counts(event))
            return event->day;
    }
    if (timeline->first_visit_ms == INT64_MAX)
        return DAY_NEVER;
    return calendar_local_day(timeline->first_visit_ms, timeline->utc_offset_minutes);
}

enum care_status register_status(const struct timeline *timeline, int32_t day)
{
    static const enum care_status after[EVENT_KINDS] = {[EVENT_LOST] = CARE_LOST,
                                                        [EVENT_DECLINED] = CARE_DECLINED,
                                                        [EVENT_MOVED_AWAY] = CARE_MOVED_AWAY};
    const struct management *management = &timeline->management;
    if (management_event(management, EVENT_DIED, day))
        return CARE_DIED;
    const struct care_event *ending =
        management->event_count
            ? management_ending(management, register_hospital(timeline, day), day)
            : NULL;
    if (ending)
        return after[ending->kind];
    return register_visit(timeline, day) || register_enrolment(timeline) <= day ? CARE_ACTIVE
                                                                                : CARE_NOT_ENROLLED;
}

struct pressure register_target(const struct timeline *timeline, const struct care_rules *rules,
                                int32_t day)
{
    if (timeline->birth_day <= day && calendar_age(timeline->birth_day, day) >= rules->elderly_age)
        return (struct pressure){rules->elderly_systolic, rules->elderly_diastolic};
    return (struct pressure){rules->target_systolic, rules->target_diastolic};
}

bool register_is_controlled(const struct timeline *timeline, const struct care_rules *rules,
                            const struct contact *visit)
{
    /* Most pressures are on the same side of both targets, so the age need not be worked out. */
    bool young = contact_is_under(
        visit, (struct pressure){rules->target_systolic, rules->target_diastolic}, 0);
    bool old = contact_is_under(
        visit, (struct pressure){rules->elderly_systolic, rules->elderly_diastolic}, 0);
    return young == old ? young
                        : contact_is_under(visit, register_target(timeline, rules, visit->day), 0);
}

int32_t register_due(const struct timeline *timeline, const struct care_rules *rules, int32_t day)
{
    if (register_status(timeline, day) != CARE_ACTIVE)
        return DAY_NEVER;
    const struct contact *visit = register_visit(timeline, day);
    if (visit && visit->next_visit != DAY_NEVER)
        return visit->next_visit;
    return calendar_add_months(visit ? visit->day : register_enrolment(timeline),
                               rules->routine_months);
}

static bool has_mark(const struct contact *visit, enum visit_mark mark)
{
    return visit && visit->marks & mark;
}

/* Half a pressure can raise the alarm, though only a whole one can end it. */
static const struct contact *critical_visit(const struct timeline *timeline,
                                            const struct care_rules *rules, int32_t day)
{
    for (size_t i = 0; i < timeline->visits.count; i++) {
        const struct contact *visit = &timeline->visits.items[i];
        if (visit->day > day)
            continue;
        if (care_is_critical(rules, visit->systolic, visit->diastolic))
            return visit;
        if (contact_is_measured(visit))
            break;
    }
    return NULL;
}

struct care_alert register_alert(const struct timeline *timeline, const struct care_rules *rules,
                                 int32_t day)
{
    const struct contact *visit = register_visit(timeline, day);
    if (!visit || register_status(timeline, day) != CARE_ACTIVE)
        return (struct care_alert){.rule = ALERT_NONE};
    const struct contact *critical = critical_visit(timeline, rules, day);
    if (critical)
        return (struct care_alert){ALERT_CRITICAL, "critical", "pressure", critical};

    /* A repeat on the same day is no second visit. */
    const struct contact *pressure = register_pressure(timeline, day);
    bool uncontrolled = pressure && !register_is_controlled(timeline, rules, pressure);
    const struct contact *earlier =
        uncontrolled ? register_pressure(timeline, pressure->day - 1) : NULL;
    bool reacted = has_mark(visit, MARK_ADVERSE_REACTION);
    if (earlier && !register_is_controlled(timeline, rules, earlier))
        return (struct care_alert){ALERT_REFERRAL, "referral", "pressure", pressure};
    if (has_mark(visit, MARK_COMPLICATION))
        return (struct care_alert){ALERT_REFERRAL, "referral", "complication", visit};
    if (reacted && has_mark(register_visit(timeline, visit->day - 1), MARK_ADVERSE_REACTION))
        return (struct care_alert){ALERT_REFERRAL, "referral", "adverse_reaction", visit};
    if (uncontrolled)
        return (struct care_alert){ALERT_REVISIT, "revisit", "pressure", pressure};
    if (reacted)
        return (struct care_alert){ALERT_REVISIT, "revisit", "adverse_reaction", visit};
    return (struct care_alert){.rule = ALERT_NONE};
}

struct home_average register_home(const struct timeline *timeline, const struct care_rules *rules)
{
    const struct contact *readings = timeline->readings.items;
    struct home_average home = {0};
    size_t systolic = 0;
    size_t diastolic = 0;
    size_t count = 0;
    for (;
         count < timeline->readings.count && readings[count].day > readings->day - rules->home_days;
         count++) {
        systolic += readings[count].systolic;
        diastolic += readings[count].diastolic;
        home.days += !count || readings[count].day != readings[count - 1].day;
    }
    if (count) {
        home.latest = readings;
        home.readings = count;
        home.mean.systolic = (int)((systolic + count / 2) / count);
        home.mean.diastolic = (int)((diastolic + count / 2) / count);
    }
    return home;
}
