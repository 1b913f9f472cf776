/* group_by.h: a scan's rows, brought together for GROUP BY.
 *
 * SQLite would sort them all, and hold some fifty bytes for each. Here a group's rows are packed
 * into chunks, a few bytes each, and only the chunks go through store/files/sorter.h. SQLite then
 * computes the aggregates.
 */
#ifndef QUERY_SQL_GROUP_BY_H
#define QUERY_SQL_GROUP_BY_H
#include "query/sql/access.h"
#include "query/sql/cell.h"

struct sql_groups *sql_groups_new(const struct sql_access *access);
void sql_groups_free(struct sql_groups *groups);

MUST_CHECK enum status sql_groups_add(struct sql_groups *groups, const struct scan_row *row,
                                      struct error *err);

/* Once all are added. Goes to the next row in the access's order, if there is one. */
MUST_CHECK enum status sql_groups_next(struct sql_groups *groups, bool *has_row, struct error *err);

/* Of that row, until the next. */
struct sql_cell sql_groups_cell(const struct sql_groups *groups, size_t column);
#endif
