/* best.h: the rows with the lowest positions among those offered, in bounded memory. This is what
 * sorts a query that no index has in order. What outgrows memory goes to store/files/sorter.h.
 * Threads: each worker may offer at once; all offering comes before the first best_next. */
#ifndef QUERY_SCAN_BEST_H
#define QUERY_SCAN_BEST_H
#include "query/scan/loader.h"

/* `limit` is how many rows to keep, or SIZE_MAX for all. */
struct best *best_new(struct store *store, size_t limit);
void best_free(struct best *best);

MUST_CHECK enum status best_offer(struct best *best, size_t worker, struct bytes position,
                                  const struct found *found, struct error *err);

/* Gives the next row in order, borrowed until the next call; `*found` is NULL after the last. */
MUST_CHECK enum status best_next(struct best *best, struct bytes *position,
                                 const struct found **found, struct error *err);

/* Whether the rows went through the disk, which leaves each with only its key. */
bool best_has_spilled(const struct best *best);

/* Whether it has given as many as its limit, so that others may have been left out. */
bool best_is_at_limit(const struct best *best);
#endif
