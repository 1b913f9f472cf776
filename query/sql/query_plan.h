/* query_plan.h: the answer to EXPLAIN: SQLite's steps, and what each table's scans read. */
#ifndef QUERY_SQL_QUERY_PLAN_H
#define QUERY_SQL_QUERY_PLAN_H
#include "query/sql/access.h"

/* Adds a scan that is about to be closed to its access's totals. */
void sql_explain_note(struct sql_session *session, struct sql_access *access,
                      const struct scan *scan);

/* Appends the result of EXPLAIN for `text`, which has been run and finalized. */
MUST_CHECK enum status sql_explain_write(struct sql_session *session, const char *text,
                                         struct buffer *out, struct error *err);
#endif
