/* sorter.h: more keys and values than memory holds, put in the order of the keys.
 *
 * They come in sorted runs, which go to a spill (spill.h), and are then merged a few runs at a
 * time. No two may have one key. Threads: any, but all adding comes before taking.
 */
#ifndef STORE_FILES_SORTER_H
#define STORE_FILES_SORTER_H
#include "store/engine/change.h"
#include "store/store.h"

struct sorter *sorter_new(struct store *store);
void sorter_free(struct sorter *sorter);

/* Takes all that `next` gives. A key may be of any length, and flags are not kept. */
MUST_CHECK enum status sorter_add_run(struct sorter *sorter, change_source next, void *context,
                                      struct error *err);

/* The key and the value are borrowed for the call. */
typedef void (*sorter_taker)(void *context, struct bytes key, struct bytes value);

/* Gives `take` the next ones: `most` of them, or all that are left. */
MUST_CHECK enum status sorter_take(struct sorter *sorter, size_t most, sorter_taker take,
                                   void *context, struct error *err);
#endif
