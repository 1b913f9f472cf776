#include "query/sql/rows.h"

#include <stdlib.h>

#include "query/scan/mask.h"
#include "query/sql/constraint.h"
#include "query/sql/group_by.h"
#include "query/sql/query_plan.h"

struct sql_rows {
    sqlite3_vtab_cursor base;
    const struct sql_table *table;
    struct sql_session *session;
    struct sql_access *access;
    struct buffer fields, text;
    struct arena arena; /* of one filter */
    struct scan *scan;
    const struct scan_row *row;
    struct sql_groups *groups; /* while it has a row, in place of those two */

    /* A search shows the spelling that it matched, but a table's row must not depend on the
     * question. So a patient who was searched for is read again by key. */
    bool rereads;
    struct scan *reread;
};

int sql_rows_open(sqlite3_vtab *base, sqlite3_vtab_cursor **opened)
{
    const struct sql_table *table = (const struct sql_table *)base;
    if (table->session->open_cursors == SQL_MAX_OPEN_TABLES) {
        struct error err;
        error_set(&err, ST_TOO_LARGE, "the statement reads more than %d tables",
                  SQL_MAX_OPEN_TABLES);
        return session_fail(table->session, &err);
    }
    table->session->open_cursors++;
    struct sql_rows *rows = mem_zeroed(1, sizeof *rows);
    rows->table = table;
    rows->session = table->session;
    *opened = &rows->base;
    return SQLITE_OK;
}

static void end_scan(struct sql_rows *rows, struct scan **scan)
{
    if (*scan && rows->session->explains)
        sql_explain_note(rows->session, rows->access, *scan);
    scan_close(*scan);
    *scan = NULL;
}

static void end_scans(struct sql_rows *rows)
{
    end_scan(rows, &rows->reread);
    end_scan(rows, &rows->scan);
    sql_groups_free(rows->groups);
    rows->row = NULL;
    rows->groups = NULL;
}

int sql_rows_close(sqlite3_vtab_cursor *base)
{
    struct sql_rows *rows = (struct sql_rows *)base;
    end_scans(rows);
    rows->session->open_cursors--;
    buffer_free(&rows->fields);
    buffer_free(&rows->text);
    arena_free(&rows->arena);
    free(rows);
    return SQLITE_OK;
}

/* The scan refuses a value that no record could hold, such as an unknown code, where SQL just finds
 * no row. Such conditions are left to SQLite. */
static enum status open_scan(struct sql_rows *rows, struct scan_query *query, struct error *err)
{
    enum status st = session_scan(rows->session, query, &rows->scan, err);
    if (st != ST_BAD_REQUEST && st != ST_CONFLICT && st != ST_INVALID)
        return st;
    struct scan_query trial = *query;
    size_t kept = 0;
    for (size_t i = 0; i < query->condition_count; i++) {
        struct scan *scan = NULL;
        trial.conditions[0] = query->conditions[i];
        trial.condition_count = 1;
        if (session_scan(rows->session, &trial, &scan, err) == ST_OK)
            query->conditions[kept++] = query->conditions[i];
        scan_close(scan);
    }
    query->condition_count = kept;
    return session_scan(rows->session, query, &rows->scan, err);
}

static enum status reread_patient(struct sql_rows *rows, struct error *err)
{
    struct scan_query query = {.has_patient = true,
                               .patient = rows->row->key.patient,
                               .fields = buffer_bytes(&rows->fields),
                               .order = SCAN_PATIENTS};
    end_scan(rows, &rows->reread);
    enum status st = session_scan(rows->session, &query, &rows->reread, err);
    return st == ST_OK ? scan_next(rows->reread, &rows->row, err) : st;
}

static int pull_row(struct sql_rows *rows)
{
    struct error err;
    if (scan_next(rows->scan, &rows->row, &err) != ST_OK ||
        (rows->rereads && rows->row && reread_patient(rows, &err) != ST_OK))
        return session_fail(rows->session, &err);
    return SQLITE_OK;
}

static int group_rows(struct sql_rows *rows)
{
    int result = SQLITE_OK;
    struct error err;
    rows->groups = sql_groups_new(rows->access);
    while ((result = pull_row(rows)) == SQLITE_OK && rows->row)
        if (sql_groups_add(rows->groups, rows->row, &err) != ST_OK)
            return session_fail(rows->session, &err);
    return result;
}

int sql_rows_filter(sqlite3_vtab_cursor *base, int number, const char *mark, int count,
                    sqlite3_value **values)
{
    (void)mark;
    struct sql_rows *rows = (struct sql_rows *)base;
    end_scans(rows);
    arena_reset(&rows->arena);
    if (!session_may_go_on(rows->session))
        return SQLITE_INTERRUPT;
    struct sql_access *access = rows->session->accesses[number];
    if (rows->access != access) {
        rows->access = access;
        rows->fields.len = 0;
        sql_access_fields(access, &rows->fields);
    }
    struct scan_query query = {.item = rows->table->lists_patients ? NULL : rows->table->dataset,
                               .fields = buffer_bytes(&rows->fields),
                               .order = access->order,
                               .sort = bytes_of(access->sort),
                               .rows_wanted = access->rows_wanted};
    for (int i = 0; i < count; i++)
        if (!sql_constraint_narrow(&access->constraints[i], values[i], &query, &rows->arena))
            return SQLITE_OK;
    struct error err;
    if (open_scan(rows, &query, &err) != ST_OK)
        return session_fail(rows->session, &err);
    rows->rereads = rows->table->lists_patients && query.condition_count;
    int result = access->group_count ? group_rows(rows) : SQLITE_OK;
    return result == SQLITE_OK ? sql_rows_next(base) : result;
}

int sql_rows_next(sqlite3_vtab_cursor *base)
{
    struct sql_rows *rows = (struct sql_rows *)base;
    if (!rows->groups)
        return pull_row(rows);
    struct error err;
    bool has_row = false;
    if (sql_groups_next(rows->groups, &has_row, &err) != ST_OK)
        return session_fail(rows->session, &err);
    if (!has_row)
        end_scans(rows);
    return SQLITE_OK;
}

int sql_rows_ended(sqlite3_vtab_cursor *base)
{
    const struct sql_rows *rows = (struct sql_rows *)base;
    return !rows->row && !rows->groups;
}

int sql_rows_column(sqlite3_vtab_cursor *base, sqlite3_context *result, int position)
{
    struct sql_rows *rows = (struct sql_rows *)base;
    const struct sql_column *column = &rows->table->columns[position];
    struct error err;
    /* JOIN ... USING names a column without asking the authorizer. */
    if (column->hidden && mask_check_column(rows->table->dataset, &column->column, &err) != ST_OK)
        return session_fail(rows->session, &err);
    sql_cell_give(rows->groups ? sql_groups_cell(rows->groups, (size_t)position)
                               : sql_cell_read(rows->table, column, rows->row, &rows->text),
                  column, result);
    return SQLITE_OK;
}
