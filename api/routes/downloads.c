/* The routes that answer with a file: an export, an import's rejects and a blank template. */
#include "api/routes/downloads.h"

#include "api/api.h"
#include "api/filters.h"
#include "api/language.h"
#include "api/params.h"
#include "api/routes.h"
#include "api/routes/imports.h"
#include "ingest/import/imports.h"
#include "ingest/import/rejects.h"
#include "query/output/csv_text.h"
#include "query/output/export.h"
#include "query/output/template.h"
#include "schema/guard.h"

#define FORMAT_NAMES "ndjson csv xlsx" /* in the order of enum export_format */

enum { PIECE_BYTES = 256 * KIB };

static void name_file(struct request *request, const char *stem, enum export_format format)
{
    static const char *const types[] = {"application/x-ndjson", CSV_MEDIA_TYPE,
                                        SPREADSHEET_MEDIA_TYPE};
    static const char *const endings[] = {"ndjson", "csv", "xlsx"};
    request->response.content_type = types[format];
    response_header(request, "Content-Disposition", "attachment; filename=\"%s.%s\"", stem,
                    endings[format]);
}

static void release_export(void *exporter)
{
    export_close(exporter);
}

static enum status export_piece(void *exporter, struct buffer *out, struct error *err)
{
    return export_next(exporter, out, err);
}

enum status export_get(struct request *request, struct error *err)
{
    struct export_options options = {0};
    unsigned format = EXPORT_NDJSON;
    struct scan_query query;
    if (param_choice(request, "format", FORMAT_NAMES, &format, err) != ST_OK ||
        param_labels(request, &options.labels, err) != ST_OK ||
        filters_read(request, "format labels fields sort", &query, err) != ST_OK)
        return err->status;
    options.format = format;
    query.fields = param_text(request, "fields");
    query.sort = param_text(request, "sort");
    query.order = query.sort.len ? SCAN_SORTED : SCAN_STORED;
    struct exporter *exporter = NULL;
    if (export_open(request->db, &query, &options, &exporter, err) != ST_OK)
        return err->status;
    request_on_end(request, release_export, exporter);
    name_file(request, "records", format);
    response_stream(request, export_piece, exporter, -1);
    return ST_OK;
}

static void release_spreadsheet(void *spreadsheet)
{
    spreadsheet_free(spreadsheet);
}

static enum status spreadsheet_piece(void *spreadsheet, struct buffer *out, struct error *err)
{
    return spreadsheet_read(spreadsheet, out, err);
}

struct spreadsheet *start_spreadsheet(struct request *request)
{
    struct spreadsheet *spreadsheet = spreadsheet_new(request->db->store);
    request_on_end(request, release_spreadsheet, spreadsheet);
    return spreadsheet;
}

enum status send_spreadsheet(struct request *request, struct spreadsheet *spreadsheet,
                             const char *stem, struct error *err)
{
    if (spreadsheet_finish(spreadsheet, err) != ST_OK)
        return err->status;
    name_file(request, stem, EXPORT_XLSX);
    response_stream(request, spreadsheet_piece, spreadsheet, -1);
    return ST_OK;
}

enum status template_get(struct request *request, struct error *err)
{
    const struct dataset *dataset = schema_find(request->db->schema, request->path_params[0]);
    enum labels labels = LABELS_NONE;
    if (!dataset)
        return error_set(err, ST_NOT_FOUND, "there is no such item");
    if (param_labels(request, &labels, err) != ST_OK)
        return err->status;
    struct spreadsheet *spreadsheet = start_spreadsheet(request);
    template_add(spreadsheet, dataset, labels, &request->arena);
    return send_spreadsheet(request, spreadsheet, dataset->name, err);
}

static void release_reader(void *context)
{
    struct rejects_reader *reader = context;
    rejects_reader_free(reader);
    rejects_release(reader->rejects);
}

static enum status rejects_piece(void *context, struct buffer *out, struct error *err)
{
    struct rejects_reader *reader = context;
    bool is_json = rejects_are_json(reader->rejects, reader->part);
    if (!reader->offset && !is_json)
        csv_text_start(out);
    enum status st = ST_OK;
    while (out->len < PIECE_BYTES && (st = rejects_next(reader, err)) == ST_OK &&
           reader->cell_count) {
        if (is_json) {
            buffer_add(out, reader->cells[0]);
            buffer_add_byte(out, '\n');
            continue;
        }
        for (size_t i = 0; i < reader->cell_count; i++)
            csv_text_guarded(out, reader->cells[i]);
        csv_text_end_row(out);
    }
    return st;
}

/* Every cell is text, as it was written. Those beyond the header's width share one last column. */
static void add_rejected_row(struct spreadsheet_table *table, const struct rejects_reader *reader,
                             struct cell *cells, size_t width, struct arena *arena)
{
    struct buffer text = {0};
    memset(cells, 0, width * sizeof *cells);
    for (size_t i = 0; i < reader->cell_count; i++) {
        if (i < width)
            text.len = 0;
        else if (reader->cells[i].len)
            buffer_add_byte(&text, ' ');
        guard_typed_text(&text, reader->cells[i]);
        if (text.len && (i + 1 < width || i + 1 == reader->cell_count))
            cells[MIN(i, width - 1)] =
                (struct cell){CELL_TEXT, arena_copy(arena, buffer_bytes(&text)), 0};
    }
    spreadsheet_add_row(table, cells);
    buffer_free(&text);
}

static enum status send_rejects_as_workbook(struct request *request, struct rejects_reader *reader,
                                            struct error *err)
{
    if (rejects_next(reader, err) != ST_OK)
        return err->status;
    size_t width = reader->cell_count + 1;
    struct spreadsheet_column *columns = arena_zeroed(&request->arena, width, sizeof *columns);
    struct cell *cells = arena_zeroed(&request->arena, width, sizeof *cells);
    for (size_t i = 0; i < width; i++)
        columns[i] = (struct spreadsheet_column){
            i + 1 < width ? arena_text(&request->arena, reader->cells[i]) : "", CELL_TEXT, NULL};
    struct spreadsheet *spreadsheet = start_spreadsheet(request);
    struct spreadsheet_table *table = spreadsheet_add_table(spreadsheet, "rejects", columns, width);
    struct arena row_arena = {0};
    enum status st = ST_OK;
    while ((st = spreadsheet_status(spreadsheet, err)) == ST_OK &&
           (st = rejects_next(reader, err)) == ST_OK && reader->cell_count) {
        add_rejected_row(table, reader, cells, width, &row_arena);
        arena_reset(&row_arena);
    }
    arena_free(&row_arena);
    return st == ST_OK ? send_spreadsheet(request, spreadsheet, "rejects", err) : st;
}

static enum status send_rejects(struct request *request, uint32_t number, struct error *err)
{
    struct rejects_reader *reader = arena_zeroed(&request->arena, 1, sizeof *reader);
    if (imports_rejects(request->api->imports, &request->scope, number, &reader->rejects, err) !=
        ST_OK)
        return err->status;
    request_on_end(request, release_reader, reader);
    int64_t part = 1;
    if (param_integer(request, "part", 1, (int64_t)rejects_part_count(reader->rejects), &part,
                      err) != ST_OK)
        return err->status;
    reader->part = (size_t)part - 1;
    reader->chinese_labels = language_is_chinese(request) ? request->db->schema : NULL;
    bool is_json = rejects_are_json(reader->rejects, reader->part);
    unsigned format = is_json ? EXPORT_NDJSON : EXPORT_CSV;
    if (param_choice(request, "format", FORMAT_NAMES, &format, err) != ST_OK)
        return err->status;
    if (is_json != (format == EXPORT_NDJSON))
        return request_refuse(request, err, ST_BAD_REQUEST, "format",
                              "these rejects come only as %s", is_json ? "ndjson" : "csv or xlsx");
    if (format == EXPORT_XLSX)
        return send_rejects_as_workbook(request, reader, err);
    name_file(request, "rejects", format);
    response_stream(request, rejects_piece, reader, -1);
    return ST_OK;
}

enum status import_rejects_get(struct request *request, struct error *err)
{
    return import_at_holder(request, send_rejects, err);
}
