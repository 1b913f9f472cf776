/* A report as a workbook, laid out from its JSON so that the two cannot differ. */
#include "query/care/report.h"
#include "schema/json.h"

enum { MAX_COLUMNS = 2 * REPORT_MAX_NUMBERS + 3 };

struct figures {
    struct spreadsheet_table *table;
    const json_t *labels;
    const char *members[MAX_COLUMNS];
    struct spreadsheet_column columns[MAX_COLUMNS];
    size_t column_count;
};

static const char *label(const json_t *labels, const char *name)
{
    return json_string_value(json_object_get(labels, name));
}

static struct cell text_cell(const char *text)
{
    return (struct cell){.kind = CELL_TEXT, .text = bytes_of(text)};
}

static void add_column(struct figures *figures, const char *member, enum cell_kind kind)
{
    figures->members[figures->column_count] = member;
    figures->columns[figures->column_count++] =
        (struct spreadsheet_column){.heading = label(figures->labels, member), .kind = kind};
}

static void add_row(struct figures *figures, const json_t *period, const json_t *row)
{
    const char *hospital = json_string_value(json_object_get(row, "hospital"));
    struct cell cells[MAX_COLUMNS] = {
        text_cell(json_string_value(json_object_get(period, "month"))),
        text_cell(hospital ? hospital : label(figures->labels, "total"))};
    struct buffer flags = {0};
    for (size_t i = 2; i < figures->column_count; i++) {
        const json_t *value = json_object_get(row, figures->members[i]);
        for (size_t n = 0; n < json_array_size(value); n++)
            buffer_printf(&flags, "%s%s", n ? ", " : "",
                          label(figures->labels, json_string_value(json_array_get(value, n))));
        if (json_array_size(value))
            cells[i] = text_cell(buffer_text(&flags));
        else if (json_is_number(value))
            cells[i] = (struct cell){.kind = CELL_NUMBER, .number = json_number_value(value)};
    }
    spreadsheet_add_row(figures->table, cells);
    buffer_free(&flags);
}

static void add_period(struct figures *figures, const json_t *period)
{
    const json_t *rows = json_object_get(period, "rows");
    for (size_t i = 0; i < json_array_size(rows); i++)
        add_row(figures, period, json_array_get(rows, i));
    add_row(figures, period, json_object_get(period, "total"));
}

static void add_figures(struct figures *figures, const json_t *report, struct spreadsheet *workbook)
{
    add_column(figures, "month", CELL_TEXT);
    add_column(figures, "hospital", CELL_TEXT);
    json_t *total = json_object_get(report, "total");
    for (void *at = json_object_iter(total); at; at = json_object_iter_next(total, at))
        add_column(figures, json_object_iter_key(at), CELL_NUMBER);
    if (label(figures->labels, "flags"))
        add_column(figures, "flags", CELL_TEXT);
    figures->table = spreadsheet_add_table(workbook, label(figures->labels, "report"),
                                           figures->columns, figures->column_count);

    const json_t *series = json_object_get(report, "series");
    for (size_t i = 0; i < json_array_size(series); i++)
        add_period(figures, json_array_get(series, i));
    if (!series)
        add_period(figures, report);
}

void report_add_sheets(const json_t *report, struct spreadsheet *workbook, struct arena *arena)
{
    const json_t *rules = json_object_get(report, "rules");
    const json_t *labels = json_object_get(rules, "labels");
    struct figures *figures = arena_zeroed(arena, 1, sizeof *figures);
    figures->labels = labels;
    add_figures(figures, report, workbook);

    struct spreadsheet_column *columns = arena_zeroed(arena, 2, sizeof *columns);
    columns[0] = (struct spreadsheet_column){.heading = label(labels, "term"), .kind = CELL_TEXT};
    columns[1] =
        (struct spreadsheet_column){.heading = label(labels, "definition"), .kind = CELL_TEXT};
    struct spreadsheet_table *table =
        spreadsheet_add_table(workbook, label(labels, "rules"), columns, 2);
    json_t *definitions = json_object_get(rules, "definitions");
    for (void *at = json_object_iter(definitions); at; at = json_object_iter_next(definitions, at))
        spreadsheet_add_row(
            table, (struct cell[]){text_cell(label(labels, json_object_iter_key(at))),
                                   text_cell(json_string_value(json_object_iter_value(at)))});
}
