#include "ingest/intake.h"

#include <inttypes.h>
#include <stdlib.h>

#include "ingest/fhir/write.h"
#include "ingest/intake_rows.h"
#include "ingest/readers/formats.h"
#include "ingest/readers/parallel.h"
#include "schema/text_cursor.h"

/* Small enough to stay in a core's cache from being read until it is parsed. */
enum { PIECE_BYTES = 256 * KIB };

struct intake {
    struct input input;
    struct rules rules;
    struct format_reader *reader;
    struct intake_sheet *sheets;
    size_t sheet_count;
    struct arena arena;
};

struct intake_pass {
    struct intake *intake;
    const struct intake_sink *sink;
    struct intake_thread *threads[READER_THREADS];
    struct row_visitor *visitors[READER_THREADS];
    size_t thread_count;
    bool read_again;
};

/* An empty sheet beside the real one is no reason to name sheets. */
static bool names_sheets(const struct intake *intake)
{
    size_t used = 0;
    for (size_t i = 0; i < intake->sheet_count; i++)
        used += intake->sheets[i].layout.content != SHEET_BLANK;
    return used > 1;
}

static enum status name_sheet_in_error(const struct intake_sheet *sheet, struct error *err)
{
    const char *name = sheet->layout.sheet.name;
    if (!name || strlen(name) + strlen(err->message) + sizeof "sheet \"\": " > sizeof err->message)
        return err->status;
    return error_prefix(err, "sheet \"%s\"", name);
}

/* Any item with a field of that name will do, since they agree on what is a date. */
static bool holds_dates(const struct schema *schema, const struct table_column *column)
{
    if (column->use != COLUMN_FIELD)
        return false;
    if (text_ends_with(bytes_of(column->field), "_date"))
        return true;
    for (const struct dataset *item = NULL; (item = schema_next(schema, item));) {
        const struct field *field = dataset_field(item, bytes_of(column->field));
        if (field)
            return field->type == TYPE_DATE || field->type == TYPE_TIME;
    }
    return false;
}

static void describe_sheet(struct intake *intake, struct intake_sheet *sheet)
{
    const struct sheet_layout *layout = &sheet->layout;
    const struct error *problem = &layout->problem;
    sheet->report = (struct intake_table){
        .sheet = layout->sheet.name,
        .format = intake->reader->format->name,
        .encoding = layout->sheet.encoding,
        .separator = layout->separator,
        .unit = layout->sheet.unit,
        .columns = layout->table,
        .headings = layout->headings,
        .header_first = layout->header_first,
        .header_last = layout->header_last,
        .skipped = problem->status != ST_OK ? problem->message : NULL,
    };
    if (layout->table)
        sheet->fit =
            column_fit_new(layout->rules, layout->table, !layout->sheet.positional, &intake->arena);
    if (!layout->table || !layout->sheet.dates_from_1904)
        return;
    sheet->counts_from_1904 = arena_alloc(&intake->arena, layout->table->column_count);
    for (size_t i = 0; i < layout->table->column_count; i++)
        sheet->counts_from_1904[i] = holds_dates(intake->rules.schema, &layout->table->columns[i]);
}

static enum status find_tables(struct intake *intake, const struct intake_options *options,
                               struct error *err)
{
    struct format_reader *reader = intake->reader;
    intake->sheets = arena_zeroed(&intake->arena, reader->sheet_count, sizeof *intake->sheets);
    intake->sheet_count = reader->sheet_count;
    for (size_t i = 0; i < intake->sheet_count; i++) {
        struct intake_sheet *sheet = &intake->sheets[i];
        struct sheet_layout *layout = &sheet->layout;
        sheet->index = i;
        sheet->tabular = reader->format->tabular;
        layout->rules = &intake->rules;
        enum status st = !sheet->tabular ? reader->format->start(reader, i, 0, &layout->sheet, err)
                         : options->find_layout
                             ? options->find_layout(options->layout_context, reader, i,
                                                    &intake->arena, layout, err)
                             : layout_find(reader, i, &intake->rules, &intake->arena, layout, err);
        if (st != ST_OK)
            return name_sheet_in_error(sheet, err);
        describe_sheet(intake, sheet);
    }
    return ST_OK;
}

static enum status check_tables(const struct intake *intake, struct error *err)
{
    const struct intake_sheet *nearest = intake->sheets; /* to being readable */
    for (size_t i = 0; i < intake->sheet_count; i++)
        if (intake->sheets[i].layout.content > nearest->layout.content)
            nearest = &intake->sheets[i];
    if (!nearest->report.skipped)
        return ST_OK;
    if (nearest->layout.content == SHEET_BLANK)
        return error_set(err, ST_BAD_REQUEST, "the file is empty");
    *err = nearest->layout.problem;
    return name_sheet_in_error(nearest, err);
}

struct patient_collector {
    struct row_visitor visitor;
    struct fhir_patient_list *patients;
    struct arena scratch;
};

static enum status collect_patient(struct row_visitor *visitor, const struct sheet_row *row,
                                   struct error *err)
{
    struct patient_collector *collector = (struct patient_collector *)visitor;
    (void)err;
    arena_reset(&collector->scratch);
    if (row->cell_count && !row->fault)
        fhir_patient_list_add(collector->patients, row->cells, &collector->scratch);
    return ST_OK;
}

/* An Observation may come before its Patient, or in an earlier file. */
static enum status gather_patients(struct intake *intake, struct fhir_patient_list *patients,
                                   struct error *err)
{
    if (!patients) {
        error_set(err, ST_UNSUPPORTED_MEDIA, "FHIR cannot be read here");
        return error_hint(err, "Send it to /fhir, or import it as a file.");
    }
    struct patient_collector collector = {.visitor.visit = collect_patient, .patients = patients};
    struct row_visitor *visitors[] = {&collector.visitor};
    const struct parallel_job job = {.reader = intake->reader,
                                     .visitors = visitors,
                                     .thread_count = 1,
                                     .piece_bytes = PIECE_BYTES};
    intake->sheets->fhir = &patients->sender;
    enum status st = parallel_read(&job, err);
    arena_free(&collector.scratch);
    return st;
}

enum status intake_open(const struct input *input, const struct intake_options *options,
                        struct intake **opened, struct error *err)
{
    struct intake *intake = mem_zeroed(1, sizeof *intake);
    intake->input = *input;
    intake->rules = *options->rules;
    enum status st =
        reader_open(&intake->input, options->format, options->encoding, &intake->reader, err);
    if (st == ST_OK)
        st = find_tables(intake, options, err);
    if (st == ST_OK && intake->reader->format == &format_fhir)
        st = gather_patients(intake, options->patients, err);
    if (st != ST_OK) {
        intake_close(intake);
        intake = NULL;
    }
    *opened = intake;
    return intake ? check_tables(intake, err) : st;
}

void intake_close(struct intake *intake)
{
    if (!intake)
        return;
    if (intake->reader)
        intake->reader->format->close(intake->reader);
    arena_free(&intake->arena);
    free(intake);
}

static void report_progress(void *context, uint64_t done_bytes)
{
    const struct intake_pass *pass = context;
    uint64_t total_bytes = pass->intake->input.size_bytes;
    if (pass->sink->progress)
        pass->sink->progress(pass->sink->context, MIN(done_bytes, total_bytes), total_bytes);
}

/* Rows under a second title, as of another year or of the dead, were read as the first one says. */
static enum status check_captions(const struct intake_pass *pass, const char *unit,
                                  struct error *err)
{
    for (size_t kind = 0; kind < CAPTION_NONE; kind++) {
        uint64_t first = UINT64_MAX, last = 0;
        for (size_t i = 0; i < pass->thread_count; i++) {
            const struct intake_tally *tally = &pass->threads[i]->tally;
            if (tally->first_caption[kind])
                first = MIN(first, tally->first_caption[kind]);
            last = MAX(last, tally->last_captioned[kind]);
        }
        if (first < last) {
            error_set(err, ST_BAD_REQUEST,
                      "%s %" PRIu64 " is a title that changes what the rows below it mean", unit,
                      first);
            return error_hint(err, "Give each table a file or a sheet of its own.");
        }
    }
    return ST_OK;
}

/* Adds up what the threads saw, and asks whether it changes the reading of any row. */
static void conclude_sheet(struct intake_pass *pass, struct intake_sheet *sheet)
{
    struct intake_table *report = &sheet->report;
    struct evidence evidence = {0};
    report->records = report->refused = 0;
    memset(report->passed, 0, sizeof report->passed);
    for (size_t i = 0; i < pass->thread_count; i++) {
        const struct intake_tally *tally = &pass->threads[i]->tally;
        report->records += tally->records;
        report->refused += tally->refused;
        for (size_t kind = 0; kind < PASSED_KIND_COUNT; kind++)
            report->passed[kind] += tally->passed[kind];
        evidence_merge(&evidence, &tally->evidence);
    }
    if (sheet->judged || !sheet->layout.table)
        return;
    sheet->judged = true;
    struct format_reader *reader = pass->intake->reader;
    pass->read_again |= table_judge(sheet->layout.table, &evidence);
    if (reader->format->found_merged_rows)
        pass->read_again |= reader->format->found_merged_rows(reader, sheet->layout.header_last);
}

static enum status read_sheets(struct intake_pass *pass, struct error *err)
{
    struct intake *intake = pass->intake;
    struct format_reader *reader = intake->reader;
    for (size_t i = 0; i < intake->sheet_count; i++) {
        struct intake_sheet *sheet = &intake->sheets[i];
        struct sheet facts;
        if (reader->format->start(reader, i, sheet->layout.separator, &facts, err) != ST_OK)
            return name_sheet_in_error(sheet, err);
        facts.in_order |= sheet->layout.table && sheet->layout.table->has_one_value_a_row;
        for (size_t thread = 0; thread < pass->thread_count; thread++)
            intake_thread_start(pass->threads[thread], sheet);
        const struct parallel_job job = {.reader = reader,
                                         .visitors = pass->visitors,
                                         .thread_count = facts.in_order ? 1 : pass->thread_count,
                                         .piece_bytes = PIECE_BYTES,
                                         .progress = report_progress,
                                         .context = pass};
        if (parallel_read(&job, err) != ST_OK ||
            intake_thread_finish(pass->threads[0], err) != ST_OK) {
            bool unreadable = err->status == ST_BAD_REQUEST || err->status == ST_TOO_LARGE;
            return unreadable ? name_sheet_in_error(sheet, err) : err->status;
        }
        if (check_captions(pass, facts.unit, err) != ST_OK ||
            (sheet->fit && column_fit_check(sheet->fit, facts.unit, err) != ST_OK))
            return name_sheet_in_error(sheet, err);
        conclude_sheet(pass, sheet);
    }
    return ST_OK;
}

enum status intake_run(struct intake *intake, const struct intake_sink *sink, struct error *err)
{
    struct intake_pass pass = {
        .intake = intake, .sink = sink, .thread_count = sink->parallel ? thread_workers() : 1};
    for (size_t i = 0; i < pass.thread_count; i++) {
        pass.threads[i] = intake_thread_new(sink, i);
        pass.visitors[i] = &pass.threads[i]->visitor;
    }
    enum status st = read_sheets(&pass, err);
    if (st == ST_OK && pass.read_again) {
        st = sink->start_over(sink->context, err);
        if (st == ST_OK)
            st = read_sheets(&pass, err);
    }
    if (st == ST_OK)
        report_progress(&pass, intake->input.size_bytes);
    for (size_t i = 0; i < pass.thread_count; i++)
        intake_thread_free(pass.threads[i]);
    return st;
}

size_t intake_table_count(const struct intake *intake)
{
    return intake->sheet_count;
}

const struct intake_table *intake_table(const struct intake *intake, size_t index)
{
    return &intake->sheets[index].report;
}

const struct table_column *intake_place_column(const struct intake *intake, uint64_t place)
{
    size_t part = place & ((1U << INTAKE_PART_BITS) - 1);
    return part ? &intake_table(intake, intake_place_table(place))->columns->columns[part - 1]
                : NULL;
}

struct bytes intake_field_heading(const struct intake *intake, uint64_t place, const char *field)
{
    const struct table *table = intake_table(intake, intake_place_table(place))->columns;
    const struct table_column *column =
        table && field ? table_column_giving(table, place & ((1U << INTAKE_PART_BITS) - 1), field)
                       : NULL;
    return column ? column->extra_name : BYTES_NONE;
}

void intake_write_place(const struct intake *intake, uint64_t place, struct buffer *out)
{
    const struct intake_table *table = intake_table(intake, intake_place_table(place));
    if (table->sheet && names_sheets(intake))
        buffer_printf(out, "sheet \"%s\" ", table->sheet);
    buffer_printf(out, "%s %" PRIu64, table->unit, intake_place_number(place));
    const struct table_column *column = intake_place_column(intake, place);
    if (column)
        buffer_printf(out, ", column \"%.*s\"", BYTES_ARGS(column->extra_name));
}

const char *intake_passed_name(enum passed_kind kind)
{
    static const char *const names[PASSED_KIND_COUNT] = {
        [PASSED_EMPTY] = "empty",
        [PASSED_TITLE] = "title",
        [PASSED_HEADER] = "repeated_header",
        [PASSED_TOTAL] = "total",
        [PASSED_NOTE] = "note",
        [PASSED_PATIENT] = "patient",
        [PASSED_RESOURCE] = "resource_not_kept",
        [PASSED_DELETED] = "deleted",
        [PASSED_NO_VISIT] = "no_visit",
        [PASSED_MEASURE] = "measure_not_kept",
    };
    return names[kind];
}
