/* table.h: the virtual tables: one for each item, and `patients`. */
#ifndef QUERY_SQL_TABLE_H
#define QUERY_SQL_TABLE_H
#include "query/sql/session.h"

#define SQL_PATIENTS "patients"

enum sql_source { SOURCE_COLUMN, SOURCE_ID, SOURCE_PATIENT, SOURCE_VERSION };

struct sql_column {
    const char *name;
    enum sql_source source;
    struct column column; /* of SOURCE_COLUMN */
    double divisor;       /* of a number with decimals; otherwise 0 */
    bool hidden;          /* from this caller */
};

/* Held by the session's arena. */
struct sql_table {
    sqlite3_vtab base;
    struct sql_session *session;
    const char *name;
    const struct dataset *dataset; /* for `patients`, any: it has only common fields */
    bool lists_patients;
    struct sql_column *columns;
    size_t column_count;
};

MUST_CHECK bool sql_tables_register(struct sql_session *session);

/* The dataset that has that table's fields; NULL if the table is not ours. */
const struct dataset *sql_table_dataset(struct database *db, const char *name);

/* ST_FORBIDDEN if the caller may not name the field. */
MUST_CHECK enum status sql_table_check_field(const struct sql_session *session,
                                             const struct field *field, struct error *err);

static inline bool sql_column_is(const struct sql_column *column, unsigned field)
{
    return column->source == SOURCE_COLUMN && column_is(&column->column, field);
}
#endif
