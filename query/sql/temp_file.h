/* temp_file.h: the files in which SQLite sorts and keeps temporary tables, all in one spill. */
#ifndef QUERY_SQL_TEMP_FILE_H
#define QUERY_SQL_TEMP_FILE_H
#include "query/sql/session.h"

enum { SQL_PAGE_BYTES = 4096 };

struct sql_temp_file {
    sqlite3_file base;
    struct sql_session *session;
    struct spill_file *content;
};

/* SQLite closes it, through `base`. */
void sql_temp_file_open(struct sql_temp_file *file, struct sql_session *session);
#endif
