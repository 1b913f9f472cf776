/* erasure.h: erasing a patient from the store, and from the tokens and imports that stand beside
 * it; and clearing up after uploads and erasures that were cut short.
 * Threads: any. */
#ifndef API_ERASURE_H
#define API_ERASURE_H
#include "api/api.h"
#include "ingest/privacy/withheld.h"

/* One machine clears up before this returns, unless that would wait for another job. In a cluster
 * whichever node leads does, now and then. Free it after jobs_stop. */
struct erasures *erasures_open(struct api *api);
void erasures_free(struct erasures *erasures);

/* Returns once the bytes are gone. `merged` is as for erase_begin. */
MUST_CHECK enum status erasure_run(struct api *api, struct withholding *withholding, json_t *merged,
                                   struct error *err);

/* Finishes every erasure in one machine's store, which nothing else is using. */
MUST_CHECK enum status erasures_finish_alone(struct database *db, struct tokens *tokens,
                                             struct error *err);
#endif
