/* villages.h: the hospitals that a roster's townships and villages mean.
 *
 *     villages_place each record; if villages_enter has entered any, read every record again
 *
 * A village that is not in the tree is noted, and its parent stands in for it meanwhile. So a dry
 * run, or a file that cannot be read to its end, enters nothing. Threads: any may place at once. */
#ifndef INGEST_VILLAGES_H
#define INGEST_VILLAGES_H
#include <jansson.h>

#include "index/database.h"
#include "ingest/intake.h"
#include "records/scope.h"

enum { VILLAGES_NEW_LIMIT = 2000 }; /* that one import or batch may add */

/* `scope` is the sender's. It is borrowed, and villages_enter brings it up to date. */
NEVER_NULL struct villages *villages_new(struct database *db, struct scope *scope);
void villages_free(struct villages *villages);

/* For a row that has `levels`: `*placed` becomes its record, at the hospital that they mean.
 * `*shown` is how that hospital is or will be shown. `*doubt` is set if there is a warning.
 * ST_BAD_REQUEST casts doubt on the whole table; other errors concern this record alone. */
MUST_CHECK enum status villages_place(struct villages *villages, const struct intake_row *row,
                                      struct record *placed, struct bytes *shown,
                                      struct finding *doubt, struct error *err);

/* Appends to a JSON list the texts of those that are new. */
void villages_list_new(const struct villages *villages, json_t *texts);

/* Enters those that are new, if there are any, all or none. */
MUST_CHECK enum status villages_enter(struct villages *villages, bool *entered, struct error *err);
#endif
