/* erasure.h: erasing a patient from the store, and from the tokens and imports that stand beside
 * it. Threads: any; erasures take turns. */
#ifndef API_ERASURE_H
#define API_ERASURE_H
#include "api/api.h"
#include "ingest/privacy/withheld.h"

/* Returns once the bytes are gone. `merged` is as for erase_begin. */
MUST_CHECK enum status erasure_run(struct api *api, struct withholding *withholding, json_t *merged,
                                   struct error *err);

/* Finishes those that a crash or a failure cut short. */
MUST_CHECK enum status erasure_resume(struct api *api, struct error *err);
#endif
