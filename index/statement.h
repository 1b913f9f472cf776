/* statement.h: the SQL statements about indexes.
 *
 *     CREATE [LOCAL | GLOBAL] INDEX [IF NOT EXISTS] name ON item (column, ...) [INCLUDE (field,
 * ...)] DROP INDEX [IF EXISTS] name [ON item] ALTER INDEX name [ON item] REBUILD UPDATE STATISTICS
 * [item]
 */
#ifndef INDEX_STATEMENT_H
#define INDEX_STATEMENT_H
#include <stdatomic.h>

#include "index/database.h"
#include "records/scope.h"

/* Whether `text` starts as one of these does. */
bool index_statement_is(struct bytes text);

/* Only an admin may. It returns once an index is usable, or with ST_BUSY once `*give_up` is set,
 * so do not call it where a query's deadline applies. */
MUST_CHECK enum status index_statement_run(struct database *db, const struct scope *scope,
                                           struct bytes text, const atomic_bool *give_up,
                                           struct error *err);
#endif
