/* sql.h: one SQL statement, run by SQLite over virtual tables that read through the scan.
 * Threads: any number of statements may run at once, each on one thread from start to end. */
#ifndef QUERY_SQL_SQL_H
#define QUERY_SQL_SQL_H
#include <jansson.h>

#include "index/database.h"
#include "records/scope.h"
#include "schema/normalise.h"

enum {
    SQL_MAX_STATEMENT_BYTES = 1 << 20,
    SQL_MAX_VALUE_BYTES = 256 << 10,
    SQL_MAX_RESULT_ROWS = 100000,
    SQL_MAX_RESULT_MIB = 64,
    SQL_MAX_WRITTEN_ROWS = 10000,
    SQL_MAX_OPEN_TABLES = 64,
};

struct sql_request {
    struct scope scope;
    struct rules rules;   /* for the rows that it writes */
    const char *text;     /* UTF-8. Those about indexes belong to index/statement.h */
    const json_t *params; /* an array for ?, an object for :name, or NULL */
    struct bytes reason;  /* kept with each correction */
};

/* Appends {"columns": [...], "rows": [[...]]}. After a failure `out` holds nothing of use, and
 * nothing has been written. An error quotes no literal. It stops when allowance_check says so. */
MUST_CHECK enum status sql_run(struct database *db, const struct sql_request *request,
                               struct buffer *out, struct error *err);

/* Whether `text` ends with a semicolon that is in no string or comment. */
bool sql_is_complete(const char *text);
#endif
