/* The indicators of the national basic public health service, from 1 January to a month's end. */
#include "base/calendar.h"
#include "care/indicators.h"

enum { MANAGED, CONTROLLED, UNCONTROLLED, STANDARD, BELOW_STANDARD, ENROLLED_UNSEEN };

static int32_t quarter_start(int32_t day)
{
    struct date date = calendar_date(day);
    return calendar_day((struct date){date.year, date.month - (date.month - 1) % 3, 1});
}

/* The recent window is the last quarter. */
static struct period year_so_far(const struct care_rules *rules, int32_t month_day, int32_t today)
{
    (void)rules;
    (void)today;
    return (struct period){calendar_day((struct date){calendar_date(month_day).year, 1, 1}),
                           calendar_add_months(month_day, 1) - 1, quarter_start(month_day)};
}

/* A managed patient owes at least one, whenever the enrolment is dated. */
static int quarters_owed(const struct timeline *timeline, const struct period *period)
{
    enum { SHORTEST_QUARTER_DAYS = 90 };
    int32_t enrolled = MIN(register_enrolment(timeline), period->last_day);
    int32_t from = enrolled <= period->first_day ? period->first_day : quarter_start(enrolled);
    return 1 + (period->recent_day - from) / SHORTEST_QUARTER_DAYS;
}

static int days_face_to_face(const struct timeline *timeline, const struct period *period)
{
    int days = 0;
    int32_t counted = period->last_day + 1;
    for (size_t i = 0; i < timeline->visits.count; i++) {
        const struct contact *visit = &timeline->visits.items[i];
        if (visit->day < period->first_day)
            break;
        /* Worked out rather than branched on, since the method is as good as random. */
        bool counts = !!(visit->marks & MARK_FACE_TO_FACE) & (visit->day < counted);
        counted += counts * (visit->day - counted);
        days += counts;
    }
    return days;
}

__attribute__((flatten)) static void count(const struct timeline *timeline,
                                           const struct care_rules *rules,
                                           const struct period *period, struct counter *counter)
{
    const struct contact *last = register_visit(timeline, period->last_day);
    const struct hospital_key *hospital = register_hospital(timeline, period->last_day);
    if (!last || last->day < period->first_day) {
        enum care_status status = register_status(timeline, period->last_day);
        if (status == CARE_ACTIVE || status == CARE_LOST)
            count_at(counter, timeline, hospital, 1U << ENROLLED_UNSEEN);
        return;
    }
    const struct contact *pressure = register_pressure(timeline, period->last_day);
    bool controlled = pressure && pressure->day >= period->first_day &&
                      register_is_controlled(timeline, rules, pressure);
    bool standard = days_face_to_face(timeline, period) >=
                    quarters_owed(timeline, period) * rules->visits_per_quarter;
    count_at(counter, timeline, hospital,
             1U << MANAGED | 1U << (controlled ? CONTROLLED : UNCONTROLLED) |
                 1U << (standard ? STANDARD : BELOW_STANDARD));
}

const struct report_kind report_national = {
    .name = "national",
    .yearly = true,
    .numbers = {"managed", "controlled", "uncontrolled", "standard", "below_standard",
                "enrolled_unseen"},
    .rates = {{"control_rate", CONTROLLED, MANAGED}, {"standard_rate", STANDARD, MANAGED}},
    .reach = {.days_before = 1, .fields = TIMELINE_FIELDS ",method"},
    .period = year_so_far,
    .count = count,
};
