#include "ingest/intake_rows.h"

#include <inttypes.h>
#include <stdlib.h>

#include "ingest/fhir/resource.h"
#include "ingest/readers/excel/number_formats.h"

/* Below these lie years, and above them dates written as 20240305. */
enum { SERIAL_LEAST = 3000, SERIAL_LIMIT = 100000 };

static enum status deliver(struct intake_lane *lane, const struct sheet_row *row, bool accepted,
                           struct error *err)
{
    const struct intake_row out = {
        .place = (uint64_t)lane->sheet->index << INTAKE_NUMBER_BITS | row->number,
        .record = accepted ? &lane->record : NULL,
        .findings = &lane->findings,
        .table = &lane->sheet->report,
        .cells = row->cells,
        .cell_count = row->cell_count,
    };
    lane->tally.records += accepted;
    lane->tally.refused += !accepted;
    return lane->sink->row(lane->sink->context, lane->number, &out, err);
}

static enum status refuse(struct intake_lane *lane, const struct sheet_row *row, const char *code,
                          const char *message, struct error *err)
{
    lane->findings.warning_count = 0;
    lane->findings.error_count = 1;
    lane->findings.errors[0] = (struct finding){.field = "", .code = code, .message = message};
    return deliver(lane, row, false, err);
}

static enum status pass_over(struct intake_lane *lane, enum passed_kind kind)
{
    lane->tally.passed[kind]++;
    return ST_OK;
}

static enum status read_resource(struct intake_lane *lane, const struct sheet_row *row,
                                 struct error *err)
{
    struct fhir_content content;
    if (fhir_read(lane->sheet->fhir, row->cells, &lane->arena, &content, err) != ST_OK)
        return err->status;
    if (!content.has_record && !content.findings.error_count)
        return pass_over(lane, content.has_patient ? PASSED_PATIENT : PASSED_RESOURCE);
    lane->findings = content.findings;
    if (content.has_record)
        lane->record = content.record;
    return deliver(lane, row, content.has_record, err);
}

static enum status visit_object(struct row_visitor *visitor, const struct sheet_row *row,
                                struct error *err)
{
    struct intake_lane *lane = (struct intake_lane *)visitor;
    if (!row->cell_count)
        return pass_over(lane, PASSED_EMPTY);
    if (row->fault)
        return refuse(lane, row, "malformed", row->fault, err);
    arena_reset(&lane->arena);
    if (lane->sheet->fhir)
        return read_resource(lane, row, err);
    bool accepted = normalise_object(lane->sheet->layout.rules, row->cells, &lane->arena,
                                     &lane->record, &lane->findings);
    return deliver(lane, row, accepted, err);
}

/* A serial with no date format is still a date under a date's heading, and the normaliser knows
 * only the usual system. */
static struct sheet_row with_usual_serials(struct intake_lane *lane, const struct sheet_row *row)
{
    struct sheet_row shifted = *row;
    struct raw *cells = arena_alloc(&lane->arena, row->cell_count * sizeof *cells);
    shifted.cells = memcpy(cells, row->cells, row->cell_count * sizeof *cells);
    for (size_t i = 0; i < MIN(row->cell_count, lane->sheet->layout.table->column_count); i++) {
        if (!lane->sheet->counts_from_1904[i] || !cells[i].text.len)
            continue;
        char *end;
        double serial = strtod(arena_text(&lane->arena, cells[i].text), &end);
        if (!*end && serial >= SERIAL_LEAST && serial < SERIAL_LIMIT)
            cells[i].text =
                bytes_of(arena_printf(&lane->arena, "%.15g", serial + SPREADSHEET_SERIAL_OF_1904));
    }
    return shifted;
}

static enum status read_record(struct intake_lane *lane, const struct sheet_row *row,
                               struct error *err)
{
    const struct layout *layout = &lane->sheet->layout;
    if (row->fault)
        return refuse(lane, row, "malformed", row->fault, err);
    if (!layout_fits(layout, row->cell_count)) {
        bool few = row->cell_count < layout->table->column_count;
        return refuse(lane, row, "cell_count",
                      few ? "the row has fewer cells than the header, so they may be in the wrong "
                            "columns; keep a separator for each empty cell"
                          : "the row has more cells than the header, so they may be in the wrong "
                            "columns; put quotes around a cell that holds the separator",
                      err);
    }
    /* It is not passed over, since people type a visit over an example and leave its mark. */
    if (layout_shows_example(layout, row, &lane->arena))
        return refuse(lane, row, "example",
                      "the row is marked as an example; delete it or, if it is a real record, "
                      "delete the mark",
                      err);
    struct sheet_row cells = lane->sheet->counts_from_1904 ? with_usual_serials(lane, row) : *row;
    bool accepted =
        table_normalise(layout->table, cells.cells, cells.cell_count, &lane->tally.evidence,
                        &lane->arena, &lane->record, &lane->findings);
    return deliver(lane, &cells, accepted, err);
}

/* Whatever a row looks like, it is a record if it reads as one. A remark is no evidence about its
 * columns, so the trial keeps none. */
static enum status read_remark(struct intake_lane *lane, const struct sheet_row *row,
                               enum passed_kind kind, struct error *err)
{
    struct evidence ignored = {0};
    if (table_normalise(lane->sheet->layout.table, row->cells, row->cell_count, &ignored,
                        &lane->arena, &lane->record, &lane->findings))
        return read_record(lane, row, err);
    return pass_over(lane, kind);
}

static enum status refuse_other_header(const struct layout *layout, const struct sheet_row *row,
                                       struct error *err)
{
    error_set(err, ST_BAD_REQUEST,
              "%s %" PRIu64 " is a header with other columns than the one at %s %" PRIu64,
              layout->sheet.unit, row->number, layout->sheet.unit, layout->header_first);
    return error_hint(err, "Give each table a file or a sheet of its own.");
}

static enum status visit_cells(struct row_visitor *visitor, const struct sheet_row *row,
                               struct error *err)
{
    struct intake_lane *lane = (struct intake_lane *)visitor;
    const struct layout *layout = &lane->sheet->layout;
    arena_reset(&lane->arena);
    switch (layout_role(layout, row, &lane->arena)) {
    case ROLE_RECORD:
        return read_record(lane, row, err);
    case ROLE_EMPTY:
        return pass_over(lane, PASSED_EMPTY);
    case ROLE_TITLE:
        return pass_over(lane, PASSED_TITLE);
    case ROLE_HEADER:
        break;
    case ROLE_HEADER_AGAIN:
        return pass_over(lane, PASSED_HEADER);
    case ROLE_OTHER_HEADER:
        return refuse_other_header(layout, row, err);
    case ROLE_TOTAL:
        return read_remark(lane, row, PASSED_TOTAL, err);
    case ROLE_NOTE:
        return read_remark(lane, row, PASSED_NOTE, err);
    case ROLE_STRAY_RECORD:
        return refuse(lane, row, "no_header",
                      layout->table ? "the row looks like a record, but is above the header"
                                    : arena_printf(&lane->arena, "its sheet cannot be read: %s",
                                                   layout->problem.message),
                      err);
    }
    return ST_OK;
}

struct intake_lane *intake_lane_new(const struct intake_sink *sink, size_t number)
{
    struct intake_lane *lane = mem_zeroed(1, sizeof *lane);
    lane->sink = sink;
    lane->number = number;
    return lane;
}

void intake_lane_start(struct intake_lane *lane, const struct intake_sheet *sheet)
{
    lane->visitor = (struct row_visitor){.visit = sheet->tabular ? visit_cells : visit_object};
    lane->tally = (struct intake_tally){0};
    lane->sheet = sheet;
}

void intake_lane_free(struct intake_lane *lane)
{
    arena_free(&lane->arena);
    free(lane);
}
