#include "ingest/import/pipeline.h"

#include <stdlib.h>

#include "base/thread.h"
#include "ingest/fhir/write.h"
#include "ingest/import/rejects.h"
#include "ingest/import/tally.h"
#include "ingest/villages.h"
#include "ingest/write/bulk.h"
#include "schema/json.h"
#include "schema/render.h"

enum { ROWS_PER_PROGRESS = 4096 };

/* What one reading thread has found. Aligned so that no two share a cache line. */
struct thread_findings {
    _Alignas(64) uint64_t rows;
    uint64_t refused;
    size_t previewed;
    struct problems errors, warnings;
};

struct pipeline {
    struct thread_findings threads[THREAD_WORKERS_MAX];
    struct import_tally tally;
    pthread_mutex_t lock; /* over the tally, while threads run */
    struct bulk *bulk;    /* NULL while files are read only to settle their columns */
    size_t file;          /* being read */
    uint64_t bytes_before;
    struct write_options writing; /* the order's, with a scope that knows of new villages */
    struct villages *villages;
    struct buffer text;
    struct fhir_patient_list patients;
};

static void forget_rows(struct pipeline *pipeline)
{
    struct import_tally *tally = &pipeline->tally;
    for (size_t i = 0; i < THREAD_WORKERS_MAX; i++) {
        problems_free(&pipeline->threads[i].errors);
        problems_free(&pipeline->threads[i].warnings);
        pipeline->threads[i] = (struct thread_findings){0};
    }
    while (tally->preview_count)
        json_decref(tally->preview[--tally->preview_count].record);
    problems_free(&tally->errors);
    problems_free(&tally->warnings);
    memset(tally->outcomes, 0, sizeof tally->outcomes);
    tally->superseded = 0;
    rejections_free(tally->rejections);
    tally->rejections = NULL;
    bulk_free(pipeline->bulk);
    pipeline->bulk = NULL;
    tally->order->progress->rows = 0;
}

static void start_gathering(struct pipeline *pipeline)
{
    const struct pipeline_order *order = pipeline->tally.order;
    pipeline->bulk = bulk_new(order->db, &pipeline->writing);
    if (order->keep_rejects)
        pipeline->tally.rejections = rejections_new(order->db->store);
}

static enum status reject(struct import_tally *tally, enum outcome_kind kind,
                          const struct finding *cause, struct example where, struct error *err)
{
    tally->outcomes[kind]++;
    struct rejection rejection = {where.place, where.other_place,
                                  problems_add(&tally->errors, cause, where)};
    return tally->rejections ? rejections_add(tally->rejections, rejection, err) : ST_OK;
}

static void preview(struct pipeline *pipeline, uint64_t place, const struct record *record)
{
    struct import_tally *tally = &pipeline->tally;
    size_t at = tally->preview_count;
    while (at && tally->preview[at - 1].place > place)
        at--;
    if (at == PREVIEW_ROWS)
        return;
    if (tally->preview_count == PREVIEW_ROWS)
        json_decref(tally->preview[--tally->preview_count].record);
    memmove(&tally->preview[at + 1], &tally->preview[at],
            (tally->preview_count++ - at) * sizeof *tally->preview);
    int offset = store_utc_offset_minutes(tally->order->db->store);
    pipeline->text.len = 0;
    buffer_add_byte(&pipeline->text, '{');
    render_members(&pipeline->text, record, &(struct render_options){.utc_offset_minutes = offset});
    buffer_add_byte(&pipeline->text, '}');
    tally->preview[at] =
        (struct preview_row){place, json_loads(buffer_text(&pipeline->text), 0, NULL)};
}

static enum status take_record(struct pipeline *pipeline, size_t thread_number,
                               const struct intake_row *row, struct example where,
                               struct error *err)
{
    struct thread_findings *thread = &pipeline->threads[thread_number];
    struct record placed;
    struct bytes village = BYTES_NONE;
    const struct record *record = row->levels ? &placed : row->record;
    struct finding doubt = {0};
    enum status st = row->levels
                         ? villages_place(pipeline->villages, row, &placed, &village, &doubt, err)
                         : ST_OK;
    if (st == ST_OK)
        st = bulk_add(pipeline->bulk, thread_number, record, where.place, err);
    if (st == ST_FORBIDDEN || st == ST_CONFLICT) {
        struct error refusal = *err;
        struct finding cause = {"hospital", status_code(st), refusal.message};
        pthread_mutex_lock(&pipeline->lock);
        st = reject(&pipeline->tally, OUTCOME_REFUSED, &cause, where, err);
        pthread_mutex_unlock(&pipeline->lock);
        return st;
    }
    for (size_t i = 0; i < row->findings->warning_count; i++)
        problems_add(&thread->warnings, &row->findings->warnings[i], where);
    if (doubt.code)
        problems_add(&thread->warnings, &doubt, where);
    if (st == ST_OK && pipeline->tally.order->dry_run && thread->previewed++ < PREVIEW_ROWS) {
        if (village.len)
            record_set_text(&placed, FIELD_HOSPITAL, village);
        pthread_mutex_lock(&pipeline->lock);
        preview(pipeline, where.place, record);
        pthread_mutex_unlock(&pipeline->lock);
    }
    return st;
}

static enum status take_row(void *context, size_t thread_number, const struct intake_row *row,
                            struct error *err)
{
    struct pipeline *pipeline = context;
    struct thread_findings *thread = &pipeline->threads[thread_number];
    if (++thread->rows % ROWS_PER_PROGRESS == 0) {
        struct progress *progress = pipeline->tally.order->progress;
        progress->rows += ROWS_PER_PROGRESS;
        if (progress_check(progress, err) != ST_OK)
            return err->status;
    }
    if (!pipeline->bulk)
        return ST_OK;
    struct example where = {place_of(pipeline->file, row->place), PLACE_NONE};
    if (row->record)
        return take_record(pipeline, thread_number, row, where, err);
    thread->refused++;
    for (size_t i = 0; i < row->findings->error_count; i++)
        problems_add(&thread->errors, &row->findings->errors[i], where);
    return ST_OK;
}

/* The bulk cannot forget one file alone. So that many files do not each send the reading back to
 * the first, the rest are read only to settle their columns, and then all are read once more. */
static enum status start_over(void *context, struct error *err)
{
    struct pipeline *pipeline = context;
    (void)err;
    forget_rows(pipeline);
    if (pipeline->file == 0)
        start_gathering(pipeline);
    return ST_OK;
}

static void note_bytes(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
    struct pipeline *pipeline = context;
    const struct pipeline_order *order = pipeline->tally.order;
    double share = (double)done_bytes / (double)MAX(total_bytes, 1);
    order->progress->done =
        pipeline->bytes_before +
        (uint64_t)(share * (double)order->files[pipeline->file].input.size_bytes);
}

static enum status name_file_in_error(const struct pipeline *pipeline, struct error *err)
{
    const struct pipeline_order *order = pipeline->tally.order;
    return order->file_count > 1
               ? error_prefix(err, "file \"%s\"", order->files[pipeline->file].name)
               : err->status;
}

static enum status open_files(struct pipeline *pipeline, struct error *err)
{
    const struct pipeline_order *order = pipeline->tally.order;
    struct intake_options options = order->reading;
    options.patients = &pipeline->patients;
    for (pipeline->file = 0; pipeline->file < order->file_count; pipeline->file++)
        if (intake_open(&order->files[pipeline->file].input, &options,
                        &pipeline->tally.intakes[pipeline->file], err) != ST_OK)
            return name_file_in_error(pipeline, err);
    return ST_OK;
}

/* Notes which of the mapping's columns it has. True if it has one that nothing accounts for. */
static bool match_columns(const struct table *table, bool *is_present, size_t count)
{
    bool has_unknown = false;
    for (size_t i = 0; table && i < table->column_count; i++) {
        const struct table_column *column = &table->columns[i];
        if (column->mapped) /* one that is only remembered comes after those that were given */
            is_present[MIN(column->mapped->position, count)] = true;
        else
            has_unknown |= table_column_is_unknown(column);
    }
    return has_unknown;
}

/* One mapping serves files that lack some of its columns. But beside an unknown column the absent
 * one may be that, misspelt, and its values would be stored under `extra`. */
static enum status check_mapped_columns(struct import_tally *tally, struct error *err)
{
    const struct mapping *mapping = tally->order->reading.rules->mapping;
    size_t count = mapping_column_count(mapping);
    bool *is_present = mem_zeroed(count + 1, sizeof *is_present);
    bool has_unknown = false;
    bool has_objects = false; /* whose members may be mapped too, and are refused if unknown */
    for (size_t file = 0; file < tally->order->file_count; file++) {
        for (size_t i = 0; i < intake_table_count(tally->intakes[file]); i++) {
            const struct intake_table *table = intake_table(tally->intakes[file], i);
            has_unknown |= match_columns(table->columns, is_present, count);
            has_objects |= !table->columns && !table->skipped;
        }
    }
    const struct mapped_column *suspect = NULL;
    for (size_t i = 0; i < count && !has_objects; i++) {
        const struct mapped_column *mapped = mapping_column_at(mapping, i);
        if (is_present[i])
            continue;
        json_array_append_new(tally->absent_columns, json_of_bytes(mapped->heading));
        suspect = suspect || !has_unknown ? suspect : mapped;
    }
    free(is_present);
    if (!suspect)
        return ST_OK;
    error_set(err, ST_BAD_REQUEST, "no table has the mapped column %.*s",
              BYTES_ARGS(suspect->heading));
    return error_hint(err, "It may be one of the unknown columns. Spell it as the header does, "
                           "leave it out, or map each unknown column to extra.");
}

static enum status read_files(struct pipeline *pipeline, struct error *err)
{
    const struct pipeline_order *order = pipeline->tally.order;
    struct intake_sink sink = {pipeline, true, take_row, start_over, note_bytes};
    uint64_t total_bytes = 0;
    for (size_t i = 0; i < order->file_count; i++)
        total_bytes += order->files[i].input.size_bytes;
    progress_start(order->progress, PHASE_READING, total_bytes);
    start_gathering(pipeline);
    pipeline->bytes_before = 0;
    for (pipeline->file = 0; pipeline->file < order->file_count; pipeline->file++) {
        if (intake_run(pipeline->tally.intakes[pipeline->file], &sink, err) != ST_OK)
            return name_file_in_error(pipeline, err);
        pipeline->bytes_before += order->files[pipeline->file].input.size_bytes;
    }
    return ST_OK;
}

static void list_new_hospitals(struct pipeline *pipeline)
{
    const struct bytes *texts = NULL;
    size_t count = bulk_new_hospitals(pipeline->bulk, &texts);
    for (size_t i = 0; i < count; i++)
        json_array_append_new(pipeline->tally.new_hospitals, json_of_bytes(texts[i]));
    villages_list_new(pipeline->villages, pipeline->tally.new_hospitals);
}

/* Records were keyed by their villages' parents, so they are read again if any village is new. */
static enum status prepare_to_store(struct pipeline *pipeline, struct error *err)
{
    const struct pipeline_order *order = pipeline->tally.order;
    bool has_entered = false;
    if (order->before_storing(order->context, pipeline->tally.new_hospitals, err) != ST_OK ||
        villages_enter(pipeline->villages, &has_entered, err) != ST_OK)
        return err->status;
    if (!has_entered)
        return ST_OK;
    forget_rows(pipeline);
    return read_files(pipeline, err);
}

static void merge_threads(struct pipeline *pipeline)
{
    struct import_tally *tally = &pipeline->tally;
    for (size_t i = 0; i < THREAD_WORKERS_MAX; i++) {
        tally->outcomes[OUTCOME_REFUSED] += pipeline->threads[i].refused;
        problems_merge(&tally->errors, &pipeline->threads[i].errors);
        problems_merge(&tally->warnings, &pipeline->threads[i].warnings);
    }
}

/* Names the first few fields only, or every mix of them would be a cause of its own. */
static const char *describe_conflict(struct pipeline *pipeline, const struct outcome *outcome)
{
    enum { NAMED_FIELDS = 3 };
    const struct dataset *dataset =
        schema_dataset(pipeline->tally.order->db->schema, rowkey_item(&outcome->key));
    struct buffer *text = &pipeline->text;
    text->len = 0;
    buffer_add_text(text, outcome->other_place == PLACE_NONE ? "a stored record" : "another row");
    buffer_add_text(text, " has the same patient, hospital and time, and differs in");
    for (unsigned field = 0, named = 0; field < FIELD_LIMIT && named <= NAMED_FIELDS; field++) {
        if (!field_set_has(&outcome->differing, field))
            continue;
        buffer_add_text(text, named == NAMED_FIELDS ? " and more" : named ? ", " : " ");
        if (named++ < NAMED_FIELDS)
            buffer_add_text(text, dataset->fields[field]->name);
    }
    return buffer_text(text);
}

static enum status take_outcomes(void *context, const struct outcome *outcomes, size_t count,
                                 struct error *err)
{
    static const struct finding superseded = {"", "superseded", SUPERSEDED_MESSAGE};
    struct pipeline *pipeline = context;
    struct import_tally *tally = &pipeline->tally;
    enum status st = ST_OK;
    for (const struct outcome *outcome = outcomes; st == ST_OK && outcome < outcomes + count;
         outcome++) {
        struct example where = {outcome->place, PLACE_NONE};
        unsigned at = 0;
        for (const struct finding *warning; (warning = outcome_next_warning(outcome, &at));)
            problems_add(&tally->warnings, warning, where);
        tally->superseded += outcome_is_superseded(outcome);
        if (outcome->kind == OUTCOME_CONFLICT && outcome_is_superseded(outcome)) {
            st = reject(tally, outcome->kind, &superseded, where, err);
        } else if (outcome->kind == OUTCOME_CONFLICT) {
            where.other_place = outcome->other_place;
            struct finding cause = {"", "conflict", describe_conflict(pipeline, outcome)};
            st = reject(tally, outcome->kind, &cause, where, err);
        } else if (outcome->kind == OUTCOME_REFUSED) {
            struct finding cause = {"", "refused", outcome->refusal};
            st = reject(tally, outcome->kind, &cause, where, err);
        } else {
            tally->outcomes[outcome->kind]++;
        }
    }
    struct progress *progress = tally->order->progress;
    progress->done += count;
    progress->rows += count;
    return st == ST_OK && progress->done < progress->total ? progress_check(progress, err) : st;
}

static enum status run(struct pipeline *pipeline, struct pipeline_result *result, struct error *err)
{
    const struct pipeline_order *order = pipeline->tally.order;
    enum status st = open_files(pipeline, err);
    if (st == ST_OK)
        st = check_mapped_columns(&pipeline->tally, err);
    if (st == ST_OK)
        st = read_files(pipeline, err);
    if (st == ST_OK && !pipeline->bulk)
        st = read_files(pipeline, err);
    if (st == ST_OK)
        st = progress_check(order->progress, err);
    if (st == ST_OK)
        list_new_hospitals(pipeline);
    if (st == ST_OK && !order->dry_run)
        st = prepare_to_store(pipeline, err);
    if (st != ST_OK) {
        forget_rows(pipeline);
        return st;
    }
    merge_threads(pipeline);
    progress_start(order->progress, PHASE_STORING, bulk_count(pipeline->bulk));
    result->stored = !order->dry_run;
    st = bulk_write(pipeline->bulk, order->dry_run, take_outcomes, pipeline, err);
    bulk_free(pipeline->bulk);
    pipeline->bulk = NULL;
    if (st == ST_OK && !order->dry_run)
        st = fhir_patient_list_store(&pipeline->patients, &order->writing, err);
    const uint64_t *outcomes = pipeline->tally.outcomes;
    if (st == ST_OK && order->keep_rejects &&
        outcomes[OUTCOME_CONFLICT] + outcomes[OUTCOME_REFUSED] > 0 &&
        rejects_gather(&pipeline->tally, &result->rejects, err) != ST_OK)
        st = error_prefix(err, "the good rows are done, but the rejects could not be listed");
    return st;
}

enum status pipeline_run(const struct pipeline_order *order, struct pipeline_result *result,
                         struct error *err)
{
    struct pipeline pipeline = {
        .tally = {.order = order, .new_hospitals = json_array(), .absent_columns = json_array()},
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .writing = order->writing};
    pipeline.villages = villages_new(order->db, &pipeline.writing.scope);
    *result = (struct pipeline_result){0};
    fhir_sender_open(&pipeline.patients.sender, order->db, &order->writing.scope,
                     order->reading.rules);
    enum status st = run(&pipeline, result, err);
    result->counts = tally_counts(&pipeline.tally);
    result->details = tally_details(&pipeline.tally);

    forget_rows(&pipeline);
    for (size_t i = 0; i < order->file_count; i++)
        intake_close(pipeline.tally.intakes[i]);
    json_decref(pipeline.tally.new_hospitals);
    json_decref(pipeline.tally.absent_columns);
    fhir_sender_close(&pipeline.patients.sender);
    villages_free(pipeline.villages);
    buffer_free(&pipeline.text);
    return st;
}
