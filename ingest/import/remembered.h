/* remembered.h: mappings that are remembered for a hospital and a set of headings.
 *
 * A recall lays out the tables of one import or batch. It reads each with what was given, on top of
 * what is remembered for the table's headings, and notes what the import would teach.
 *
 * A remembered mapping holds nothing of a patient's. It keeps only the constants that describe a
 * source, and no codes of a field that identifies. A header that is not evidently one may be a
 * patient's row, so its headings are kept only as keyed hashes.
 *
 * Threads: use a recall from one at a time.
 */
#ifndef INGEST_IMPORT_REMEMBERED_H
#define INGEST_IMPORT_REMEMBERED_H
#include <jansson.h>

#include "index/database.h"
#include "ingest/intake.h"
#include "records/scope.h"
#include "store/commit.h"

struct recall;

/* `rules` must have the mapping whose file is `mapping`, if there is one. With `pinned`, which is
 * an earlier recall's findings, those are used in place of the catalogue. All are borrowed. Free
 * the recall after the intakes that it has served. */
NEVER_NULL struct recall *recall_new(struct database *db, const struct scope *scope,
                                     const struct rules *rules, struct bytes mapping,
                                     const json_t *pinned);
void recall_free(struct recall *recall);

/* Makes an intake ask the recall. With NULL nothing is remembered. */
void recall_serve(struct recall *recall, struct intake_options *options);

/* Both are borrowed: what it found in the catalogue, and an array of the mappings that it used. */
json_t *recall_findings(const struct recall *recall);
json_t *recall_used(const struct recall *recall);

/* Remembers what was given, as taught by the import with that summary. */
void recall_teach(const struct recall *recall, const json_t *summary, struct txn *txn);

/* Forgets the mappings that an import taught, and counts them. */
MUST_CHECK enum status remembered_forget_import(struct txn *txn, uint32_t import, size_t *count,
                                                struct error *err);

/* The caller owns the list. A mapping outside the scope is ST_NOT_FOUND. */
MUST_CHECK enum status remembered_list(struct store *store, const struct scope *scope,
                                       json_t **list, struct error *err);
MUST_CHECK enum status remembered_forget(struct store *store, const struct scope *scope,
                                         struct bytes id, struct error *err);
#endif
