/* POST /v1/devices/readings: one reading from a cuff, or a backlog whose readings stand or fall
 * alone. */
#include "api/api.h"
#include "api/cuffs.h"
#include "api/params.h"
#include "api/problem.h"
#include "api/routes.h"
#include "api/tokens.h"
#include "base/json_text.h"
#include "care/critical.h"
#include "ingest/write/batch.h"
#include "schema/json.h"

enum { BACKLOG_MAX = 2000, USER_SLOTS = 256 };

struct result {
    enum cuff_verdict verdict;
    bool forbidden;
    struct record_notes notes;     /* of one that is refused, `warnings` holds the errors */
    const struct outcome *outcome; /* of one that is read */
};

/* Each user of a cuff writes as its own patient, and so has a batch of its own. */
struct posting {
    struct result *results;
    size_t count;
    struct batch *batches[1 + USER_SLOTS];
};

static void release_posting(void *context)
{
    struct posting *posting = context;
    for (size_t i = 0; i < COUNT_OF(posting->batches); i++)
        batch_free(posting->batches[i]);
}

static enum status read_body(struct request *request, struct raw *body, struct error *err)
{
    struct bytes sent = buffer_bytes(&request->body);
    if (!request_has_type(request, "application/octet-stream")) {
        if (json_parse_raw(sent, &request->arena, body, err) == ST_OK)
            return ST_OK;
        return error_hint(err, "Send a packet's own bytes as application/octet-stream.");
    }
    char *digits = arena_alloc(&request->arena, 2 * sent.len + 1);
    hex_encode(digits, sent);
    struct raw *member = arena_alloc(&request->arena, sizeof *member);
    *member = (struct raw){RAW_TEXT, bytes_of("hex"), .text = bytes_at(digits, 2 * sent.len)};
    *body = (struct raw){RAW_OBJECT, .items = member, .item_count = 1};
    return ST_OK;
}

static void keep_findings(struct request *request, struct result *result,
                          const struct finding *findings, size_t count)
{
    struct bytes kept = arena_copy(&request->arena, bytes_at(findings, count * sizeof *findings));
    result->notes.warnings = (const struct finding *)kept.data;
    result->notes.warning_count = count;
}

static void add_reading(struct request *request, struct posting *posting, size_t index,
                        const struct cuff_reading *reading)
{
    struct result *result = &posting->results[index];
    const struct findings *findings = &reading->findings;
    result->verdict = reading->verdict;
    if (reading->verdict == CUFF_REFUSED)
        keep_findings(request, result, findings->errors, findings->error_count);
    if (reading->verdict != CUFF_READ)
        return;
    struct batch **batch = &posting->batches[reading->user ? 1 + reading->user->slot : 0];
    if (!*batch)
        *batch = batch_new(request->db, &(struct write_options){.scope = reading->scope,
                                                                .on_conflict = ON_CONFLICT_KEEP});
    struct error fault;
    if (batch_add(*batch, &reading->record, index, &fault) == ST_OK) {
        result->notes.dataset = reading->record.dataset;
        keep_findings(request, result, findings->warnings, findings->warning_count);
        return;
    }
    struct finding refusal = {"", status_code(fault.status),
                              arena_text(&request->arena, bytes_of(fault.message))};
    result->verdict = CUFF_REFUSED;
    result->forbidden = fault.status == ST_FORBIDDEN;
    keep_findings(request, result, &refusal, 1);
}

static enum status store_readings(struct request *request, struct posting *posting,
                                  const struct raw *sent, struct error *err)
{
    struct rules rules = request_rules(request);
    struct critical_watch watch = {.rules = rulebook_read(request->api->rulebook)};
    struct cuff_reading reading;
    for (size_t i = 0; i < posting->count; i++) {
        if (cuff_read(request, &rules, &sent[i], &reading, err) != ST_OK)
            return err->status;
        add_reading(request, posting, i, &reading);
        posting->results[i].notes.critical =
            reading.verdict == CUFF_READ && critical_watch_sees(&watch, &reading.record);
    }
    for (size_t i = 0; i < COUNT_OF(posting->batches); i++) {
        struct batch *batch = posting->batches[i];
        if (!batch || !batch_count(batch))
            continue;
        if (batch_store(batch, err) != ST_OK)
            return error_hint(err, "Send it all again: what is stored will be a duplicate.");
        const struct outcome *outcomes = batch_outcomes(batch);
        for (size_t n = 0; n < batch_count(batch); n++)
            posting->results[outcomes[n].place].outcome = &outcomes[n];
    }
    return ST_OK;
}

static enum status respond_one(struct request *request, const struct result *result,
                               struct error *err)
{
    if (result->forbidden)
        return error_set(err, ST_FORBIDDEN, "%s", result->notes.warnings->message);
    if (result->verdict == CUFF_REFUSED)
        return refuse_findings(request, result->notes.warnings, result->notes.warning_count, err);
    if (result->verdict == CUFF_READ)
        return respond_outcome(request, result->outcome, &result->notes, err);
    buffer_add_text(&request->response.body, "{\"status\":\"no_reading\"}");
    return ST_OK;
}

static const char *status_of(const struct result *result)
{
    if (result->verdict == CUFF_NO_READING)
        return "no_reading";
    return result->outcome && result->outcome->kind != OUTCOME_REFUSED
               ? outcome_name(result->outcome->kind)
               : "rejected";
}

static void write_result(const struct result *result, size_t index, struct buffer *out)
{
    json_put_object(out, NULL);
    json_put_number(out, "index", index);
    json_put_text(out, "status", status_of(result));
    if (result->outcome && result->outcome->kind != OUTCOME_REFUSED) {
        outcome_write_members(out, result->outcome, &result->notes);
    } else if (result->verdict != CUFF_NO_READING) {
        json_put_array(out, "errors");
        if (result->outcome)
            problem_write_entry(out, BYTES_NONE, "refused", result->outcome->refusal);
        else
            findings_write(out, result->notes.warnings, result->notes.warning_count);
        json_end_array(out);
    }
    json_end_object(out);
}

static void write_backlog(const struct posting *posting, struct buffer *out)
{
    static const char *const statuses[] = {"created", "duplicate", "no_reading", "rejected"};
    json_put_object(out, NULL);
    for (size_t s = 0; s < COUNT_OF(statuses); s++) {
        size_t count = 0;
        for (size_t i = 0; i < posting->count; i++)
            count += !strcmp(status_of(&posting->results[i]), statuses[s]);
        json_put_number(out, statuses[s], count);
    }
    size_t superseded = 0;
    for (const struct result *at = posting->results; at < posting->results + posting->count; at++)
        superseded += at->outcome && outcome_is_superseded(at->outcome);
    json_put_number(out, "superseded", superseded);
    json_put_array(out, "critical");
    for (size_t i = 0; i < posting->count; i++)
        if (posting->results[i].notes.critical)
            json_put_number(out, NULL, i);
    json_end_array(out);
    json_put_array(out, "results");
    for (size_t i = 0; i < posting->count; i++)
        write_result(&posting->results[i], i, out);
    json_end_array(out);
    json_end_object(out);
}

enum status readings_post(struct request *request, struct error *err)
{
    struct raw body;
    if (read_body(request, &body, err) != ST_OK)
        return err->status;
    bool is_backlog = body.kind == RAW_LIST;
    if (is_backlog && body.item_count > BACKLOG_MAX) {
        error_set(err, ST_TOO_LARGE, "the backlog has over %d readings", BACKLOG_MAX);
        return error_hint(err, "Nothing was stored. Send it in parts.");
    }
    struct posting *posting = arena_zeroed(&request->arena, 1, sizeof *posting);
    request_on_end(request, release_posting, posting);
    posting->count = is_backlog ? body.item_count : 1;
    posting->results = arena_zeroed(&request->arena, posting->count + 1, sizeof(struct result));
    if (store_readings(request, posting, is_backlog ? body.items : &body, err) != ST_OK)
        return err->status;
    if (!is_backlog)
        return respond_one(request, posting->results, err);
    write_backlog(posting, &request->response.body);
    return ST_OK;
}
