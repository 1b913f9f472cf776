/* rejections.h: the rows that an import rejected, taken in any order and given back in the order of
 * their places. What does not fit in a few megabytes waits, as sorted runs, in a scratch file. It
 * holds no value of a patient's. Threads: one at a time. */
#ifndef INGEST_IMPORT_REJECTIONS_H
#define INGEST_IMPORT_REJECTIONS_H
#include "base/error.h"
#include "ingest/write/outcome.h"

struct rejection {
    uint64_t place;
    uint64_t other_place; /* as in an outcome */
    uint64_t reason;      /* the caller's */
};

struct rejections *rejections_new(const char *scratch_folder);
void rejections_free(struct rejections *rejections);

MUST_CHECK enum status rejections_add(struct rejections *rejections, struct rejection rejection,
                                      struct error *err);

/* Once this has been called, nothing more may be added. After the last, `place` is PLACE_NONE. */
MUST_CHECK enum status rejections_next(struct rejections *rejections, struct rejection *rejection,
                                       struct error *err);
#endif
