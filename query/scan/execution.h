/* execution.h: one plan on one snapshot, with its shards' parts shared among the cores. */
#ifndef QUERY_SCAN_EXECUTION_H
#define QUERY_SCAN_EXECUTION_H
#include "query/scan/explain.h"
#include "query/scan/part.h"
#include "query/scan/shards.h"

/* A zeroed one is closed. */
struct execution {
    const struct filter *filter;
    struct explanation *explanation; /* where it notes what it reads */
    struct shards shards;
    struct arena arena;
    struct plan plan;
    struct gathered_keys global;
    struct scan_work work;
    bool parts_are_ready;
};

/* Opens the views and makes the plan. It borrows `filter` and `explanation` until it is closed,
 * which it must be even after a failure. */
MUST_CHECK enum status execution_open(struct execution *execution, const struct filter *filter,
                                      struct explanation *explanation, struct plan_request request,
                                      struct error *err);
void execution_close(struct execution *execution);

/* Reads, once, what the parts need of the global indexes. Call it before opening one. */
MUST_CHECK enum status execution_prepare_parts(struct execution *execution, struct error *err);

/* Takes all the rows of one part. */
typedef enum status (*part_consumer)(void *context, size_t worker, struct scan_part *part,
                                     struct error *err);

/* Gives every shard's part to `consume`, on several threads if the plan is costly enough. */
MUST_CHECK enum status execution_run_parts(struct execution *execution, part_consumer consume,
                                           void *context, struct error *err);
#endif
