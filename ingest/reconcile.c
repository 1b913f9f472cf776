#include "ingest/reconcile.h"

enum status reconcile_copy(struct database *db, struct view *stray, const atomic_bool *abandon,
                           uint64_t *restored, struct error *err)
{
    (void)db;
    (void)stray;
    (void)abandon;
    *restored = 0;
    return error_set(err, ST_CONFLICT, "cannot reconcile a copy yet");
}
