/* sorter.h: more changes than memory holds, put in the order of their keys.
 *
 * They are sorted in runs, which go to sealed scratch files, and then merged. No two may have one
 * key. Threads: any, but `worker` is as thread_share gives it, and all adding comes before taking.
 */
#ifndef STORE_SORTER_H
#define STORE_SORTER_H
#include "base/buffer.h"
#include "store/store.h"

struct sorter *sorter_new(struct store *store);
void sorter_free(struct sorter *sorter);

/* `changes` holds `count` of them, as change.h encodes them. */
MUST_CHECK enum status sorter_add_run(struct sorter *sorter, size_t worker, struct bytes changes,
                                      size_t count, struct error *err);

/* Appends the next changes to `out`: `most` of them, or all that are left. */
MUST_CHECK enum status sorter_take(struct sorter *sorter, size_t most, struct buffer *out,
                                   struct error *err);
#endif
