/* heap.h: SQLite's allocator, which is also what keeps it within bounds while it prepares.
 *
 * SQLite cannot be interrupted then, and has no limit on how deep it goes. But it allocates at
 * every turn, and unwinds when that fails. So an allocation is refused once the request must stop,
 * or the statement has grown too deep or too large.
 */
#ifndef QUERY_SQL_HEAP_H
#define QUERY_SQL_HEAP_H
#include "query/sql/session.h"

/* Once, before any other use of SQLite. */
void sql_heap_install(void);

/* SQLite's allocator, clock and files take no context, so they find the statement through its
 * thread. NULL ends it. */
void sql_heap_enter(struct sql_session *session);
struct sql_session *sql_heap_session(void);

/* As sqlite3_prepare_v2. ST_TOO_LARGE if the statement is too deep or too large once expanded. */
MUST_CHECK enum status sql_prepare(struct sql_session *session, const char *text,
                                   sqlite3_stmt **statement, const char **rest, struct error *err);
#endif
