/* datasets.h: users' own dataset files, which the catalogue keeps by their item's name.
 * Threads: any. */
#ifndef INDEX_DATASETS_H
#define INDEX_DATASETS_H
#include "index/database.h"
#include "schema/dataset.h"

/* Keeps the schema up with them. Indexes are defined on them, so this comes first. */
MUST_CHECK enum status datasets_watch(struct database *db, struct error *err);

/* Whether datasets_save would take `file` as that item's: as schema_check, and ST_CONFLICT if a
 * field has the name of an index's expression. */
MUST_CHECK enum status datasets_check(struct database *db, struct bytes item, struct bytes file,
                                      struct error *err);

/* The file is durable before any record can be read or written by it. */
MUST_CHECK enum status datasets_save(struct database *db, struct bytes item, struct bytes file,
                                     struct error *err);
#endif
