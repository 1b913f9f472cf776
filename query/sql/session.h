/* session.h: what the parts of one running statement share. */
#ifndef QUERY_SQL_SESSION_H
#define QUERY_SQL_SESSION_H
#include <sqlite3.h>

#include "base/clock.h"
#include "query/scan/scan.h"
#include "query/sql/sql.h"

struct sql_session {
    struct database *db;
    const struct sql_request *request;
    int utc_offset_minutes;
    int64_t now_ms; /* the same throughout */
    sqlite3 *connection;
    struct sql_builtins *builtins; /* these two are NULL until they are needed */
    struct spill *spill;
    struct arena arena;

    /* SQLite carries only a code out of a callback, so the first cause waits here. */
    struct error failure;
    bool must_stop; /* for that cause, even if SQLite would go on */
    bool trusted;   /* the authorizer lets our own statements pass */

    bool has_limit, has_right_join, explains, writes;
    struct scan_snapshot snapshot; /* taken by the first scan, and shared by all */
    bool has_snapshot;
    size_t open_cursors;
    size_t aggregate_count; /* in the statement being prepared */

    struct sql_access **accesses; /* every plan offered to SQLite, by its idxNum */
    size_t access_count, access_capacity;
    struct sql_insertion *insertion; /* NULL under EXPLAIN */
};

/* Keeps `err` unless a cause is known already, and returns a code for SQLite. */
static inline int session_fail(struct sql_session *session, const struct error *err)
{
    if (session->failure.status == ST_OK)
        session->failure = *err;
    return SQLITE_ERROR;
}

/* The same, where SQLite might take the failure for one that it can do without. */
static inline void session_stop(struct sql_session *session, const struct error *err)
{
    session_fail(session, err);
    session->must_stop = true;
}

/* False, with the cause kept, once the statement must stop, or would have to with `bytes` more. */
bool session_has_room(struct sql_session *session, size_t bytes);

static inline bool session_may_go_on(struct sql_session *session)
{
    return session_has_room(session, 0);
}

/* As scan_open, with the caller's scope and the statement's snapshot. */
MUST_CHECK enum status session_scan(struct sql_session *session, struct scan_query *query,
                                    struct scan **scan, struct error *err);

/* Every scan must have been closed. */
void session_end_reading(struct sql_session *session);

/* Explains why a call on the connection has just failed. */
enum status session_error(struct sql_session *session, struct error *err);
#endif
