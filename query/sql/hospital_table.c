#include "query/sql/hospital_table.h"

#include <stdlib.h>

#include "records/hospitals.h"

#define DECLARATION                                                                             \
    "CREATE TABLE x(hospital TEXT PRIMARY KEY, code TEXT, name TEXT, parent TEXT, closed TEXT," \
    " depth INTEGER) WITHOUT ROWID"
enum { COLUMN_HOSPITAL = 0, COLUMN_DEPTH = 5 };

/* Held by the session's arena. */
struct hospital_table {
    sqlite3_vtab base;
    const struct hierarchy *hierarchy;
    const struct hospital_entry **rows; /* in the order of their texts, and then NULL */
    size_t count;
};

struct hospital_cursor {
    sqlite3_vtab_cursor base;
    const struct hospital_entry *const *row, *const *end;
};

static int connect_table(sqlite3 *connection, void *context, int count, const char *const *names,
                         sqlite3_vtab **connected, char **message)
{
    (void)count, (void)names, (void)message;
    struct sql_session *session = context;
    struct hospital_table *table = arena_zeroed(&session->arena, 1, sizeof *table);
    table->hierarchy = hierarchy_now(session->db->hierarchy);
    table->rows = hospitals_list(table->hierarchy, &session->request->scope, &session->arena);
    while (table->rows[table->count])
        table->count++;
    *connected = &table->base;
    session->trusted = true;
    int result = sqlite3_declare_vtab(connection, DECLARATION);
    session->trusted = false;
    return result;
}

static int disconnect_table(sqlite3_vtab *table)
{
    (void)table;
    return SQLITE_OK;
}

/* A join on `hospital` seeks its row. A plan's number is none of those in `session->accesses`. */
static int offer_plan(sqlite3_vtab *table, sqlite3_index_info *plan)
{
    plan->idxNum = -1;
    plan->estimatedRows = (sqlite3_int64)((struct hospital_table *)table)->count + 1;
    for (int i = 0; i < plan->nConstraint; i++) {
        const struct sqlite3_index_constraint *constraint = &plan->aConstraint[i];
        if (constraint->usable && constraint->iColumn == COLUMN_HOSPITAL &&
            constraint->op == SQLITE_INDEX_CONSTRAINT_EQ &&
            !sqlite3_stricmp(sqlite3_vtab_collation(plan, i), "BINARY")) {
            plan->aConstraintUsage[i].argvIndex = 1;
            plan->estimatedRows = 1;
            break;
        }
    }
    plan->estimatedCost = (double)plan->estimatedRows;
    return SQLITE_OK;
}

static int open_cursor(sqlite3_vtab *table, sqlite3_vtab_cursor **cursor)
{
    (void)table;
    *cursor = mem_zeroed(1, sizeof(struct hospital_cursor));
    return SQLITE_OK;
}

static int close_cursor(sqlite3_vtab_cursor *cursor)
{
    free(cursor);
    return SQLITE_OK;
}

static int compare_to_row(const void *text, const void *row)
{
    return bytes_compare(*(const struct bytes *)text,
                         (*(const struct hospital_entry *const *)row)->text);
}

static int start_rows(sqlite3_vtab_cursor *base, int plan, const char *text, int count,
                      sqlite3_value **values)
{
    (void)plan, (void)text;
    struct hospital_cursor *cursor = (struct hospital_cursor *)base;
    const struct hospital_table *table = (const struct hospital_table *)base->pVtab;
    cursor->row = table->rows;
    cursor->end = table->rows + table->count;
    if (count && sqlite3_value_type(*values) == SQLITE_TEXT) {
        struct bytes sought = {.data = sqlite3_value_text(*values)};
        sought.len = (size_t)sqlite3_value_bytes(*values);
        cursor->row = bsearch(&sought, table->rows, table->count, sizeof(void *), compare_to_row);
        cursor->end = cursor->row ? cursor->row + 1 : NULL;
    }
    return SQLITE_OK;
}

static int next_row(sqlite3_vtab_cursor *cursor)
{
    ((struct hospital_cursor *)cursor)->row++;
    return SQLITE_OK;
}

static int has_ended(sqlite3_vtab_cursor *cursor)
{
    return ((struct hospital_cursor *)cursor)->row == ((struct hospital_cursor *)cursor)->end;
}

static int read_column(sqlite3_vtab_cursor *cursor, sqlite3_context *result, int column)
{
    const struct hierarchy *hierarchy = ((const struct hospital_table *)cursor->pVtab)->hierarchy;
    const struct hospital_entry *row = *((struct hospital_cursor *)cursor)->row;
    const struct hospital_key *parent = hierarchy_parent(hierarchy, &row->key);
    if (column == COLUMN_DEPTH) {
        size_t depth = 0;
        for (; parent && depth < hierarchy->key_count; parent = hierarchy_parent(hierarchy, parent))
            depth++;
        sqlite3_result_int(result, (int)depth);
        return SQLITE_OK;
    }
    const struct bytes texts[] = {row->text, row->code, row->name,
                                  parent ? hierarchy_entry(hierarchy, parent)->text : BYTES_NONE,
                                  row->closed};
    if (texts[column].len)
        sqlite3_result_text(result, (const char *)texts[column].data, (int)texts[column].len,
                            SQLITE_STATIC);
    return SQLITE_OK;
}

bool sql_hospitals_register(struct sql_session *session)
{
    static const sqlite3_module module = {
        .xConnect = connect_table,
        .xDisconnect = disconnect_table,
        .xBestIndex = offer_plan,
        .xOpen = open_cursor,
        .xClose = close_cursor,
        .xFilter = start_rows,
        .xNext = next_row,
        .xEof = has_ended,
        .xColumn = read_column,
    };
    return sqlite3_create_module(session->connection, SQL_HOSPITALS, &module, session) == SQLITE_OK;
}
