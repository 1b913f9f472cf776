/* runs.h: rows in a query's order, by merging runs of keys that are each in that order already.
 * The first row costs a seek for each run, and the rest of the store is never read. */
#ifndef QUERY_SCAN_RUNS_H
#define QUERY_SCAN_RUNS_H
#include "query/scan/loader.h"
#include "query/scan/plan.h"
#include "query/scan/shards.h"

enum runs_result {
    RUNS_ROW,
    RUNS_END,    /* or a failure, of the loader or of a view */
    RUNS_COSTLY, /* the plan was wrong: there are too many runs, or too few rows pass */
};

/* Starts after `after`, a position or nothing. Everything is borrowed until runs_close, and the
 * merge itself is held by `arena`. */
struct runs *runs_open(const struct plan *plan, struct shards *shards, struct loader *loader,
                       struct bytes after, struct arena *arena);
void runs_close(struct runs *runs);

/* Loads the next row into the loader, and points at its position until the next call. */
enum runs_result runs_next(struct runs *runs, enum stage stage, struct bytes *position);
#endif
