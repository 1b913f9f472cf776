/* complexity.h: limits on the shape of a statement, where SQLite could not be stopped in time. */
#ifndef QUERY_SQL_COMPLEXITY_H
#define QUERY_SQL_COMPLEXITY_H
#include "query/sql/session.h"

/* Before SQLite reads it: ST_TOO_LARGE for too much of the nesting that its own limits miss. It
 * may put each WITH table or window within the last, and measures depth afresh at each COLLATE. */
MUST_CHECK enum status sql_check_nesting(const char *text, struct error *err);

/* SQLite can be interrupted only where its program jumps, and any instruction on the way there may
 * go through the whole of a value. So a program with very many gets a lower limit on values. */
MUST_CHECK enum status sql_limit_values(struct sql_session *session, sqlite3_stmt *statement,
                                        struct error *err);
#endif
