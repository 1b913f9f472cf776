/* indicators.h: what each report counts. One function decides both a number and, when that number
 * is opened, who is behind it. */
#ifndef CARE_INDICATORS_H
#define CARE_INDICATORS_H
#include "care/register.h"

enum { REPORT_MAX_NUMBERS = 9 };

struct period {
    int32_t first_day, last_day;
    int32_t recent_day; /* where a report has a second, shorter window: its first day */
};

/* Is told to add one, at that hospital, to each number whose bit is set. */
struct counter {
    void (*add)(struct counter *counter, const struct hospital_key *hospital, unsigned numbers);
};

/* A timeline has other hospitals' records too, whose numbers are not the caller's to know. */
static inline void count_at(struct counter *counter, const struct timeline *timeline,
                            const struct hospital_key *hospital, unsigned numbers)
{
    if (timeline_covers(timeline, hospital))
        counter->add(counter, hospital, numbers);
}

struct rate {
    const char *name;
    unsigned numerator, denominator; /* positions among the numbers */
};

struct report_kind {
    const char *name;
    bool yearly;                                 /* by default it is for a year, not a month */
    const char *numbers[REPORT_MAX_NUMBERS + 1]; /* these two end with a NULL name */
    struct rate rates[REPORT_MAX_NUMBERS];
    struct reach reach; /* less its first and last day, which are the periods' */

    /* The period that ends with the month starting on `month_day`. */
    struct period (*period)(const struct care_rules *rules, int32_t month_day, int32_t today);
    void (*count)(const struct timeline *timeline, const struct care_rules *rules,
                  const struct period *period, struct counter *counter);
    /* If not NULL, the names of the warnings that one hospital's numbers earn, as a new array. */
    json_t *(*flags)(const struct care_rules *rules, const uint64_t *numbers);
};

#define REPORT_NAMES "national hearts quality"
extern const struct report_kind report_national, report_hearts, report_quality;
#endif
