#include "care/workbook.h"

#include "care/wording.h"
#include "records/hospitals.h"
#include "schema/json.h"

enum { MAX_COLUMNS = 2 * REPORT_MAX_NUMBERS + 4 };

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
        else if (json_is_string(value))
            cells[i] = text_cell(json_string_value(value));
        else if (json_is_number(value))
            cells[i] = (struct cell){.kind = CELL_NUMBER, .number = json_number_value(value)};
    }
    struct buffer own = {0};
    if (json_object_get(row, "own")) {
        buffer_printf(&own, "%.*s(%s)", BYTES_ARGS(cells[2].text), label(figures->labels, "own"));
        cells[2] = text_cell(buffer_text(&own));
    }
    spreadsheet_add_row(figures->table, cells);
    buffer_free(&own);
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
    add_column(figures, "hospital_name", CELL_TEXT);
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

void workbook_add_report(struct spreadsheet *workbook, const json_t *report, struct arena *arena)
{
    const json_t *rules = json_object_get(report, "rules");
    struct figures *figures = arena_zeroed(arena, 1, sizeof *figures);
    figures->labels = json_object_get(rules, "labels");
    add_figures(figures, report, workbook);
    workbook_add_rules(workbook, rules, arena);
}

static const char *kept_label(const json_t *labels, const char *name, struct arena *arena)
{
    return arena_text(arena, bytes_of(label(labels, name)));
}

void workbook_add_rules(struct spreadsheet *workbook, const json_t *rules, struct arena *arena)
{
    const json_t *labels = json_object_get(rules, "labels");
    struct spreadsheet_column *columns = arena_zeroed(arena, 2, sizeof *columns);
    columns[0] = (struct spreadsheet_column){.heading = kept_label(labels, "term", arena),
                                             .kind = CELL_TEXT};
    columns[1] = (struct spreadsheet_column){.heading = kept_label(labels, "definition", arena),
                                             .kind = CELL_TEXT};
    struct spreadsheet_table *table =
        spreadsheet_add_table(workbook, kept_label(labels, "rules", arena), columns, 2);
    json_t *definitions = json_object_get(rules, "definitions");
    for (void *at = json_object_iter(definitions); at; at = json_object_iter_next(definitions, at))
        spreadsheet_add_row(
            table, (struct cell[]){text_cell(label(labels, json_object_iter_key(at))),
                                   text_cell(json_string_value(json_object_iter_value(at)))});
}

/* Members of a summary; a dot leads into an object. */
static const struct {
    const char *name;
    bool is_code; /* and is shown by its label */
} patient_members[] = {
    {"name", false},
    {"sex", false},
    {"age", false},
    {"id_number", false},
    {"phone", false},
    {"address", false},
    {"hospital", false},
    {"hospital_name", false},
    {"doctor", false},
    {"status", true},
    {"death_pending", true},
    {"last_visit", false},
    {"systolic", false},
    {"diastolic", false},
    {"grade", false},
    {"next_due", false},
    {"days_overdue", false},
    {"last_call.time", false},
    {"last_call.result", false},
    {"alert.rule", true},
    {"alert.reason", true},
    {"alert.check_by", false},
    {"patient", false},
};

static void add_labels(json_t *labels, const char *report, const struct care_query *query)
{
    json_t *wording = wording_of(report, &query->rules, query->language);
    json_object_update(labels, json_object_get(wording, "labels"));
    json_decref(wording);
}

void patient_sheet_open(struct patient_sheet *sheet, struct spreadsheet *workbook,
                        const struct care_query *query, struct arena *arena)
{
    *sheet = (struct patient_sheet){.hierarchy = query->hierarchy, .labels = json_object()};
    add_labels(sheet->labels, "alerts", query);
    add_labels(sheet->labels, "patients", query);
    size_t count = COUNT_OF(patient_members);
    struct spreadsheet_column *columns = arena_zeroed(arena, count, sizeof *columns);
    for (size_t i = 0; i < count; i++)
        columns[i].heading = kept_label(sheet->labels, patient_members[i].name, arena);
    sheet->table =
        spreadsheet_add_table(workbook, kept_label(sheet->labels, "report", arena), columns, count);
}

void patient_sheet_close(struct patient_sheet *sheet)
{
    json_decref(sheet->labels);
}

static enum status add_hospital_name(const struct hierarchy *hierarchy, json_t *patient,
                                     struct error *err)
{
    struct hospital hospital;
    struct bytes text = json_bytes(json_object_get(patient, "hospital"));
    enum status st = hospitals_resolve(hierarchy->cache, text, &hospital, err);
    struct bytes name = hierarchy_entry(hierarchy, &hospital.key)->name;
    if (name.len)
        json_object_set_new(patient, "hospital_name", json_of_bytes(name));
    return st;
}

static struct cell patient_cell(const struct patient_sheet *sheet, const json_t *patient,
                                size_t column)
{
    const char *member = patient_members[column].name;
    size_t len = strcspn(member, ".");
    const json_t *value = json_object_getn(patient, member, len);
    if (member[len])
        value = json_object_get(value, member + len + 1);
    if (json_is_number(value))
        return (struct cell){.kind = CELL_NUMBER, .number = json_number_value(value)};
    const char *text = json_is_true(value) ? "true" : json_string_value(value);
    if (!text)
        return (struct cell){0};
    return text_cell(patient_members[column].is_code ? label(sheet->labels, text) : text);
}

enum status patient_sheet_add(struct patient_sheet *sheet, struct bytes summary, struct error *err)
{
    json_t *patient = mem_checked(json_loadb((const char *)summary.data, summary.len, 0, NULL));
    enum status st = add_hospital_name(sheet->hierarchy, patient, err);
    struct cell cells[COUNT_OF(patient_members)];
    for (size_t i = 0; i < COUNT_OF(cells); i++)
        cells[i] = patient_cell(sheet, patient, i);
    spreadsheet_add_row(sheet->table, cells);
    json_decref(patient);
    return st;
}
