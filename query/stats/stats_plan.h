/* stats_plan.h: a question, resolved against each item so that a row needs no lookup by name. */
#ifndef QUERY_STATS_STATS_PLAN_H
#define QUERY_STATS_STATS_PLAN_H
#include "query/stats/stats.h"

enum { STATS_MAX_INPUTS = 2 * STATS_MAX_GROUPINGS + STATS_MAX_MEASURES };
enum { AGE_BAND_FIRST = 35, AGE_BAND_YEARS = 10, AGE_BAND_LAST = 85 };

/* A column of one name. Items may differ in its number, its decimals and its codes. */
struct stats_input {
    const struct field *field; /* the first item's */
    size_t item_count;         /* that have it */
    bool codes_clash;          /* as shown, one of them stands for two things */
    unsigned decimals;         /* the most that any item has */
    struct map codes;          /* each as it is shown; a code's rank is its position here */
};

/* Where one item keeps an input. `column.field` is NULL if it has none. */
struct stats_source {
    struct column column;
    int64_t factor;        /* brings a number to the input's decimals */
    const uint32_t *ranks; /* by a code's position */
};

struct stats_item {
    const struct dataset *dataset;
    struct stats_source sources[STATS_MAX_INPUTS];
};

enum grouping_kind {
    BY_ITEM,
    BY_HOSPITAL,
    BY_CHILD, /* of `top` */
    BY_PATIENT,
    BY_TIME,
    BY_DAY,
    BY_MONTH,
    BY_QUARTER,
    BY_YEAR,
    BY_AGE_BAND,
    BY_GRADE,  /* its input is the systolic pressure */
    BY_NUMBER, /* a boolean or a date too */
    BY_CODE,
    BY_TEXT,
    BY_EACH_CODE,  /* a record counts under each of its codes */
    BY_EACH_ENTRY, /* and under the first member of each entry of a list */
};

struct stats_grouping {
    struct bytes name;
    enum grouping_kind kind;
    size_t input, diastolic_input;
};

enum measure_kind {
    MEASURE_RECORDS,
    MEASURE_PATIENTS,
    MEASURE_COUNT,
    MEASURE_SUM,
    MEASURE_MIN,
    MEASURE_MAX,
    MEASURE_AVG,
    MEASURE_PERCENTILE,
};

struct stats_measure {
    struct bytes name;
    enum measure_kind kind;
    size_t summary;
    unsigned per_mille; /* of a percentile */
};

/* What each group keeps about one input, for all the measures of it. */
struct stats_summary {
    size_t input;
    bool is_text; /* so it is only counted */
    bool tallies; /* for percentiles */
};

struct stats_plan {
    struct database *db;
    const struct dataset *item; /* NULL for all */
    enum labels labels;
    struct hospital_key top;
    int utc_offset_minutes;
    struct stats_item *items[DATASET_LIMIT]; /* by number; NULL for those not asked about */
    struct stats_input inputs[STATS_MAX_INPUTS];
    struct stats_grouping groupings[STATS_MAX_GROUPINGS];
    struct stats_measure measures[STATS_MAX_MEASURES];
    struct stats_summary summaries[STATS_MAX_MEASURES];
    size_t input_count, grouping_count, measure_count, summary_count;
    struct buffer fields; /* to ask the scan for */
    struct arena arena;
};

/* `plan` must be zeroed, and is to be freed even after a failure. `item` is NULL for all. */
MUST_CHECK enum status stats_plan_make(struct stats_plan *plan, struct database *db,
                                       const struct dataset *item,
                                       const struct stats_question *question, struct error *err);

/* Groups by item too, last, if a measure would otherwise pool the values of several, or a group
 * their different meanings of one code. */
void stats_plan_separate_items(struct stats_plan *plan);
void stats_plan_free(struct stats_plan *plan);

static inline int64_t power_of_ten(unsigned exponent)
{
    int64_t power = 1;
    while (exponent--)
        power *= 10;
    return power;
}
#endif
