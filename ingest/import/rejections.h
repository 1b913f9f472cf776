/* rejections.h: the rows that an import rejected, taken in any order and given back in the order of
 * their places. What does not fit in a few megabytes waits in the store's sorter.
 * Threads: one at a time. */
#ifndef INGEST_IMPORT_REJECTIONS_H
#define INGEST_IMPORT_REJECTIONS_H
#include "base/error.h"
#include "ingest/write/outcome.h"
#include "store/store.h"

struct rejection {
    uint64_t place;
    uint64_t other_place; /* as in an outcome */
    uint64_t reason;      /* the caller's */
};

struct rejections *rejections_new(struct store *store);
void rejections_free(struct rejections *rejections);

MUST_CHECK enum status rejections_add(struct rejections *rejections, struct rejection rejection,
                                      struct error *err);

/* Once this has been called, nothing more may be added. After the last, `place` is PLACE_NONE. */
MUST_CHECK enum status rejections_next(struct rejections *rejections, struct rejection *rejection,
                                       struct error *err);
#endif
