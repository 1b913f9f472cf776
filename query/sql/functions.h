/* functions.h: the functions that stand in for SQLite's own.
 *
 * SQLite cannot be interrupted inside a function. Its text searches take time in proportion to the
 * product of their arguments' lengths; these are linear, or bound the second length. Others are
 * passed on to SQLite once their arguments are known to be harmless. For dates, see times.h.
 */
#ifndef QUERY_SQL_FUNCTIONS_H
#define QUERY_SQL_FUNCTIONS_H
#include "query/sql/session.h"

bool sql_functions_register(struct sql_session *session);
#endif
