/* report.h: a report's numbers by hospital and in total, for one period or a monthly series, in one
 * pass over the records. */
#ifndef CARE_REPORT_H
#define CARE_REPORT_H
#include "care/indicators.h"
#include "query/output/spreadsheet.h"

enum { REPORT_MAX_MONTHS = 120 };

/* What every report and list is asked with. */
struct care_query {
    struct care_asker asker;
    struct care_rules rules;
    enum labels language;
    int32_t today;
    const struct hierarchy *hierarchy;
    bool has_hospital;
    struct hospital_key hospital; /* only what counts there; a root, or else zeros */
    bool is_subtree;              /* or below it, and a report has a row for each child */
};

static inline bool care_query_covers(const struct care_query *query,
                                     const struct hospital_key *hospital)
{
    return !query->has_hospital || hospital_key_equal(&query->hospital, hospital) ||
           (query->is_subtree && hierarchy_covers(query->hierarchy, &query->hospital, hospital));
}

struct report_query {
    struct care_query care;
    const struct report_kind *kind;
    int32_t month_day; /* the first day of the last month */
    size_t months;     /* of the series; 0 for none */
};

/* NULL if there is none of that name. */
const struct report_kind *report_kind_named(struct bytes name);

/* For a fold's question. The asker and `hierarchy` are left out. `kind` may be NULL.
 *     kind's name, sized | month | months | today | has a hospital | is a subtree | hospital 6 |
 * each rule */
void report_query_write(const struct report_query *query, struct buffer *out);
void report_query_read(struct decoder *in, struct report_query *query);

/* The period that ends so many months before the last, and what is needed from then on. */
struct period report_period(const struct report_query *query, size_t months_back);
struct reach report_reach(const struct report_query *query, size_t months_back);

/* `report` is the reply, owned by the caller. */
MUST_CHECK enum status report_run(const struct report_query *query, json_t **report,
                                  struct error *err);

extern const struct fold fold_report;
#endif
