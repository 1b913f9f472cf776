/* builtin.h: calling one of SQLite's own functions from ours of the same name.
 * Ours hides it on the statement's connection, so it is called on a second, which has no tables. */
#ifndef QUERY_SQL_BUILTIN_H
#define QUERY_SQL_BUILTIN_H
#include "query/sql/session.h"

enum { SQL_MAX_ARGUMENTS = 127 };

/* A value, or else a text that lasts until the call returns. */
struct sql_argument {
    sqlite3_value *value;
    const char *text;
};

/* The name by which one of our functions was called. */
static inline const char *sql_call_name(sqlite3_context *call)
{
    return sqlite3_user_data(call);
}

/* The result lasts until the next call. NULL once `call` has been given an error instead. */
sqlite3_value *sql_builtin_call(sqlite3_context *call, const char *name,
                                const struct sql_argument *arguments, size_t count);

/* Answers `call` as SQLite's own would have. */
void sql_builtin_forward(sqlite3_context *call, const char *name, int count,
                         sqlite3_value **values);

void sql_builtins_close(struct sql_session *session);
#endif
