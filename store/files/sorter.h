/* sorter.h: any number of pairs, or the first few of them, in the order of their keys.
 *
 * This is an external merge sort. Each worker sorts what fits in its memory, and writes that to a
 * spill (spill.h) as a run. The runs are then merged. Pairs with equal keys come in any order.
 *
 * Threads: the workers may add at once. Then one thread at a time may take.
 */
#ifndef STORE_FILES_SORTER_H
#define STORE_FILES_SORTER_H
#include "base/error.h"
#include "base/top_n.h"

/* The workers share `memory_bytes`. `limit` is how many pairs are wanted, or SIZE_MAX for all.
 * `folder` is as for spill_new. */
struct sorter *sorter_new(const char *folder, size_t workers, size_t memory_bytes, size_t limit);
void sorter_free(struct sorter *sorter);

/* False if a pair with that key would only be dropped, so that its value need not be made. */
bool sorter_wants(const struct sorter *sorter, size_t worker, struct bytes key);

MUST_CHECK enum status sorter_add(struct sorter *sorter, size_t worker, struct pair pair,
                                  struct error *err);

/* Gives the next pair, borrowed until the next call. After the last, its key has no bytes. */
MUST_CHECK enum status sorter_next(struct sorter *sorter, struct pair *pair, struct error *err);

bool sorter_has_spilled(const struct sorter *sorter);

/* Whether it has given as many as its limit, so that others may have been left out. */
bool sorter_is_at_limit(const struct sorter *sorter);
#endif
