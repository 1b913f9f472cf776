/* insert.h: INSERT and UPSERT. Rows are normalised as SQLite makes them, and written together once
 * it has made the last, so a statement stores all of them or none. */
#ifndef QUERY_SQL_INSERT_H
#define QUERY_SQL_INSERT_H
#include "index/lexer.h"
#include "query/sql/session.h"

/* Sets the session's `insertion`. `lexer` is just past the statement's first word. */
void sql_insert_start(struct sql_session *session, bool corrects, struct lexer lexer);
void sql_insert_free(struct sql_insertion *insertion);

int sql_insert_row(sqlite3_vtab *base, int count, sqlite3_value **values,
                   sqlite3_int64 *rowid); /* xUpdate */

/* Writes the rows, waits until they are durable, and appends the counts as a result. */
MUST_CHECK enum status sql_insert_commit(struct sql_session *session, struct buffer *out,
                                         struct error *err);
#endif
