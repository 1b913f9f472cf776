/* constraint.h: a SQL comparison as conditions of the scan that every passing row meets. */
#ifndef QUERY_SQL_CONSTRAINT_H
#define QUERY_SQL_CONSTRAINT_H
#include "query/sql/access.h"

/* Whether some value would let it narrow a scan. */
bool sql_constraint_may_narrow(const struct sql_table *table,
                               const struct sql_constraint *constraint);

/* Adds what it safely can to `query`, with texts held by `arena`. False if no row can pass. */
bool sql_constraint_narrow(const struct sql_constraint *constraint, sqlite3_value *value,
                           struct scan_query *query, struct arena *arena);

/* Whether the built-in search finds patients by it. */
static inline bool sql_column_is_searched(const struct sql_column *column)
{
    return sql_column_is(column, FIELD_ID_NUMBER) || sql_column_is(column, FIELD_NAME) ||
           sql_column_is(column, FIELD_PHONE) || sql_column_is(column, FIELD_RECORD_NUMBER);
}

/* Borrowed until the value changes; nothing unless it is text. */
static inline struct bytes sql_value_text(sqlite3_value *value)
{
    if (sqlite3_value_type(value) != SQLITE_TEXT)
        return BYTES_NONE;
    const uint8_t *text = sqlite3_value_text(value);
    return bytes_at(text, text ? (size_t)sqlite3_value_bytes(value) : 0);
}
#endif
