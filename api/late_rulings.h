/* late_rulings.h: what a cluster takes from a copy of its catalogue that went astray.
 *
 * Two catalogues cannot be merged, since each has given out the same numbers. But a revocation, a
 * restriction and an erasure only take away, so they are safe to apply late, and a hospital's entry
 * is named by its text. The stray node has the leader enter those, before its copy is replaced.
 * Threads: any.
 */
#ifndef API_LATE_RULINGS_H
#define API_LATE_RULINGS_H
#include "api/api.h"

void late_rulings_serve(struct api *api);

/* For the leader: hides the patients of those that were entered. That is a step of its own, since
 * a patient's shard may be waiting for the stray node. `*found` says whether there were any. */
MUST_CHECK enum status late_rulings_enforce(struct api *api, bool *found, struct error *err);
#endif
