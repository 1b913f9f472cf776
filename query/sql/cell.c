#include "query/sql/cell.h"

#include "base/calendar.h"
#include "schema/render.h"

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

static struct sql_cell written(struct buffer *scratch)
{
    return (struct sql_cell){CELL_ENDED_TEXT, .text = bytes_at(buffer_text(scratch), scratch->len)};
}

static struct sql_cell cell_of_value(const struct sql_table *table, const struct field *field,
                                     union value value, const struct record *record,
                                     struct buffer *scratch)
{
    switch (field->type) {
    case TYPE_NUMBER:
    case TYPE_BOOLEAN:
        return (struct sql_cell){CELL_NUMBER, .number = value.number};
    case TYPE_TEXT:
        return (struct sql_cell){CELL_TEXT, .text = value.text};
    case TYPE_CODE:
        /* The row's own table, which is longer if the dataset has been replaced meanwhile. */
        value.text =
            record->dataset->fields[field->number]->codes->codes[value.number].text[LABELS_NONE];
        return (struct sql_cell){CELL_LASTING_TEXT, .text = value.text};
    case TYPE_ITEM:
        return (struct sql_cell){CELL_LASTING_TEXT, .text = bytes_of(table->name)};
    case TYPE_TIME:
        write_time(scratch, value.number, table->session->utc_offset_minutes);
        break;
    case TYPE_DATE:
        calendar_write_date(scratch, (int32_t)value.number);
        break;
    default:
        render_field_json(scratch, record, field->number, &(struct render_options){0});
    }
    return written(scratch);
}

struct sql_cell sql_cell_read(const struct sql_table *table, const struct sql_column *column,
                              const struct scan_row *row, struct buffer *scratch)
{
    union value value;
    scratch->len = 0;
    if (column->source == SOURCE_VERSION)
        return (struct sql_cell){CELL_NUMBER, .number = row->version};
    if (column->source != SOURCE_COLUMN) {
        buffer_add_hex(scratch, bytes_at(&row->key, column->source == SOURCE_ID ? ROWKEY_BYTES
                                                                                : PATIENT_BYTES));
        return written(scratch);
    }
    if (!column_value(&column->column, &row->record, &value))
        return (struct sql_cell){CELL_NULL};
    return cell_of_value(table, column->column.field, value, &row->record, scratch);
}

void sql_cell_give(struct sql_cell cell, const struct sql_column *column, sqlite3_context *result)
{
    const char *text = (const char *)cell.text.data;
    if (cell.kind == CELL_NUMBER && column->divisor > 0)
        sqlite3_result_double(result, (double)cell.number / column->divisor);
    else if (cell.kind == CELL_NUMBER)
        sqlite3_result_int64(result, cell.number);
    else if (cell.kind == CELL_ENDED_TEXT) /* which saves a second copy before most functions */
        sqlite3_result_text(result, text, -1, SQLITE_TRANSIENT);
    else if (cell.kind != CELL_NULL)
        sqlite3_result_text(result, text, (int)cell.text.len,
                            cell.kind == CELL_LASTING_TEXT ? SQLITE_STATIC : SQLITE_TRANSIENT);
}
