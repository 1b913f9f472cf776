/* A table with one value to a row, whose neighbouring rows make one record. */
#include "base/text.h"
#include "schema/table_plan.h"

static struct raw cell_for(const struct table *table, const struct table_cells *row,
                           enum purpose purpose)
{
    size_t column = table_column_for(table, purpose);
    return column < row->count ? row->cells[column] : (struct raw){0};
}

/* Of no kind unless the row names one of the item's numbers. */
static struct heading measure_of(const struct table *table, const struct table_cells *row,
                                 struct arena *arena)
{
    struct bytes name = text_trim(cell_for(table, row, PURPOSE_MEASURE).text);
    const char *coded = sheet_word("measures", heading_key(name, arena));
    struct heading found = heading_find(table->plan->bindings->dataset, BYTES_NONE,
                                        coded ? bytes_of(coded) : name, arena);
    return found.kind == HEADING_VALUE && found.field->type == TYPE_NUMBER ? found
                                                                           : (struct heading){0};
}

bool table_keeps_measure(const struct table *table, const struct table_cells *row,
                         struct arena *arena)
{
    return measure_of(table, row, arena).kind || !cell_for(table, row, PURPOSE_MEASURE).text.len;
}

static bool cells_agree(const struct table_cells *a, const struct table_cells *b, size_t column)
{
    return column < a->count && column < b->count
               ? bytes_equal(text_trim(a->cells[column].text), text_trim(b->cells[column].text))
               : column >= a->count && column >= b->count;
}

bool table_row_continues(const struct table *table, const struct table_cells *rows, size_t count,
                         struct arena *arena)
{
    const struct field *field = measure_of(table, &rows[count], arena).field;
    for (size_t i = 0; i < table->column_count; i++)
        if (heading_is_read(&table->plan->bindings->sources[i].heading) &&
            !cells_agree(rows, &rows[count], i))
            return false;
    for (size_t i = 0; i < count; i++) {
        const struct field *earlier = measure_of(table, &rows[i], arena).field;
        if (!field || !earlier || earlier == field)
            return false;
    }
    return true;
}

/* Half a pressure most likely has its other half elsewhere in the file. */
static bool has_half_a_pair(const struct table_record *record)
{
    struct field_set given = {0};
    for (size_t i = 0; i < record->given_count; i++) {
        const struct heading *heading = &record->given[i].source.heading;
        field_set_add(&given, heading->field->number);
        if (heading->is_joint && heading->field->exceeds)
            field_set_add(&given, heading->field->exceeds->number);
    }
    const struct dataset *item = record->binding->dataset;
    for (size_t i = 0; i < item->field_count; i++) {
        const struct field *field = item->listed[i];
        if (field->exceeds &&
            field_set_has(&given, field->number) != field_set_has(&given, field->exceeds->number))
            return true;
    }
    return false;
}

static void give_measure(const struct table *table, const struct table_cells *row,
                         struct table_record *record, struct arena *arena)
{
    struct heading heading = measure_of(table, row, arena);
    struct bytes unit = heading_key(cell_for(table, row, PURPOSE_UNIT).text, arena);
    if (!heading.kind) {
        record->fault = (struct finding){"", "required", "the row does not say what was measured"};
        return;
    }
    if (unit.len && !(heading.unit = terms_find(&heading.field->units, unit)))
        record->fault =
            (struct finding){heading.field->name, "unknown_unit", "is in a unit that is not known"};
    record->given[record->given_count++] =
        (struct given_value){{.heading = heading},
                             cell_for(table, row, PURPOSE_VALUE),
                             table_column_for(table, PURPOSE_VALUE)};
}

struct table_record table_join(const struct table *table, const struct table_cells *rows,
                               size_t count, struct arena *arena)
{
    struct raw *cells = arena_zeroed(arena, rows->count, sizeof *cells);
    struct table_record record = {.cells = cells,
                                  .cell_count = rows->count,
                                  .binding = table->plan->bindings,
                                  .given = arena_alloc(arena, count * sizeof *record.given)};
    for (size_t column = 0; column < rows->count; column++) {
        bool is_common =
            column >= table->column_count || table->plan->columns[column].purpose < PURPOSE_MEASURE;
        for (size_t i = 1; i < count; i++)
            is_common &= cells_agree(rows, &rows[i], column);
        if (is_common)
            cells[column] = rows->cells[column];
    }
    for (size_t i = 0; i < count; i++)
        give_measure(table, &rows[i], &record, arena);
    if (!record.fault.code && has_half_a_pair(&record))
        record.fault = (struct finding){"", "half_pressure",
                                        "the other pressure is not in the rows beside this one; "
                                        "sort the file by patient and time"};
    return record;
}
