#include "api/records.h"

#include "api/api.h"
#include "api/problem.h"
#include "base/json_text.h"
#include "care/critical.h"
#include "schema/json.h"

enum status refuse_findings(struct request *request, const struct finding *errors, size_t count,
                            struct error *err)
{
    const struct finding *first = errors;
    for (const struct finding *error = first; error < first + count; error++)
        request_blame(request, bytes_of(error->field), error->code, error->message);
    if (count > 1)
        return error_set(err, ST_INVALID, "%zu fields are invalid", count);
    error_set(err, ST_INVALID, "%s", first->message);
    return bytes_of(first->field).len ? error_prefix(err, "%s", first->field) : ST_INVALID;
}

enum status body_record(struct request *request, const struct rules *rules, struct record *record,
                        struct record_notes *notes, struct error *err)
{
    struct raw object;
    if (json_parse_raw(buffer_bytes(&request->body), &request->arena, &object, err) != ST_OK)
        return err->status;
    if (object.kind != RAW_OBJECT) {
        error_set(err, ST_BAD_REQUEST, "the body must be one JSON object");
        return error_hint(err, "Send several records to /v1/records/batch.");
    }
    return object_record(request, rules, &object, record, notes, err);
}

enum status object_record(struct request *request, const struct rules *rules,
                          const struct raw *object, struct record *record,
                          struct record_notes *notes, struct error *err)
{
    struct findings findings;
    if (!normalise_object(rules, object, &request->arena, record, &findings))
        return refuse_findings(request, findings.errors, findings.error_count, err);

    struct bytes warnings =
        bytes_at(findings.warnings, findings.warning_count * sizeof(struct finding));
    struct critical_watch watch = {.rules = rulebook_read(request->api->rulebook)};
    *notes = (struct record_notes){
        record->dataset, (const struct finding *)arena_copy(&request->arena, warnings).data,
        findings.warning_count, critical_watch_sees(&watch, record)};
    return ST_OK;
}

void findings_write(struct buffer *out, const struct finding *findings, size_t count)
{
    for (size_t i = 0; i < count; i++)
        problem_write_entry(out, bytes_of(findings[i].field), findings[i].code,
                            findings[i].message);
}

static void write_warnings(struct buffer *out, const struct outcome *outcome,
                           const struct record_notes *notes)
{
    json_put_array(out, "warnings");
    findings_write(out, notes->warnings, notes->warning_count);
    unsigned at = 0;
    for (const struct finding *warning; (warning = outcome_next_warning(outcome, &at));)
        findings_write(out, warning, 1);
    json_end_array(out);
}

/* The next field that differs from `*number` on, or NULL. */
static const struct field *next_differing(const struct outcome *outcome,
                                          const struct record_notes *notes, unsigned *number)
{
    for (; *number < FIELD_LIMIT; ++*number)
        if (field_set_has(&outcome->differing, *number) && notes->dataset->fields[*number])
            return notes->dataset->fields[(*number)++];
    return NULL;
}

static void write_differing(struct buffer *out, const struct outcome *outcome,
                            const struct record_notes *notes)
{
    json_put_array(out, "differing");
    unsigned number = 0;
    for (const struct field *field; (field = next_differing(outcome, notes, &number));)
        json_put_text(out, NULL, field->name);
    json_end_array(out);
}

void outcome_write_members(struct buffer *out, const struct outcome *outcome,
                           const struct record_notes *notes)
{
    json_put_hex(out, "id", KEY_BYTES(&outcome->key));
    json_put_hex(out, "patient", KEY_BYTES(&outcome->key.patient));
    json_put_number(out, "version", outcome->version);
    if (outcome->kind == OUTCOME_CONFLICT)
        write_differing(out, outcome, notes);
    else
        write_warnings(out, outcome, notes);
    if (notes->critical)
        buffer_add_text(out,
                        ",\"alert\":{\"rule\":\"critical\",\"reason\":\"pressure\",\"message\":"
                        "\"" CRITICAL_MESSAGE "\"}");
}

static enum status refuse_conflict(struct request *request, const struct outcome *outcome,
                                   const struct record_notes *notes, struct error *err)
{
    buffer_add_byte(&request->problem_members, ',');
    outcome_write_members(&request->problem_members, outcome, notes);
    if (outcome_is_superseded(outcome)) {
        request_blame(request, BYTES_NONE, "superseded", SUPERSEDED_MESSAGE);
        error_set(err, ST_SUPERSEDED, SUPERSEDED_MESSAGE);
        return error_hint(err, SUPERSEDED_HINT);
    }
    unsigned number = 0;
    for (const struct field *field; (field = next_differing(outcome, notes, &number));)
        request_blame(request, bytes_of(field->name), "differs", "differs from the stored record");
    error_set(err, ST_CONFLICT, CONFLICT_MESSAGE);
    return error_hint(err, "Correct the stored record, or send this one with on_conflict=keep to "
                           "store both.");
}

enum status respond_outcome(struct request *request, const struct outcome *outcome,
                            const struct record_notes *notes, struct error *err)
{
    if (outcome->kind == OUTCOME_CONFLICT)
        return refuse_conflict(request, outcome, notes, err);
    if (outcome->kind == OUTCOME_REFUSED) {
        request_blame(request, BYTES_NONE, "refused", outcome->refusal);
        return error_set(err, ST_INVALID, "%s", outcome->refusal);
    }
    struct buffer *out = &request->response.body;
    json_put_object(out, NULL);
    json_put_text(out, "status", outcome_name(outcome->kind));
    outcome_write_members(out, outcome, notes);
    json_end_object(out);
    request->response.status = outcome->kind == OUTCOME_CREATED ? 201 : 200;
    return ST_OK;
}
