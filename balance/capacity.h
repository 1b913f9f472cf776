/* capacity.h: the largest batch that this node writes within a deadline. */
#ifndef BALANCE_CAPACITY_H
#define BALANCE_CAPACITY_H
#include "store/store.h"

/* Start with a zeroed one. */
struct capacity {
    uint64_t trials[6]; /* the latest, in rows */
    size_t trial_count;
    int64_t tried_us;
};

/* Makes a trial if one is due, which takes a fraction of a second. Made-up rows are sealed, written
 * to a scratch file in the data folder and synced, so it is of one core and of the disk. */
MUST_CHECK enum status capacity_measure(struct capacity *capacity, struct store *store,
                                        struct error *err);

/* The best of the latest trials, since work at the same time only ever slows one. It is 0
 * until there have been a few. */
uint64_t capacity_rows(const struct capacity *capacity);
#endif
