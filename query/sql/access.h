/* access.h: what SQLite hands down to the scan of one table: columns, constraints and order.
 *
 * SQLite checks every constraint again, so the scan may give more rows than pass but never fewer.
 * An order is taken over only where ours is exactly SQLite's. LIMIT and OFFSET are never
 * taken over: a scan that is not pulled does no work.
 */
#ifndef QUERY_SQL_ACCESS_H
#define QUERY_SQL_ACCESS_H
#include "query/sql/table.h"

#define SQL_ACCESS_MARK "scan" /* the idxStr of every plan of ours */

enum { ACCESS_MAX_CONSTRAINTS = SCAN_MAX_CONDITIONS / 2 }; /* one may need two conditions */
enum { ACCESS_MAX_GROUPS = 8 };

struct sql_constraint {
    const struct sql_column *column;
    int op;       /* SQLITE_INDEX_CONSTRAINT_* */
    bool is_list; /* its value is a whole IN list */
};

struct sql_grouping {
    size_t column; /* its position in the table */
    bool descending;
};

/* Lasts as long as the statement. */
struct sql_access {
    const struct sql_table *table;
    struct sql_constraint constraints[ACCESS_MAX_CONSTRAINTS]; /* one for each value of xFilter */
    size_t constraint_count;
    uint64_t columns_used;
    enum scan_order order;
    const char *sort;
    uint64_t rows_wanted;
    struct sql_grouping
        groups[ACCESS_MAX_GROUPS]; /* the order to give the scan's rows (group_by.h) */
    size_t group_count;
    struct sql_usage *usage; /* query_plan.c's */
};

int sql_access_offer(sqlite3_vtab *base, sqlite3_index_info *info); /* xBestIndex */

/* Whether the statement uses the column at that position, and its caller may. */
bool sql_access_reads(const struct sql_access *access, size_t column);

/* Appends the columns in use, as scan_query.fields lists them. */
void sql_access_fields(const struct sql_access *access, struct buffer *out);
#endif
