/* imports.h: imports as things: uploaded, previewed, run, listed and undone.
 *
 *     uploaded <-> previewed -> running -> done | failed | interrupted
 *                                       -> undoing -> undone | undo_interrupted
 *
 * Runs and undos take turns on one thread, each using every core, so memory is that of one. An
 * import is in the catalogue from the moment that it starts to run for real. Its uploads and
 * rejects are in files that have no name, and last a day at most. One that the catalogue has as
 * running or undoing, and that no thread is working on, was interrupted.
 *
 * In a cluster one node holds each import (holders.h), and calls about it belong there, but for the
 * list, and for an undo. That belongs to the leader, where it takes turns with joins.
 *
 * An import that the caller may not see is ST_NOT_FOUND. Threads: any.
 */
#ifndef INGEST_IMPORT_IMPORTS_H
#define INGEST_IMPORT_IMPORTS_H
#include <jansson.h>
#include <stdatomic.h>

#include "index/database.h"
#include "ingest/import/rejects.h"
#include "ingest/import/upload.h"
#include "ingest/write/outcome.h"
#include "schema/normalise.h"
#include "store/commit.h"
#include "store/peers/peers.h"

/* How to run an import. Everything that it points at is in its arena or its mapping. */
struct import_settings {
    struct rules rules; /* with `mapping` */
    struct mapping *mapping;
    const char *format, *encoding;
    struct write_options writing;
    bool dry_run, keep_rejects;
    struct arena arena;
};

void import_settings_free(struct import_settings *settings);

/* Who is asking, as an import shows it. */
struct importer {
    struct scope scope;
    const char *author;
    struct bytes hospital; /* a clinic's, whose tokens alone, beside an admin's, see the import */
};

/* `stopping` interrupts whatever is running. */
struct imports *imports_new(struct database *db, const atomic_bool *stopping);
void imports_free(struct imports *imports);

/* `*node` is empty unless another holds the import and is up. `*is_listed` says whether a cluster's
 * catalogue has it. It never waits. */
MUST_CHECK enum status imports_find_node(struct store *store, uint32_t number,
                                         struct node_name *node, bool *is_listed,
                                         struct error *err);

/* Starts an import with its first file, or with a number adds another. Takes over `upload`, even
 * on failure. */
MUST_CHECK enum status imports_add_file(struct imports *imports, const struct importer *importer,
                                        uint32_t *number, struct upload *upload, struct error *err);

/* These two queue the work, and return. `settings` is on the heap and is taken over, even on
 * failure. An import may be run until a run has begun to store rows. */
MUST_CHECK enum status imports_run(struct imports *imports, const struct importer *importer,
                                   uint32_t number, struct import_settings *settings,
                                   struct error *err);
MUST_CHECK enum status imports_undo(struct imports *imports, const struct importer *importer,
                                    uint32_t number, struct error *err);

/* Asks its run or undo, if there is one, to stop. */
MUST_CHECK enum status imports_stop(struct imports *imports, const struct scope *scope,
                                    uint32_t number, struct error *err);

/* Lets go of its uploads and rejects. */
MUST_CHECK enum status imports_release(struct imports *imports, const struct scope *scope,
                                       uint32_t number, struct error *err);

/* The same for every import, as an erasure needs: nothing says which files hold its patient. One
 * that is being worked on, or is waiting its turn, is let go when it ends. */
void imports_release_all(struct imports *imports);

/* The caller owns what these three give. The list is newest first, and without details. */
MUST_CHECK enum status imports_describe(struct imports *imports, const struct scope *scope,
                                        uint32_t number, json_t **description, struct error *err);
MUST_CHECK enum status imports_list(struct store *store, const struct scope *scope,
                                    json_t **descriptions, struct error *err);
MUST_CHECK enum status imports_rejects(struct imports *imports, const struct scope *scope,
                                       uint32_t number, struct rejects **rejects,
                                       struct error *err);

/* For a job: whether an undo of that import has been asked for, finished or not. */
MUST_CHECK enum status import_is_undone(struct txn *txn, uint32_t number, bool *is_undone,
                                        struct error *err);

/* Between these, no import runs and none is undone. The first waits for one that is. */
void imports_pause(struct imports *imports);
void imports_resume(struct imports *imports);
#endif
