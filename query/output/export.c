#include "query/output/export.h"

#include <math.h>
#include <stdlib.h>

#include "base/calendar.h"
#include "base/json_text.h"
#include "base/thread.h"
#include "query/output/csv_text.h"
#include "query/output/spreadsheet.h"
#include "query/scan/fold.h"
#include "schema/guard.h"
#include "schema/render.h"

enum { PIECE_BYTES = 256 * KIB, ROWS_PER_SNAPSHOT = 4096 };

static const char *const handle_headings[] = {"id", "patient", "version"};

/* How one item's records fill a table's columns. */
struct export_layout {
    const struct field **fields; /* for each column; NULL where the item has none */
    size_t count;
    struct spreadsheet_table *sheet;
};

struct exporter {
    struct database *db;
    struct scan_query query;
    struct export_options options;
    struct render_options rendering;
    struct scan *scan;
    bool started, ended;
    struct export_layout layouts[DATASET_LIMIT];
    struct spreadsheet *spreadsheet;
    struct buffer text, guarded;
    struct arena arena, row_arena;
};

void export_close(struct exporter *exporter)
{
    if (!exporter)
        return;
    scan_close(exporter->scan);
    spreadsheet_free(exporter->spreadsheet);
    buffer_free(&exporter->text);
    buffer_free(&exporter->guarded);
    arena_free(&exporter->arena);
    arena_free(&exporter->row_arena);
    free(exporter);
}

static enum status check_table_fields(const struct exporter *exporter, struct error *err)
{
    const struct schema *schema = exporter->db->schema;
    for (struct bytes names = exporter->query.fields; names.len;) {
        struct bytes name = bytes_take_until(&names, ',');
        const struct dataset *dataset = schema_next(schema, NULL);
        while (dataset && !dataset_field(dataset, name))
            dataset = schema_next(schema, dataset);
        if (!dataset)
            return error_set(err, ST_BAD_REQUEST, "a table holds only stored fields, not %.*s",
                             BYTES_ARGS(name));
    }
    return ST_OK;
}

enum status export_open(struct database *db, const struct scan_query *query,
                        const struct export_options *options, struct exporter **opened,
                        struct error *err)
{
    struct exporter *exporter = mem_zeroed(1, sizeof *exporter);
    exporter->db = db;
    exporter->query = *query;
    exporter->options = *options;
    exporter->rendering = (struct render_options){
        .labels = options->labels, .utc_offset_minutes = store_utc_offset_minutes(db->store)};
    enum status st = scan_open(db, &exporter->query, &exporter->scan, err);
    if (st == ST_OK && options->format != EXPORT_NDJSON)
        st = check_table_fields(exporter, err);
    if (st == ST_OK)
        *opened = exporter;
    else
        export_close(exporter);
    return st;
}

/* The fields of an item that become columns, in their order. */
static size_t list_fields(const struct exporter *exporter, const struct dataset *dataset,
                          const struct field *fields[FIELD_LIMIT])
{
    struct field_set listed = {0};
    size_t count = 0;
    for (struct bytes names = exporter->query.fields; names.len;) {
        const struct field *field = dataset_field(dataset, bytes_take_until(&names, ','));
        if (field && !field_set_has(&listed, field->number)) {
            field_set_add(&listed, field->number);
            fields[count++] = field;
        }
    }
    for (size_t i = 0; !exporter->query.fields.data && i < dataset->field_count; i++)
        if (!scope_is_anonymous(&exporter->query.scope) ||
            dataset->listed[i]->disclosure != DISCLOSE_NOTHING)
            fields[count++] = dataset->listed[i];
    return count;
}

static const char *heading_of(const struct field *field, enum labels labels)
{
    return labels == LABELS_ZH ? field->label_zh : field->name;
}

static struct bytes field_text(struct exporter *exporter, const struct record *record,
                               const struct field *field)
{
    exporter->text.len = 0;
    render_field_text(&exporter->text, record, field->number, &exporter->rendering);
    return buffer_bytes(&exporter->text);
}

static struct bytes hex_text(struct exporter *exporter, struct bytes key)
{
    exporter->text.len = 0;
    buffer_add_hex(&exporter->text, key);
    return buffer_bytes(&exporter->text);
}

static enum status note_item(void *seen, size_t worker, const struct scan_row *row,
                             struct error *err)
{
    (void)err;
    ((bool(*)[DATASET_LIMIT])seen)[worker][rowkey_item(&row->key)] = true;
    return ST_OK;
}

/* A part is the number of each item that was seen, as a varint. */
static enum status find_items(struct fold_run *job, struct error *err)
{
    bool seen[THREAD_WORKERS_MAX][DATASET_LIMIT] = {0};
    if (scan_visit(job->scan, &(struct scan_visitor){.row = note_item, .context = seen}, err) !=
        ST_OK)
        return err->status;
    for (size_t worker = 0; worker < THREAD_WORKERS_MAX; worker++)
        for (size_t item = 0; item < DATASET_LIMIT; item++)
            if (seen[worker][item])
                buffer_add_varint(&job->part, item);
    return fold_submit(job, err);
}

static enum status merge_items(void *present, struct bytes part, struct error *err)
{
    struct decoder in = decoder_of(part);
    while (in.left)
        ((bool *)present)[decode_varint(&in) % DATASET_LIMIT] = true;
    return fold_check_read(&in, err);
}

const struct fold fold_items = {"items", find_items, merge_items};

/* Finds which items the records are of, so that the table has no column for any other. */
static enum status survey_items(struct exporter *exporter, bool present[DATASET_LIMIT],
                                struct error *err)
{
    struct scan_query survey = exporter->query;
    survey.fields = bytes_of("item");
    survey.order = SCAN_STORED;
    survey.sort = BYTES_NONE;
    struct scan *scan = NULL;
    enum status st = scan_open(exporter->db, &survey, &scan, err);
    if (st == ST_OK)
        st = scan_fold(scan, &fold_items, BYTES_NONE, present, err);
    scan_close(scan);
    return st;
}

static const struct dataset *default_item(const struct exporter *exporter)
{
    return exporter->query.item ? exporter->query.item
                                : schema_dataset(exporter->db->schema, DATASET_DEFAULT);
}

/* Items share a column where they have a field of the same name. Labels may be the same for
 * different fields, so a table of several items is headed by names. */
static void write_csv_header(struct exporter *exporter, const bool present[DATASET_LIMIT],
                             struct buffer *out)
{
    struct map columns = {.value_size = sizeof(const struct field *)};
    size_t item_count = 0;
    for (unsigned item = 0; item < DATASET_LIMIT; item++) {
        const struct field *fields[FIELD_LIMIT];
        const struct dataset *dataset = schema_dataset(exporter->db->schema, item);
        size_t count = present[item] ? list_fields(exporter, dataset, fields) : 0;
        for (size_t i = 0; i < count; i++)
            *(const struct field **)map_add(&columns, bytes_of(fields[i]->name), NULL) = fields[i];
        item_count += present[item];
    }
    for (unsigned item = 0; item < DATASET_LIMIT; item++) {
        if (!present[item])
            continue;
        const struct dataset *dataset = schema_dataset(exporter->db->schema, item);
        struct export_layout *layout = &exporter->layouts[item];
        layout->count = columns.count;
        layout->fields = arena_zeroed(&exporter->arena, columns.count + 1, sizeof(struct field *));
        for (size_t i = 0; i < columns.count; i++)
            layout->fields[i] = dataset_field(dataset, columns.entries[i].key);
    }
    enum labels labels = item_count == 1 ? exporter->options.labels : LABELS_NONE;
    csv_text_start(out);
    for (size_t i = 0; i < columns.count; i++)
        csv_text_guarded(
            out, bytes_of(heading_of(*(const struct field **)columns.entries[i].value, labels)));
    for (size_t i = 0; i < COUNT_OF(handle_headings); i++)
        csv_text_plain(out, bytes_of(handle_headings[i]));
    csv_text_end_row(out);
    map_free(&columns);
}

static enum status start_csv(struct exporter *exporter, struct buffer *out, struct error *err)
{
    bool present[DATASET_LIMIT] = {0};
    if (!exporter->query.item && survey_items(exporter, present, err) != ST_OK)
        return err->status;
    if (!memchr(present, true, sizeof present))
        present[default_item(exporter)->number] = true;
    write_csv_header(exporter, present, out);
    return ST_OK;
}

static void write_csv_row(struct exporter *exporter, const struct scan_row *row, struct buffer *out)
{
    const struct export_layout *layout = &exporter->layouts[rowkey_item(&row->key)];
    if (!layout->fields)
        return; /* the first of its item, written since the export began */
    for (size_t i = 0; i < layout->count; i++) {
        const struct field *field = layout->fields[i];
        if (!field || !record_has(&row->record, field->number))
            csv_text_plain(out, BYTES_NONE);
        else if (field->type == TYPE_NUMBER || field->type == TYPE_DATE || field->type == TYPE_TIME)
            csv_text_plain(out, field_text(exporter, &row->record, field));
        else
            csv_text_guarded(out, field_text(exporter, &row->record, field));
    }
    csv_text_guarded(out, hex_text(exporter, KEY_BYTES(&row->key)));
    csv_text_guarded(out, hex_text(exporter, KEY_BYTES(&row->key.patient)));
    json_text_decimal(out, row->version, 0);
    csv_text_plain(out, BYTES_NONE);
    csv_text_end_row(out);
}

static struct export_layout *sheet_layout(struct exporter *exporter, const struct dataset *dataset)
{
    struct export_layout *layout = &exporter->layouts[dataset->number];
    if (layout->sheet)
        return layout;
    layout->fields = arena_zeroed(&exporter->arena, FIELD_LIMIT, sizeof(struct field *));
    layout->count = list_fields(exporter, dataset, layout->fields);
    size_t count = layout->count + COUNT_OF(handle_headings);
    struct spreadsheet_column *columns = arena_zeroed(&exporter->arena, count, sizeof *columns);
    for (size_t i = 0; i < layout->count; i++)
        columns[i] = spreadsheet_column_of(layout->fields[i],
                                           heading_of(layout->fields[i], exporter->options.labels));
    for (size_t i = layout->count; i < count; i++)
        columns[i] =
            (struct spreadsheet_column){handle_headings[i - layout->count], CELL_TEXT, NULL};
    const char *name = exporter->options.labels == LABELS_ZH ? dataset->label_zh : dataset->name;
    layout->sheet = spreadsheet_add_table(exporter->spreadsheet, name, columns, count);
    return layout;
}

static struct cell text_cell(struct exporter *exporter, struct bytes text)
{
    exporter->guarded.len = 0;
    guard_typed_text(&exporter->guarded, text);
    return (struct cell){CELL_TEXT,
                         arena_copy(&exporter->row_arena, buffer_bytes(&exporter->guarded)), 0};
}

/* A time of day is text, since a spreadsheet's own times have no zone. */
static struct cell cell_of(struct exporter *exporter, const struct record *record,
                           const struct field *field)
{
    if (!record_has(record, field->number))
        return (struct cell){0};
    int64_t number = record->values[field->number].number;
    if (field->type == TYPE_NUMBER)
        return (struct cell){CELL_NUMBER, .number = (double)number / pow(10, field->decimals)};
    if (field->type == TYPE_DATE)
        return (struct cell){CELL_DATE, .number = (double)number};
    if (field->type == TYPE_TIME && record->date_only)
        return (struct cell){CELL_DATE, .number = calendar_local_day(
                                            number, exporter->rendering.utc_offset_minutes)};
    return text_cell(exporter, field_text(exporter, record, field));
}

static void write_sheet_row(struct exporter *exporter, const struct scan_row *row)
{
    struct cell cells[FIELD_LIMIT + COUNT_OF(handle_headings)];
    const struct export_layout *layout = sheet_layout(exporter, row->record.dataset);
    size_t count = 0;
    arena_reset(&exporter->row_arena);
    for (; count < layout->count; count++)
        cells[count] = cell_of(exporter, &row->record, layout->fields[count]);
    cells[count++] = text_cell(exporter, hex_text(exporter, KEY_BYTES(&row->key)));
    cells[count++] = text_cell(exporter, hex_text(exporter, KEY_BYTES(&row->key.patient)));
    cells[count] = (struct cell){CELL_NUMBER, .number = row->version};
    spreadsheet_add_row(layout->sheet, cells);
}

static enum status make_workbook(struct exporter *exporter, struct error *err)
{
    exporter->spreadsheet = spreadsheet_new(exporter->db->store);
    const struct scan_row *row = NULL;
    uint64_t count = 0;
    enum status st = ST_OK;
    while (st == ST_OK && (st = scan_next(exporter->scan, &row, err)) == ST_OK && row) {
        write_sheet_row(exporter, row);
        if (++count % ROWS_PER_SNAPSHOT != 0)
            continue;
        scan_pause(exporter->scan);
        st = spreadsheet_status(exporter->spreadsheet, err);
    }
    scan_pause(exporter->scan);
    if (!count)
        sheet_layout(exporter, default_item(exporter));
    return st == ST_OK ? spreadsheet_finish(exporter->spreadsheet, err) : st;
}

static enum status write_lines(struct exporter *exporter, struct buffer *out, struct error *err)
{
    enum status st = ST_OK;
    for (size_t start = out->len; !exporter->ended && out->len - start < PIECE_BYTES;) {
        const struct scan_row *row = NULL;
        st = scan_next(exporter->scan, &row, err);
        if (st != ST_OK || !row) {
            exporter->ended = true;
        } else if (exporter->options.format == EXPORT_CSV) {
            write_csv_row(exporter, row, out);
        } else {
            scan_render(exporter->scan, exporter->options.labels, out);
            buffer_add_byte(out, '\n');
        }
    }
    scan_pause(exporter->scan);
    return st;
}

enum status export_next(struct exporter *exporter, struct buffer *out, struct error *err)
{
    enum export_format format = exporter->options.format;
    enum status st = ST_OK;
    if (!exporter->started && format != EXPORT_NDJSON)
        st = format == EXPORT_CSV ? start_csv(exporter, out, err) : make_workbook(exporter, err);
    exporter->started = true;
    if (st != ST_OK)
        return st;
    return format == EXPORT_XLSX ? spreadsheet_read(exporter->spreadsheet, out, err)
                                 : write_lines(exporter, out, err);
}
