/* cell.h: one column of one row, as SQL sees it. */
#ifndef QUERY_SQL_CELL_H
#define QUERY_SQL_CELL_H
#include "query/sql/table.h"

enum cell_kind {
    CELL_NULL,
    CELL_NUMBER,       /* scaled, if its column has a divisor */
    CELL_TEXT,         /* borrowed from the row */
    CELL_LASTING_TEXT, /* it outlasts the statement */
    CELL_ENDED_TEXT,   /* borrowed, and a terminator follows it */
};

struct sql_cell {
    enum cell_kind kind;
    int64_t number;
    struct bytes text;
};

/* Its text may be borrowed from `scratch`, which is emptied first. */
struct sql_cell sql_cell_read(const struct sql_table *table, const struct sql_column *column,
                              const struct scan_row *row, struct buffer *scratch);

void sql_cell_give(struct sql_cell cell, const struct sql_column *column, sqlite3_context *result);
#endif
