#include "ingest/import/tally.h"

#include <stdlib.h>

#include "schema/json.h"

void tally_place(const struct import_tally *tally, uint64_t place, struct buffer *out)
{
    size_t file = place_file(place);
    if (tally->order->file_count > 1)
        buffer_printf(out, "%s ", tally->order->files[file].name);
    intake_write_place(tally->intakes[file], place_in_file(place), out);
}

static json_t *place_json(const struct import_tally *tally, uint64_t place)
{
    struct buffer text = {0};
    tally_place(tally, place, &text);
    json_t *json = json_of_bytes(buffer_bytes(&text));
    buffer_free(&text);
    return json;
}

static json_t *row_json(const struct import_tally *tally, uint64_t place)
{
    return json_pack("{sIso}", "row", (json_int_t)intake_place_number(place), "place",
                     place_json(tally, place));
}

static json_t *problems_json(const struct import_tally *tally, const struct problems *problems)
{
    struct problem *sorted = NULL;
    size_t count = problems_sorted(problems, &sorted);
    json_t *list = json_array();
    for (const struct problem *problem = sorted; problem < sorted + count; problem++) {
        json_t *rows = json_array();
        for (size_t i = 0; i < problem->example_count; i++) {
            struct example example = problem->examples[i];
            json_t *row = row_json(tally, example.place);
            struct bytes heading =
                intake_field_heading(tally->intakes[place_file(example.place)],
                                     place_in_file(example.place), problem->cause.field);
            if (heading.len)
                json_object_set_new(row, "column", json_of_bytes(heading));
            if (example.other_place != PLACE_NONE)
                json_object_set_new(row, "conflicts_with", place_json(tally, example.other_place));
            json_array_append_new(rows, row);
        }
        const struct finding *cause = &problem->cause;
        json_array_append_new(list, json_pack("{ss?sssssIso}", "field",
                                              *cause->field ? cause->field : NULL, "code",
                                              cause->code, "message", cause->message, "count",
                                              (json_int_t)problem->count, "rows", rows));
    }
    free(sorted);
    return list;
}

/* A report is held in memory and stored whole, so its lists of columns have an end. */
struct column_lists {
    json_t *unknown;
    size_t listed_bytes, unknown_bytes;
    bool is_cut;
};

static bool has_room(struct column_lists *lists, size_t *used_bytes, struct bytes heading)
{
    enum { ENTRY_BYTES = 100, LIST_MAX_BYTES = MIB };
    *used_bytes += ENTRY_BYTES + heading.len;
    lists->is_cut |= *used_bytes > LIST_MAX_BYTES;
    return *used_bytes <= LIST_MAX_BYTES;
}

static json_t *columns_json(const struct intake_table *table, struct column_lists *lists)
{
    static const char *const uses[] = {
        [COLUMN_FIELD] = "field",         [COLUMN_UNKNOWN] = "unknown",
        [COLUMN_AMBIGUOUS] = "ambiguous", [COLUMN_DOUBLED] = "doubled",
        [COLUMN_UNNAMED] = "unnamed",     [COLUMN_IGNORED] = "ignored",
    };
    json_t *list = json_array();
    for (size_t i = 0; table->headings && i < table->headings->column_count; i++) {
        const struct table_column *column = &table->headings->columns[i];
        struct bytes name = column->extra_name;
        if (table->columns && table_column_is_unknown(column) &&
            !json_object_getn(lists->unknown, (const char *)name.data, name.len) &&
            has_room(lists, &lists->unknown_bytes, name))
            json_object_setn_new(lists->unknown, (const char *)name.data, name.len,
                                 json_of_bytes(name));
        if (!has_room(lists, &lists->listed_bytes, column->heading))
            continue;
        json_t *heading = json_of_bytes(column->heading);
        json_array_append_new(list, json_pack("{sossss*ss*}", "heading", heading, "use",
                                              uses[column->use], "field",
                                              column->use == COLUMN_FIELD ? column->field : NULL,
                                              "note", column->note));
    }
    return list;
}

static json_t *table_json(const char *file, const struct intake_table *table,
                          struct column_lists *lists)
{
    char separator[] = {table->separator, 0};
    json_t *json = json_pack("{ssss*ssss*ss*ss*sI}", "file", file, "sheet", table->sheet, "format",
                             table->format, "encoding", table->encoding, "separator",
                             *separator ? separator : NULL, "skipped", table->skipped, "rows",
                             (json_int_t)table->records + (json_int_t)table->refused);
    if (table->headings)
        json_object_set_new(json, "header_row", json_integer((json_int_t)table->header_first));
    json_object_set_new(json, "columns", columns_json(table, lists));
    return json;
}

static void add_tables(const struct import_tally *tally, json_t *details)
{
    json_t *tables = json_array();
    json_t *unknown = json_object();
    struct column_lists lists = {.unknown = unknown};
    json_t *passed_over = json_object();
    for (size_t file = 0; file < tally->order->file_count && tally->intakes[file]; file++) {
        for (size_t i = 0; i < intake_table_count(tally->intakes[file]); i++) {
            const struct intake_table *table = intake_table(tally->intakes[file], i);
            json_array_append_new(tables,
                                  table_json(tally->order->files[file].name, table, &lists));
            for (enum passed_kind kind = 0; kind < PASSED_KIND_COUNT; kind++) {
                const char *name = intake_passed_name(kind);
                json_int_t sum = json_integer_value(json_object_get(passed_over, name)) +
                                 (json_int_t)table->passed[kind];
                if (sum)
                    json_object_set_new(passed_over, name, json_integer(sum));
            }
        }
    }
    json_t *headings = json_array();
    for (void *at = json_object_iter(unknown); at; at = json_object_iter_next(unknown, at))
        json_array_append(headings, json_object_iter_value(at));
    json_decref(unknown);
    json_object_set_new(details, "passed_over", passed_over);
    json_object_set_new(details, "unknown_columns", headings);
    json_object_set_new(details, "tables", tables);
    if (lists.is_cut)
        json_object_set_new(details, "more_columns", json_true());
}

json_t *tally_counts(const struct import_tally *tally)
{
    const uint64_t *counts = tally->outcomes;
    return json_pack("{sIsIsIsIsIsIsI}", "created", (json_int_t)counts[OUTCOME_CREATED],
                     "duplicate", (json_int_t)counts[OUTCOME_DUPLICATE], "corrected",
                     (json_int_t)counts[OUTCOME_CORRECTED], "rejected",
                     (json_int_t)counts[OUTCOME_CONFLICT] + (json_int_t)counts[OUTCOME_REFUSED],
                     "conflicts", (json_int_t)counts[OUTCOME_CONFLICT], "superseded",
                     (json_int_t)tally->superseded, "updated", (json_int_t)counts[OUTCOME_UPDATED]);
}

json_t *tally_details(const struct import_tally *tally)
{
    json_t *details =
        json_pack("{sososO}", "problems", problems_json(tally, &tally->errors), "warnings",
                  problems_json(tally, &tally->warnings), "new_hospitals", tally->new_hospitals);
    json_object_set(details, "absent_columns", tally->absent_columns);
    add_tables(tally, details);
    if (!tally->order->dry_run)
        return details;
    json_t *preview = json_array();
    for (size_t i = 0; i < tally->preview_count; i++) {
        json_t *row = row_json(tally, tally->preview[i].place);
        json_object_set(row, "record", tally->preview[i].record);
        json_array_append_new(preview, row);
    }
    json_object_set_new(details, "preview", preview);
    return details;
}
