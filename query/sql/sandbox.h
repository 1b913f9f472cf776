/* sandbox.h: a connection on which a stranger's statement can run.
 *
 * Its only files are sealed temporary ones, it draws on the request's allowance and stops with it,
 * its clock is in the store's zone, and it may do only what the authorizer lists.
 */
#ifndef QUERY_SQL_SANDBOX_H
#define QUERY_SQL_SANDBOX_H
#include "query/sql/session.h"

/* Gives the session its connection, with the tables. Close it on this thread, even on failure. */
MUST_CHECK enum status sandbox_open(struct sql_session *session, struct error *err);
void sandbox_close(struct sql_session *session);

/* A bare connection for this thread's statement. Close it even on failure. */
bool sandbox_connect(sqlite3 **connection);

/* Sets `err` to say which statements there are. */
enum status sandbox_unsupported(struct error *err);
#endif
