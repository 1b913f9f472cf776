/* best.h: the rows with the lowest positions among those offered, in bounded memory. This is what
 * sorts a query that no index has in order. Threads: one for each, merged afterwards. */
#ifndef QUERY_BEST_H
#define QUERY_BEST_H
#include "base/sort.h"
#include "query/loader.h"

/* Start with `(struct best){.limit = ...}`. */
struct best {
    size_t limit;
    struct sort_item *items; /* each key is a position */
    size_t count, capacity;
    struct bytes worst; /* once rows have been left out, the last position that can be among them */
    struct arena arena;
};

void best_free(struct best *best);
void best_offer(struct best *best, struct bytes position, const struct found *found);

/* Offers all of `other`'s rows to `best`, which is then in order and within its limit. */
void best_merge(struct best *best, const struct best *other);

/* The row of one of the items, borrowed from the `best` that holds it. */
const struct found *best_row(const struct sort_item *item);
#endif
