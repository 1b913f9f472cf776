/* undo.h: taking an import back.
 *
 * The import is taken from the sources of every version that it sent. A version left with none is
 * ROW_WITHDRAWN. If that is the current one, the record goes back to its latest version that still
 * stands, or is voided. Spellings lose the import in the same way, and a record that stays gets a
 * new version if it showed one that is withdrawn. Running an undo again finishes one that was
 * interrupted.
 */
#ifndef INGEST_UNDO_H
#define INGEST_UNDO_H
#include "ingest/sweep.h"

/* What the tally counts. It names records that were edited since, and the imports that also
 * sent what is left. */
enum undo_count {
    UNDO_VOIDED,
    UNDO_REVERTED,
    UNDO_SHARED,       /* left, because something else sent the same */
    UNDO_EDITED_SINCE, /* left, because it has a later version from elsewhere */
};

MUST_CHECK enum status undo_import(struct database *db, const struct scope *scope, uint32_t import,
                                   struct progress *progress, struct sweep_tally *tally,
                                   struct error *err);

/* Counts the records that all runs of the undo have voided and reverted, from the versions that
 * they wrote. A run that a crash ended took its own counts with it. */
MUST_CHECK enum status undo_recount(struct database *db, const struct scope *scope, uint32_t import,
                                    struct progress *progress, struct sweep_tally *tally,
                                    struct error *err);
#endif
