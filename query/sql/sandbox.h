/* sandbox.h: a connection on which a stranger's statement can run.
 *
 * It has no file system, its memory is counted, it stops at the deadline, its clock and "localtime"
 * are the store's zone, and it may do only what the authorizer lists.
 */
#ifndef QUERY_SQL_SANDBOX_H
#define QUERY_SQL_SANDBOX_H
#include "query/sql/session.h"

/* Gives the session its connection, with the tables. Close it on this thread, even on failure. */
MUST_CHECK enum status sandbox_open(struct sql_session *session, struct error *err);
void sandbox_close(struct sql_session *session);

/* Counts memory of ours toward the limits of this thread's statement. False if they refuse it. */
MUST_CHECK bool sandbox_charge(size_t size);
void sandbox_refund(size_t size);

/* Sets `err` to say which statements there are. */
enum status sandbox_unsupported(struct error *err);
#endif
