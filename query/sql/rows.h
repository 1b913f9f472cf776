/* rows.h: SQLite's cursor over a scan. The functions are those of a sqlite3_module. */
#ifndef QUERY_SQL_ROWS_H
#define QUERY_SQL_ROWS_H
#include <sqlite3.h>

int sql_rows_open(sqlite3_vtab *base, sqlite3_vtab_cursor **opened);
int sql_rows_close(sqlite3_vtab_cursor *base);
int sql_rows_filter(sqlite3_vtab_cursor *base, int number, const char *mark, int count,
                    sqlite3_value **values);
int sql_rows_next(sqlite3_vtab_cursor *base);
int sql_rows_ended(sqlite3_vtab_cursor *base);
int sql_rows_column(sqlite3_vtab_cursor *base, sqlite3_context *result, int position);
#endif
