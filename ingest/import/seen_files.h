/* seen_files.h: which imports have stored from a file with the same bytes. Threads: any. */
#ifndef INGEST_IMPORT_SEEN_FILES_H
#define INGEST_IMPORT_SEEN_FILES_H
#include "ingest/import/import_file.h"
#include "records/scope.h"
#include "store/commit.h"

/* Adds to the object `digests` a member for the file: its keyed digest, with its name as value. */
MUST_CHECK enum status seen_files_digest(struct store *store, const struct import_file *file,
                                         json_t *digests, struct error *err);

/* Appends to `earlier` {file, import, started} for each other import of those files that the scope
 * may see and that has not been undone. */
MUST_CHECK enum status seen_files_find(struct store *store, const struct scope *scope,
                                       uint32_t import, json_t *digests, json_t *earlier,
                                       struct error *err);

MUST_CHECK enum status seen_files_add(struct txn *txn, uint32_t import, json_t *digests,
                                      struct error *err);
#endif
