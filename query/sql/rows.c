#include "query/sql/rows.h"

#include <stdlib.h>

#include "base/calendar.h"
#include "query/sql/constraint.h"
#include "query/sql/explain.h"
#include "schema/render.h"

struct sql_rows {
    sqlite3_vtab_cursor base;
    const struct sql_table *table;
    struct sql_session *session;
    struct sql_access *access;
    struct buffer fields, text;
    struct arena arena; /* of one filter */
    struct scan *scan;
    const struct scan_row *row;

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
    rows->row = NULL;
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
    return sql_rows_next(base);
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

int sql_rows_next(sqlite3_vtab_cursor *base)
{
    struct sql_rows *rows = (struct sql_rows *)base;
    struct error err;
    if (scan_next(rows->scan, &rows->row, &err) != ST_OK ||
        (rows->rereads && rows->row && reread_patient(rows, &err) != ST_OK))
        return session_fail(rows->session, &err);
    return SQLITE_OK;
}

int sql_rows_ended(sqlite3_vtab_cursor *base)
{
    return !((struct sql_rows *)base)->row;
}

/* As SQLite writes times, with no offset for its date functions to undo. Midnight is a bare date,
 * however it was sent, so that texts sort as the times do. */
static void write_time(struct buffer *out, int64_t time_ms, int utc_offset_minutes)
{
    int32_t day = calendar_local_day(time_ms, utc_offset_minutes);
    int ms = (int)(time_ms - calendar_midnight_ms(day, utc_offset_minutes));
    calendar_write_date(out, day);
    if (!ms)
        return;
    int parts[] = {ms / 3600000, ms / 60000 % 60, ms / 1000 % 60};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        uint8_t *at = buffer_extend(out, 3);
        at[0] = i ? ':' : ' ';
        at[1] = (uint8_t)('0' + parts[i] / 10);
        at[2] = (uint8_t)('0' + parts[i] % 10);
    }
    if (ms % 1000)
        buffer_printf(out, ".%03d", ms % 1000);
}

/* With its terminator, which saves SQLite a second copy before most functions. */
static void give_written(struct sql_rows *rows, sqlite3_context *result)
{
    sqlite3_result_text(result, buffer_text(&rows->text), -1, SQLITE_TRANSIENT);
    rows->text.len = 0;
}

static void give_value(struct sql_rows *rows, const struct sql_column *column, union value value,
                       sqlite3_context *result)
{
    const struct field *field = column->column.field;
    switch (field->type) {
    case TYPE_NUMBER:
    case TYPE_BOOLEAN:
        if (column->divisor > 0)
            sqlite3_result_double(result, (double)value.number / column->divisor);
        else
            sqlite3_result_int64(result, value.number);
        return;
    case TYPE_TEXT:
        sqlite3_result_text(result, (const char *)value.text.data, (int)value.text.len,
                            SQLITE_TRANSIENT);
        return;
    case TYPE_CODE:
        /* The row's own table, which is longer if the dataset has been replaced meanwhile. */
        value.text = rows->row->record.dataset->fields[field->number]
                         ->codes->codes[value.number]
                         .text[LABELS_NONE];
        sqlite3_result_text(result, (const char *)value.text.data, (int)value.text.len,
                            SQLITE_STATIC);
        return;
    case TYPE_ITEM:
        sqlite3_result_text(result, rows->table->name, -1, SQLITE_STATIC);
        return;
    case TYPE_TIME:
        write_time(&rows->text, value.number, rows->session->utc_offset_minutes);
        break;
    case TYPE_DATE:
        calendar_write_date(&rows->text, (int32_t)value.number);
        break;
    default:
        render_field_json(&rows->text, &rows->row->record, field->number,
                          &(struct render_options){0});
    }
    give_written(rows, result);
}

int sql_rows_column(sqlite3_vtab_cursor *base, sqlite3_context *result, int position)
{
    struct sql_rows *rows = (struct sql_rows *)base;
    const struct sql_column *column = &rows->table->columns[position];
    const struct scan_row *row = rows->row;
    union value value;
    struct error err;
    if (column->source == SOURCE_VERSION) {
        sqlite3_result_int64(result, row->version);
    } else if (column->source != SOURCE_COLUMN) {
        buffer_add_hex(
            &rows->text,
            bytes_at(&row->key, column->source == SOURCE_ID ? ROWKEY_BYTES : PATIENT_BYTES));
        give_written(rows, result);
    } else if (column->hidden &&
               sql_table_check_field(rows->session, column->column.field, &err) != ST_OK) {
        /* JOIN ... USING names a column without asking the authorizer. */
        return session_fail(rows->session, &err);
    } else if (column_value(&column->column, &row->record, &value)) {
        give_value(rows, column, value, result);
    }
    return SQLITE_OK;
}
