/* plan.h: choosing how to read what a filter asks for, by the cost that the statistics predict.
 * A plan changes only the time taken, never the rows (invariant 5). */
#ifndef QUERY_SCAN_PLAN_H
#define QUERY_SCAN_PLAN_H
#include "index/search_terms.h"
#include "query/scan/bounds.h"

/* Rough costs, in nanoseconds. */
enum { COST_ENTRY = 40, COST_SEEK = 1000, COST_FETCH = 1500 };

enum { PLAN_MAX_RUNS = 4096, PLAN_MAX_BEST = 100000 };

/* An index, or a patient's rows, read in the query's order. Keys that agree in their first
 * `run_columns` are a run, which is in that order already; the runs are merged. */
struct ordered_source {
    struct bounds bounds;
    size_t run_columns;
    size_t sort_columns[SCAN_MAX_SORT_COLUMNS]; /* where each is among the index's */
};

/* One item's rows are those in one index's bounds, or in both of two. */
struct lookup {
    struct bounds *first, *second;
};

struct plan {
    /* How each shard's part finds its rows, which come in rowkey order. */
    enum plan_access { ACCESS_SCAN, ACCESS_PATIENTS, ACCESS_INDEXES } access;
    struct patient_key *patients; /* these, and whoever has all the terms of any one choice */
    size_t patient_count;
    struct search_terms *choices;
    size_t choice_count;
    struct lookup *lookups; /* for ACCESS_PATIENTS: also whoever has a row in these */
    size_t lookup_count;
    double cost;

    /* If that is cheaper for a sorted pull, how to read in order; else there are none. */
    struct ordered_source *sources;
    size_t source_count;
    size_t run_limit; /* if the indexes turn out to have more runs, the rows are sorted instead */
};

struct plan_request {
    const struct filter *filter;
    const struct scan_snapshot *snapshot; /* not needed if the filter has a patient */
    enum stage stage;
    bool pulls;           /* in the filter's order, rather than visiting every row */
    uint64_t rows_wanted; /* 0 for all */
};

/* Its parts are held by `arena`. */
void plan_make(const struct plan_request *request, struct arena *arena, struct plan *plan);
#endif
