/* imports.h: imports as things: uploaded, previewed, run, listed and undone.
 *
 *     uploaded <-> previewed -> running -> done | failed | interrupted
 *                                       -> undoing -> undone | undo_interrupted
 *
 * Each run, preview and undo is a job (jobs/jobs.h). An import is in the catalogue from the moment
 * that it starts to run for real. One that the catalogue has as running or undoing, and whose job
 * is not active, was interrupted. Uploads and rejects last a day at most.
 *
 * In a cluster one node holds each import's files (holders.h). While that node is up, calls about
 * the import belong there, but for the list.
 *
 * An import that the caller may not see is ST_NOT_FOUND. Threads: any.
 */
#ifndef INGEST_IMPORT_IMPORTS_H
#define INGEST_IMPORT_IMPORTS_H
#include <jansson.h>

#include "index/database.h"
#include "ingest/import/import_file.h"
#include "ingest/import/rejects.h"
#include "ingest/import/settings.h"
#include "store/commit.h"

/* Who is asking, as an import shows it. */
struct importer {
    struct scope scope;
    const char *author;
    struct bytes hospital; /* a clinic's, whose tokens alone, beside an admin's, see the import */
};

/* Free it only after jobs_stop. */
struct imports *imports_new(struct database *db);
void imports_free(struct imports *imports);

/* Starts an import with its first file, or with a number adds another. Takes over `upload`, even
 * on failure. */
MUST_CHECK enum status imports_add_file(struct imports *imports, const struct importer *importer,
                                        uint32_t *number, struct import_file *upload,
                                        struct error *err);

/* These two enter a job, and return. An import may be run until a run has begun to store rows. */
MUST_CHECK enum status imports_run(struct imports *imports, const struct importer *importer,
                                   uint32_t number, const struct import_settings *settings,
                                   struct error *err);
MUST_CHECK enum status imports_undo(struct imports *imports, const struct importer *importer,
                                    uint32_t number, struct error *err);

/* Asks its run or undo, if there is one, to stop. */
MUST_CHECK enum status imports_stop(struct imports *imports, const struct scope *scope,
                                    uint32_t number, struct error *err);

/* Lets go of its uploads and rejects. */
MUST_CHECK enum status imports_release(struct imports *imports, const struct scope *scope,
                                       uint32_t number, struct error *err);

/* The same for every import, on every node that is up, as an erasure needs: nothing says which
 * files hold its patient. One that is waiting its turn is let go when it ends. */
MUST_CHECK enum status imports_release_all(struct store *store, struct error *err);

/* The caller owns what these three give. The list is newest first, and without details. */
MUST_CHECK enum status imports_describe(struct imports *imports, const struct scope *scope,
                                        uint32_t number, json_t **description, struct error *err);
MUST_CHECK enum status imports_list(struct database *db, const struct scope *scope,
                                    json_t **descriptions, struct error *err);
MUST_CHECK enum status imports_rejects(struct imports *imports, const struct scope *scope,
                                       uint32_t number, struct rejects **rejects,
                                       struct error *err);

/* Whether an undo of that import has been asked for, finished or not. */
MUST_CHECK enum status import_is_undone(struct txn *txn, uint32_t number, bool *is_undone,
                                        struct error *err);
#endif
