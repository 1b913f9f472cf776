/* versions.h: every version of one record, voided or not (invariant 4). */
#ifndef QUERY_VERSIONS_H
#define QUERY_VERSIONS_H
#include "index/database.h"
#include "records/row.h"
#include "records/scope.h"
#include "schema/record.h"

/* Borrowed until the visit returns. */
struct record_version {
    const struct row *row;
    const struct record *record; /* what the caller may read of it; NULL for a void */
    struct bytes reason;         /* nothing for an analyst */
};

typedef enum status (*version_visit)(void *context, const struct record_version *version,
                                     struct error *err);

/* Oldest first. They are for an admin, an analyst and the record's own clinic; to anyone else, as
 * for a restricted patient, it is ST_NOT_FOUND. */
MUST_CHECK enum status versions_visit(struct database *db, const struct scope *scope,
                                      const struct rowkey *key, version_visit visit, void *context,
                                      struct error *err);
#endif
