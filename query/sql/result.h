/* result.h: values between JSON and a prepared statement: parameters in, and rows out. */
#ifndef QUERY_SQL_RESULT_H
#define QUERY_SQL_RESULT_H
#include "query/sql/session.h"

/* ST_BAD_REQUEST unless the request has one value for each parameter. */
MUST_CHECK enum status sql_bind_params(struct sql_session *session, sqlite3_stmt *statement,
                                       struct error *err);

/* Runs the statement, and appends its result. */
MUST_CHECK enum status sql_result_write(struct sql_session *session, sqlite3_stmt *statement,
                                        struct buffer *out, struct error *err);

/* To the 15 digits that a double always holds, so that 70.1 + 70.2 is 140.3. */
static inline void sql_write_real(struct buffer *out, double number)
{
    buffer_printf(out, "%.15g", number);
}
#endif
