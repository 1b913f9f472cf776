/* functions.h: SQLite's text searches, in forms that keep to a deadline.
 *
 * SQLite cannot be interrupted inside a function, and its own take time in proportion to the
 * product of their arguments' lengths. These are linear, or bound the second length.
 */
#ifndef QUERY_SQL_FUNCTIONS_H
#define QUERY_SQL_FUNCTIONS_H
#include "query/sql/session.h"

/* Replaces instr, replace, like, glob and the trims of given characters. */
bool sql_functions_register(struct sql_session *session);
#endif
