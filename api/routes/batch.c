/* POST /v1/records/batch: many records, each standing or falling alone.
 *
 * The whole body is read before anything is stored. It is then stored in slices, so that other
 * writes wait for one slice and not for the batch.
 */
#include "ingest/write/batch.h"

#include <stdlib.h>

#include "api/api.h"
#include "api/params.h"
#include "api/problem.h"
#include "api/records.h"
#include "api/routes.h"
#include "base/json_text.h"
#include "care/critical.h"
#include "ingest/import/remembered.h"
#include "ingest/villages.h"
#include "schema/json.h"

enum { BATCH_MAX_ROWS = 250000, SLICE_ROWS = 2048 };
#define SLICE_BYTES (2 * MIB)
#define FINDINGS_MAX_BYTES (64 * MIB)

struct sent_row {
    uint64_t place;
    struct record_notes notes; /* of a row that is refused, `warnings` holds the errors */
};

/* A row's position among `rows` is its place in a slice. */
struct sent_batch {
    struct database *db;
    struct write_options options;
    struct intake *intake;
    struct recall *recall;
    struct critical_watch watch;
    struct sent_row *rows;
    size_t row_count, row_capacity;
    struct batch **slices;
    size_t slice_count, slice_capacity;
    struct arena findings;
    struct villages *villages;
    struct map writers; /* rowkey -> size_t: the latest row to write it; filled only if needed */
    size_t writers_known;
    const struct outcome **outcomes; /* for each row; NULL if it is refused */
};

static void forget_rows(struct sent_batch *sent)
{
    while (sent->slice_count)
        batch_free(sent->slices[--sent->slice_count]);
    sent->row_count = 0;
    arena_free(&sent->findings);
}

static enum status start_over(void *sent, struct error *err)
{
    (void)err;
    forget_rows(sent);
    return ST_OK;
}

static void release_sent(struct sent_batch *sent)
{
    forget_rows(sent);
    intake_close(sent->intake);
    recall_free(sent->recall);
    villages_free(sent->villages);
    map_free(&sent->writers);
    free(sent->slices);
    free(sent->rows);
    free(sent->outcomes);
}

static void keep_findings(struct sent_batch *sent, struct sent_row *row,
                          const struct finding *findings, size_t count)
{
    if (!count)
        return;
    struct arena *arena = &sent->findings;
    struct finding *kept = arena_alloc(arena, count * sizeof *kept);
    for (size_t i = 0; i < count; i++) {
        const char *field = findings[i].field;
        kept[i] = (struct finding){field ? arena_text(arena, bytes_of(field)) : NULL,
                                   arena_text(arena, bytes_of(findings[i].code)),
                                   arena_text(arena, bytes_of(findings[i].message))};
    }
    row->notes.warnings = kept;
    row->notes.warning_count = count;
}

static struct batch *open_slice(struct sent_batch *sent)
{
    size_t count = sent->slice_count;
    struct batch *last = count ? sent->slices[count - 1] : NULL;
    if (last && batch_count(last) < SLICE_ROWS && batch_bytes(last) < SLICE_BYTES)
        return last;
    sent->slices = mem_grow(sent->slices, count, &sent->slice_capacity, sizeof(struct batch *));
    return sent->slices[sent->slice_count++] = batch_new(sent->db, &sent->options);
}

static enum status take_row(void *context, size_t thread, const struct intake_row *read,
                            struct error *err)
{
    (void)thread;
    struct sent_batch *sent = context;
    if (sent->row_count == BATCH_MAX_ROWS || sent->findings.held_bytes > FINDINGS_MAX_BYTES) {
        if (sent->row_count == BATCH_MAX_ROWS)
            error_set(err, ST_TOO_LARGE, "the batch has over %d rows", BATCH_MAX_ROWS);
        else
            error_set(err, ST_TOO_LARGE, "the batch has too many faults to list");
        return error_hint(err, "Nothing was stored. Send smaller batches, or import it as a file.");
    }
    size_t index = sent->row_count++;
    sent->rows = mem_grow(sent->rows, index, &sent->row_capacity, sizeof *sent->rows);
    struct sent_row *row = &sent->rows[index];
    *row = (struct sent_row){.place = read->place};

    struct error fault;
    struct record placed;
    struct bytes village;
    struct finding doubt = {0};
    if (!read->record) {
        keep_findings(sent, row, read->findings->errors, read->findings->error_count);
    } else if ((read->levels &&
                villages_place(sent->villages, read, &placed, &village, &doubt, &fault) != ST_OK) ||
               batch_add(open_slice(sent), read->levels ? &placed : read->record, index, &fault) !=
                   ST_OK) {
        keep_findings(sent, row, &(struct finding){NULL, status_code(fault.status), fault.message},
                      1);
    } else {
        row->notes.dataset = read->record->dataset;
        row->notes.critical = critical_watch_sees(&sent->watch, read->record);
        struct finding warnings[FINDING_WARNING_LIMIT + 1];
        size_t count = read->findings->warning_count;
        memcpy(warnings, read->findings->warnings, count * sizeof *warnings);
        warnings[count] = doubt;
        keep_findings(sent, row, warnings, count + (doubt.code != NULL));
    }
    return ST_OK;
}

/* Records are keyed by their villages, so they are read again if any of those is new. */
static enum status read_rows(struct sent_batch *sent, const struct intake_sink *sink,
                             struct error *err)
{
    bool has_entered = false;
    sent->villages = villages_new(sent->db, &sent->options.scope);
    if (intake_run(sent->intake, sink, err) != ST_OK ||
        villages_enter(sent->villages, &has_entered, err) != ST_OK)
        return err->status;
    if (!has_entered)
        return ST_OK;
    forget_rows(sent);
    return intake_run(sent->intake, sink, err);
}

/* Anything else goes by its content, as a file does. */
static const char *stated_format(const struct request *request)
{
    if (request_has_type(request, "text/csv"))
        return "csv";
    if (request_has_type(request, "application/x-ndjson"))
        return "ndjson";
    return request_has_type(request, "application/json") ? "json" : NULL;
}

static const char *stated_encoding(struct request *request)
{
    const char *encoding = (const char *)param_text(request, "encoding").data;
    const char *type = request_header(request, "Content-Type");
    const char *charset = type ? strcasestr(type, "charset=") : NULL;
    if (encoding || !charset)
        return encoding;
    charset += strlen("charset=");
    charset += *charset == '"';
    return arena_text(&request->arena, bytes_at(charset, strcspn(charset, "\"; ")));
}

static enum status store_slices(struct sent_batch *sent, struct error *err)
{
    sent->outcomes = mem_zeroed(sent->row_count + 1, sizeof(const struct outcome *));
    for (size_t i = 0; i < sent->slice_count; i++) {
        struct batch *slice = sent->slices[i];
        if (allowance_check(err) != ST_OK || batch_store(slice, err) != ST_OK)
            return error_hint(err, "Part of the batch may be stored. Send it all again to finish.");
        const struct outcome *outcomes = batch_outcomes(slice);
        for (size_t n = 0, count = batch_count(slice); n < count; n++)
            sent->outcomes[outcomes[n].place] = &outcomes[n];
    }
    return ST_OK;
}

/* The row that a conflict is with, or PLACE_NONE. Ask in the order of the rows. */
static uint64_t other_row(struct sent_batch *sent, const struct outcome *conflict)
{
    if (conflict->other_place != PLACE_NONE || sent->slice_count == 1)
        return conflict->other_place;
    for (; sent->writers_known < conflict->place; sent->writers_known++) {
        const struct outcome *earlier = sent->outcomes[sent->writers_known];
        if (earlier && (earlier->kind == OUTCOME_CREATED || earlier->kind == OUTCOME_CORRECTED))
            *(size_t *)map_add(&sent->writers, KEY_BYTES(&earlier->key), NULL) = earlier->place;
    }
    const size_t *writer = map_find(&sent->writers, KEY_BYTES(&conflict->key));
    return writer ? *writer : PLACE_NONE;
}

static void write_conflict(struct sent_batch *sent, const struct outcome *outcome,
                           struct buffer *out)
{
    bool is_superseded = outcome_is_superseded(outcome);
    struct buffer message = {0};
    buffer_add_text(&message, is_superseded ? SUPERSEDED_MESSAGE : CONFLICT_MESSAGE);
    uint64_t other = other_row(sent, outcome);
    if (other != PLACE_NONE) {
        json_put_number(out, "other_index", other);
        json_put_number(out, "other_row", intake_place_number(sent->rows[other].place));
        buffer_add_text(&message, ": ");
        intake_write_place(sent->intake, sent->rows[other].place, &message);
    }
    json_put_array(out, "errors");
    problem_write_entry(out, BYTES_NONE, is_superseded ? "superseded" : "conflict",
                        buffer_text(&message));
    json_end_array(out);
    buffer_free(&message);
}

static void write_errors(const struct sent_batch *sent, const struct sent_row *row,
                         struct buffer *out)
{
    for (size_t i = 0; i < row->notes.warning_count; i++) {
        const struct finding *error = &row->notes.warnings[i];
        problem_write_cell_entry(out, bytes_of(error->field),
                                 intake_field_heading(sent->intake, row->place, error->field),
                                 error->code, error->message);
    }
}

static void write_result(struct sent_batch *sent, size_t index, struct buffer *out)
{
    const struct sent_row *row = &sent->rows[index];
    const struct outcome *outcome = sent->outcomes[index];
    json_put_object(out, NULL);
    json_put_number(out, "index", index);
    json_put_number(out, "row", intake_place_number(row->place));
    const struct table_column *column = intake_place_column(sent->intake, row->place);
    if (column)
        json_put_string(out, "column", column->extra_name);
    if (!outcome || outcome->kind == OUTCOME_REFUSED) {
        json_put_text(out, "status", "rejected");
        json_put_array(out, "errors");
        if (outcome)
            problem_write_entry(out, BYTES_NONE, "refused", outcome->refusal);
        else
            write_errors(sent, row, out);
        json_end_array(out);
        json_end_object(out);
        return;
    }
    json_put_text(out, "status", outcome_name(outcome->kind));
    outcome_write_members(out, outcome, &row->notes);
    if (outcome->kind == OUTCOME_CONFLICT)
        write_conflict(sent, outcome, out);
    json_end_object(out);
}

/* What the sender of a table should know: rows that held no record, and doubts about columns. */
static void write_table_notes(const struct intake *intake, struct buffer *out)
{
    uint64_t passed = 0;
    json_put_array(out, "column_notes");
    for (size_t i = 0; i < intake_table_count(intake); i++) {
        const struct intake_table *table = intake_table(intake, i);
        for (size_t kind = 0; kind < PASSED_KIND_COUNT; kind++)
            passed += table->passed[kind];
        for (size_t n = 0; table->columns && n < table->columns->column_count; n++) {
            const struct table_column *column = &table->columns->columns[n];
            bool is_extra = table_column_is_unknown(column);
            if (!is_extra && !column->note)
                continue;
            problem_write_entry(out, column->extra_name, is_extra ? "kept_as_extra" : "note",
                                column->note ? column->note : "no field has this heading");
        }
    }
    json_end_array(out);
    json_put_number(out, "passed_over", passed);
}

static enum outcome_kind kind_of(const struct outcome *outcome)
{
    return !outcome || outcome->kind == OUTCOME_CONFLICT ? OUTCOME_REFUSED : outcome->kind;
}

/* Listed apart, so that a reply of failures alone still raises them. */
static void write_critical(const struct sent_batch *sent, struct buffer *out)
{
    json_put_array(out, "critical");
    for (size_t i = 0; i < sent->row_count; i++)
        if (sent->rows[i].notes.critical)
            json_put_number(out, NULL, i);
    json_end_array(out);
}

static void write_reply(struct sent_batch *sent, bool only_failures, struct buffer *out)
{
    size_t counts[OUTCOME_REFUSED + 1] = {0};
    size_t superseded = 0;
    for (size_t i = 0; i < sent->row_count; i++) {
        counts[kind_of(sent->outcomes[i])]++;
        superseded += sent->outcomes[i] && outcome_is_superseded(sent->outcomes[i]);
    }
    json_put_object(out, NULL);
    json_put_number(out, "created", counts[OUTCOME_CREATED]);
    json_put_number(out, "duplicate", counts[OUTCOME_DUPLICATE]);
    json_put_number(out, "corrected", counts[OUTCOME_CORRECTED]);
    json_put_number(out, "updated", counts[OUTCOME_UPDATED]);
    json_put_number(out, "rejected", counts[OUTCOME_REFUSED]);
    json_put_number(out, "superseded", superseded);
    write_table_notes(sent->intake, out);
    if (sent->recall && json_array_size(recall_used(sent->recall))) {
        json_put_key(out, bytes_of("remembered"));
        json_write(out, recall_used(sent->recall));
    }
    write_critical(sent, out);
    json_put_array(out, "results");
    for (size_t i = 0; i < sent->row_count; i++) {
        if (only_failures && kind_of(sent->outcomes[i]) != OUTCOME_REFUSED)
            continue;
        write_result(sent, i, out);
    }
    json_end_array(out);
    json_end_object(out);
}

/* A reply cannot be refused once rows are stored, so room for it is taken first. */
static enum status store_and_reply(struct sent_batch *sent, bool only_failures, struct buffer *out,
                                   struct error *err)
{
    enum { RESULT_BYTES = 400 };
    size_t reply_bytes = sent->findings.held_bytes + sent->row_count * RESULT_BYTES;
    struct allowance *allowance = reply_bytes > SMALL_REQUEST_BYTES ? allowance_current() : NULL;
    if (allowance_take(allowance, RESOURCE_MEMORY, reply_bytes, err) != ST_OK)
        return err->status;
    enum status st = store_slices(sent, err);
    if (st == ST_OK)
        write_reply(sent, only_failures, out);
    allowance_give_back(allowance, RESOURCE_MEMORY, reply_bytes);
    return st;
}

enum status batch_post(struct request *request, struct error *err)
{
    struct sent_batch sent = {.db = request->db,
                              .watch.rules = rulebook_read(request->api->rulebook),
                              .writers.value_size = sizeof(size_t)};
    struct rules rules;
    bool remembers = true;
    if (param_write_options(request, &sent.options, err) != ST_OK ||
        param_boolean(request, "remember", &remembers, err) != ST_OK ||
        param_rules(request, &request->arena, &rules, err) != ST_OK)
        return err->status;
    struct input input = input_of_bytes(buffer_bytes(&request->body));
    struct intake_options options = {
        .format = stated_format(request), .encoding = stated_encoding(request), .rules = &rules};
    struct intake_sink sink = {.context = &sent, .row = take_row, .start_over = start_over};
    const char *preferred = request_header(request, "Prefer");
    bool minimal = preferred && strcasestr(preferred, "return=minimal");

    if (remembers)
        sent.recall = recall_new(request->db, &request->scope, &rules, BYTES_NONE, NULL);
    recall_serve(sent.recall, &options);
    enum status st = intake_open(&input, &options, &sent.intake, err);
    if (st == ST_OK)
        st = read_rows(&sent, &sink, err);
    buffer_free(&request->body);
    if (st == ST_OK)
        st = store_and_reply(&sent, minimal, &request->response.body, err);
    if (minimal)
        response_header(request, "Preference-Applied", "return=minimal");
    release_sent(&sent);
    return st;
}
