/* build.h: filling an index from the records, and emptying one, while writes go on.
 *
 * Each chunk is a job that reads rows and stores their entries, so no write falls between the two.
 * Upkeep has started before the first, so there is nothing to catch up with afterwards. Both can
 * be run again from the start after a crash.
 */
#ifndef INDEX_BUILD_H
#define INDEX_BUILD_H
#include <stdatomic.h>

#include "index/database.h"
#include "index/definition.h"

struct build_progress {
    atomic_uint homes_done; /* of PATIENT_HOMES */
    atomic_bool cancelled;  /* ends the work at the next chunk, with ST_BUSY */
};

MUST_CHECK enum status build_fill(struct database *db, const struct index *index,
                                  struct build_progress *progress, struct error *err);
MUST_CHECK enum status build_empty(struct database *db, const struct index *index,
                                   struct build_progress *progress, struct error *err);
#endif
