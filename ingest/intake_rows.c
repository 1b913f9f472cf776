#include "ingest/intake_rows.h"

#include <inttypes.h>
#include <stdlib.h>

#include "ingest/fhir/resource.h"
#include "ingest/readers/excel/number_formats.h"

/* Below these lie years, and above them dates written as 20240305. */
enum { SERIAL_LEAST = 3000, SERIAL_LIMIT = 100000 };

/* `out` has the cells, and as its place the part. */
static enum status deliver_part(struct intake_thread *thread, uint64_t number,
                                struct intake_row *out, bool accepted, struct error *err)
{
    if (number >> INTAKE_NUMBER_BITS)
        return error_set(err, ST_TOO_LARGE, "a table may have at most 4,294,967,295 rows");
    out->place |= ((uint64_t)thread->sheet->index << INTAKE_NUMBER_BITS | number)
                  << INTAKE_PART_BITS;
    out->record = accepted ? &thread->record : NULL;
    out->findings = &thread->findings;
    out->table = &thread->sheet->report;
    thread->tally.records += accepted;
    thread->tally.refused += !accepted;
    return thread->sink->row(thread->sink->context, thread->number, out, err);
}

static enum status deliver(struct intake_thread *thread, const struct sheet_row *row, bool accepted,
                           struct error *err)
{
    struct intake_row out = {.cells = row->cells, .cell_count = row->cell_count};
    return deliver_part(thread, row->number, &out, accepted, err);
}

enum status intake_thread_finish(struct intake_thread *thread, struct error *err)
{
    if (!thread->held_count)
        return ST_OK;
    const struct table *table = thread->sheet->layout.table;
    struct table_record joined =
        table_join(table, thread->held, thread->held_count, &thread->arena);
    struct intake_row out = {.cells = thread->held->cells,
                             .cell_count = thread->held->count,
                             .joined = thread->held + 1,
                             .joined_count = thread->held_count - 1};
    bool accepted = table_normalise_record(table, &joined, &thread->tally.evidence, &thread->arena,
                                           &thread->record, &thread->findings);
    enum status st = deliver_part(thread, thread->held_number, &out, accepted, err);
    thread->held_count = 0;
    arena_reset(&thread->held_arena);
    return st;
}

static enum status refuse(struct intake_thread *thread, const struct sheet_row *row,
                          const char *code, const char *message, struct error *err)
{
    if (intake_thread_finish(thread, err) != ST_OK)
        return err->status;
    thread->findings.warning_count = 0;
    thread->findings.error_count = 1;
    thread->findings.errors[0] = (struct finding){.field = "", .code = code, .message = message};
    return deliver(thread, row, false, err);
}

static enum status pass_over(struct intake_thread *thread, enum passed_kind kind)
{
    thread->tally.passed[kind]++;
    return ST_OK;
}

static enum status read_resource(struct intake_thread *thread, const struct sheet_row *row,
                                 struct error *err)
{
    struct fhir_content content;
    if (fhir_read(thread->sheet->fhir, row->cells, &thread->arena, &content, err) != ST_OK)
        return err->status;
    if (!content.has_record && !content.findings.error_count)
        return pass_over(thread, content.has_patient ? PASSED_PATIENT : PASSED_RESOURCE);
    thread->findings = content.findings;
    if (content.has_record)
        thread->record = content.record;
    return deliver(thread, row, content.has_record, err);
}

static enum status visit_object(struct row_visitor *visitor, const struct sheet_row *row,
                                struct error *err)
{
    struct intake_thread *thread = (struct intake_thread *)visitor;
    if (!row->cell_count)
        return pass_over(thread, PASSED_EMPTY);
    if (row->fault)
        return refuse(thread, row, "malformed", row->fault, err);
    arena_reset(&thread->arena);
    if (thread->sheet->fhir)
        return read_resource(thread, row, err);
    bool accepted = normalise_object(thread->sheet->layout.rules, row->cells, &thread->arena,
                                     &thread->record, &thread->findings);
    return deliver(thread, row, accepted, err);
}

/* A serial with no date format is still a date under a date's heading, and the normaliser knows
 * only the usual system. */
static struct sheet_row with_usual_serials(struct intake_thread *thread,
                                           const struct sheet_row *row)
{
    struct sheet_row shifted = *row;
    struct raw *cells = arena_alloc(&thread->arena, row->cell_count * sizeof *cells);
    shifted.cells = memcpy(cells, row->cells, row->cell_count * sizeof *cells);
    for (size_t i = 0; i < MIN(row->cell_count, thread->sheet->layout.table->column_count); i++) {
        if (!thread->sheet->counts_from_1904[i] || !cells[i].text.len)
            continue;
        char *end;
        double serial = strtod(arena_text(&thread->arena, cells[i].text), &end);
        if (!*end && serial >= SERIAL_LEAST && serial < SERIAL_LIMIT)
            cells[i].text = bytes_of(
                arena_printf(&thread->arena, "%.15g", serial + SPREADSHEET_SERIAL_OF_1904));
    }
    return shifted;
}

/* Keeps the row until one comes that is of another record. */
static enum status hold_measure(struct intake_thread *thread, const struct sheet_row *row,
                                struct error *err)
{
    const struct table *table = thread->sheet->layout.table;
    struct table_cells *next = &thread->held[thread->held_count];
    *next = (struct table_cells){row->cells, row->cell_count};
    if (!table_keeps_measure(table, next, &thread->arena))
        return pass_over(thread, PASSED_MEASURE);
    if (!table_row_continues(table, thread->held, thread->held_count, &thread->arena) &&
        intake_thread_finish(thread, err) != ST_OK)
        return err->status;
    struct raw *cells = arena_alloc(&thread->held_arena, row->cell_count * sizeof *cells);
    for (size_t i = 0; i < row->cell_count; i++)
        cells[i] = (struct raw){.kind = row->cells[i].kind,
                                .text = arena_copy(&thread->held_arena, row->cells[i].text)};
    if (!thread->held_count)
        thread->held_number = row->number;
    thread->held[thread->held_count++] = (struct table_cells){cells, row->cell_count};
    return ST_OK;
}

static enum status read_parts(struct intake_thread *thread, const struct sheet_row *row,
                              struct error *err)
{
    const struct table *table = thread->sheet->layout.table;
    struct evidence *evidence = &thread->tally.evidence;
    struct table_row split =
        table_split(table, row->cells, row->cell_count, evidence, &thread->arena);
    if (split.has_titles_year)
        thread->tally.last_captioned[CAPTION_OTHER_YEAR] = row->number;
    if (!split.count)
        return pass_over(thread, split.is_deleted ? PASSED_DELETED : PASSED_NO_VISIT);
    if (table->has_one_value_a_row && !split.records->fault.code)
        return hold_measure(thread, row, err);
    enum status st = intake_thread_finish(thread, err);
    for (size_t i = 0; i < split.count && st == ST_OK; i++) {
        const struct table_record *part = &split.records[i];
        struct intake_row out = {.place = part->part,
                                 .cells = part->written,
                                 .cell_count = part->cell_count,
                                 .has_more = i + 1 < split.count,
                                 .has_titles_village = part->has_titles_village,
                                 .levels = part->levels[0].len || part->levels[1].len ? part->levels
                                                                                      : NULL};
        bool accepted = table_normalise_record(table, part, evidence, &thread->arena,
                                               &thread->record, &thread->findings);
        st = deliver_part(thread, row->number, &out, accepted, err);
    }
    return st;
}

static enum status read_record(struct intake_thread *thread, const struct sheet_row *row,
                               struct error *err)
{
    const struct sheet_layout *layout = &thread->sheet->layout;
    if (row->fault)
        return refuse(thread, row, "malformed", row->fault, err);
    if (!layout_fits(layout, row->cell_count)) {
        bool few = row->cell_count < layout->table->column_count;
        return refuse(thread, row, "cell_count",
                      few ? "the row has fewer cells than the header, so they may be in the wrong "
                            "columns; keep a separator for each empty cell"
                          : "the row has more cells than the header, so they may be in the wrong "
                            "columns; put quotes around a cell that holds the separator",
                      err);
    }
    /* It is not passed over, since people type a visit over an example and leave its mark. */
    if (layout_shows_example(layout, row, &thread->arena))
        return refuse(thread, row, "example",
                      "the row is marked as an example; delete it or, if it is a real record, "
                      "delete the mark",
                      err);
    if (layout_shows_placeholders(layout, row))
        return refuse(thread, row, "example",
                      "the row looks like a template's example, with an invented name or number; "
                      "delete it or, if it is a real record, clear the invented value",
                      err);
    if (!thread->sheet->judged)
        column_fit_note(thread->sheet->fit, row->number, row->cells, row->cell_count,
                        &thread->arena);
    struct sheet_row cells =
        thread->sheet->counts_from_1904 ? with_usual_serials(thread, row) : *row;
    thread->tally.last_captioned[CAPTION_OTHER_EVENT] = row->number;
    if (!table_row_is_plain(layout->table, cells.cells, cells.cell_count, &thread->arena))
        return read_parts(thread, &cells, err);
    bool accepted =
        table_normalise(layout->table, cells.cells, cells.cell_count, &thread->tally.evidence,
                        &thread->arena, &thread->record, &thread->findings);
    return deliver(thread, &cells, accepted, err);
}

/* Whatever a row looks like, it is a record if it reads as one. A remark is no evidence about its
 * columns, so the trial keeps none. */
static enum status read_remark(struct intake_thread *thread, const struct sheet_row *row,
                               enum passed_kind kind, struct error *err)
{
    struct evidence ignored = {0};
    const struct table *table = thread->sheet->layout.table;
    struct table_row split =
        table_split(table, row->cells, row->cell_count, &ignored, &thread->arena);
    for (size_t i = 0; i < split.count; i++)
        if (table_normalise_record(table, &split.records[i], &ignored, &thread->arena,
                                   &thread->record, &thread->findings))
            return read_record(thread, row, err);
    return pass_over(thread, kind);
}

static enum status note_caption(struct intake_thread *thread, const struct sheet_row *row)
{
    enum table_caption kind = layout_caption(&thread->sheet->layout, row, &thread->arena);
    if (!thread->tally.first_caption[kind])
        thread->tally.first_caption[kind] = row->number;
    return pass_over(thread, PASSED_TITLE);
}

static enum status refuse_other_header(const struct sheet_layout *layout,
                                       const struct sheet_row *row, struct error *err)
{
    error_set(err, ST_BAD_REQUEST,
              "%s %" PRIu64 " is a header with other columns than the one at %s %" PRIu64,
              layout->sheet.unit, row->number, layout->sheet.unit, layout->header_first);
    return error_hint(err, "Give each table a file or a sheet of its own.");
}

static enum status visit_cells(struct row_visitor *visitor, const struct sheet_row *row,
                               struct error *err)
{
    struct intake_thread *thread = (struct intake_thread *)visitor;
    const struct sheet_layout *layout = &thread->sheet->layout;
    arena_reset(&thread->arena);
    switch (layout_role(layout, row, &thread->arena)) {
    case ROLE_RECORD:
        return read_record(thread, row, err);
    case ROLE_EMPTY:
        return pass_over(thread, PASSED_EMPTY);
    case ROLE_TITLE:
        return pass_over(thread, PASSED_TITLE);
    case ROLE_HEADER:
        break;
    case ROLE_HEADER_AGAIN:
        return pass_over(thread, PASSED_HEADER);
    case ROLE_OTHER_HEADER:
        return refuse_other_header(layout, row, err);
    case ROLE_CAPTION:
        return note_caption(thread, row);
    case ROLE_TOTAL:
        return read_remark(thread, row, PASSED_TOTAL, err);
    case ROLE_NOTE:
        return read_remark(thread, row, PASSED_NOTE, err);
    case ROLE_STRAY_RECORD:
        return refuse(thread, row, "no_header",
                      layout->table ? "the row looks like a record, but is above the header"
                                    : arena_printf(&thread->arena, "its sheet cannot be read: %s",
                                                   layout->problem.message),
                      err);
    }
    return ST_OK;
}

struct intake_thread *intake_thread_new(const struct intake_sink *sink, size_t number)
{
    struct intake_thread *thread = mem_zeroed(1, sizeof *thread);
    thread->sink = sink;
    thread->number = number;
    return thread;
}

void intake_thread_start(struct intake_thread *thread, const struct intake_sheet *sheet)
{
    thread->visitor = (struct row_visitor){.visit = sheet->tabular ? visit_cells : visit_object};
    thread->tally = (struct intake_tally){0};
    thread->sheet = sheet;
    thread->held_count = 0;
}

void intake_thread_free(struct intake_thread *thread)
{
    arena_free(&thread->arena);
    arena_free(&thread->held_arena);
    free(thread);
}
