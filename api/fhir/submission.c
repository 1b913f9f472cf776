#include "api/fhir/submission.h"

#include "api/api.h"
#include "api/fhir/turn.h"
#include "api/params.h"
#include "api/records.h"
#include "api/relay.h"
#include "base/budget.h"
#include "base/clock.h"
#include "base/url.h"
#include "base/words.h"
#include "ingest/fhir/halves.h"
#include "records/patient.h"
#include "records/survivors.h"

enum {
    ISSUES_MAX_BYTES = 64 * KIB, /* of a transaction that fails */
    CONDITIONS_DEADLINE_US = 10 * 1000 * 1000,
};

/* The element that a finding's field came from; the reader's own findings already name one. */
static const char *element_of(enum fhir_type type, const char *field)
{
    static const struct {
        const char *fields, *elements[FHIR_TYPES];
    } sources[] = {
        {"id_number id_type id_issuer record_number", {"identifier", "subject"}},
        {"time", {"deceased", "effective"}},
        {"hospital", {"", "performer"}},
        {"systolic diastolic", {"", "component"}},
        {"heart_rate", {"", "value"}},
        {"name", {"name", "subject"}},
        {"address", {"address", "subject"}},
        {"phone", {"telecom", "subject"}},
        {"sex", {"gender", "subject"}},
        {"birth_date", {"birthDate", "subject"}},
    };
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        if (words_find(sources[i].fields, bytes_of(field), NULL))
            return sources[i].elements[type];
    return field;
}

static void add_issue(struct fhir_submission *submission, struct fhir_entry *entry,
                      const char *severity, const char *code, const char *field,
                      const char *message)
{
    struct arena *arena = &submission->scratch;
    const char *element = element_of(entry->type, field);
    const char *resource = submission->is_bundle
                               ? arena_printf(arena, "Bundle.entry[%zu].resource",
                                              (size_t)(entry - submission->entries))
                               : fhir_type_name(entry->type);
    fhir_add_issue(&entry->issues, severity, code,
                   *field ? arena_printf(arena, "%s: %s", field, message) : message,
                   *element ? arena_printf(arena, "%s.%s", resource, element) : resource);
}

static void refuse(struct fhir_submission *submission, struct fhir_entry *entry, enum status status,
                   const char *field, const char *message)
{
    entry->status = status;
    add_issue(submission, entry, "error", fhir_issue_code(status), field, message);
}

static void pass_over(struct fhir_submission *submission, struct fhir_entry *entry, const char *why)
{
    entry->status = ST_INVALID;
    entry->is_passed_over = submission->is_bundle;
    add_issue(submission, entry, submission->is_bundle ? "warning" : "error", "not-supported", "",
              arena_printf(&submission->scratch, "not stored: %s", why));
}

/* A fault of the entry's is its own; one of the store's ends the request. */
static enum status refuse_if_at_fault(struct fhir_submission *submission, struct fhir_entry *entry,
                                      enum status status, const struct error *err)
{
    if (status == ST_OK || status_http(status) >= 500)
        return status;
    refuse(submission, entry, status, "", err->message);
    return ST_OK;
}

/* A PUT under the sender's own id is how most systems load data, and is a create here. */
static bool takes_request(struct fhir_submission *submission, struct fhir_entry *entry)
{
    const struct raw *request = fhir_element(entry->raw, "request");
    struct bytes method = fhir_text(request, "method");
    struct bytes query = fhir_text(request, "url");
    struct bytes id = bytes_take_until(&query, '?');
    struct bytes type = bytes_take_until(&id, '/');
    struct rowkey key;
    bool is_ours = hex_decode((uint8_t *)&key, sizeof key, bytes_take_until(&id, '-'));
    if (!method.len || bytes_is(method, "POST") || (bytes_is(method, "PUT") && !is_ours))
        return true;
    if (words_find(FHIR_TYPE_NAMES, type, NULL))
        refuse(submission, entry, ST_WRONG_METHOD, "",
               "a bundle may only create; correct or void a reading at /v1/records");
    else
        pass_over(submission, entry, "only Patient and Observation resources are kept");
    return false;
}

static enum status read_condition(struct fhir_search *search, struct bytes query, struct error *err)
{
    const char *prefix = arena_printf(&search->arena, "%s?", fhir_type_name(search->type));
    const uint8_t *found = memmem(query.data, query.len, prefix, strlen(prefix));
    query = bytes_skip(query, found ? (size_t)(found - query.data) + strlen(prefix) : 0);
    if (!query.len)
        return error_set(err, ST_BAD_REQUEST, "the condition is empty");
    while (query.len) {
        struct bytes value = bytes_take_until(&query, '&');
        struct bytes name = bytes_take_until(&value, '=');
        if (url_decode(&name, ' ', &search->arena, err) != ST_OK ||
            url_decode(&value, ' ', &search->arena, err) != ST_OK ||
            fhir_search_where(search, name, value, err) != ST_OK)
            return error_prefix(err, "in the condition");
    }
    return ST_OK;
}

/* An Observation's condition is tried on its own patient's records, which is one seek. */
static enum status find_existing(struct fhir_submission *submission, struct fhir_entry *entry,
                                 bool *found, struct error *err)
{
    struct database *db = submission->request->db;
    struct fhir_search search;
    fhir_start_search(submission->request, submission->sender, entry->type, &search);
    scope_keep_to_own(&search.query.scope);
    if (entry->type == FHIR_OBSERVATION) {
        struct patient_key patient;
        patient_key_of(store_vault(db->store), &submission->content.record, &patient);
        survivors_resolve(db->survivors, &patient);
        fhir_search_patient(&search, &patient);
    }
    enum status st = read_condition(&search, entry->condition, err);
    if (st == ST_OK)
        st = fhir_search_next(&search, err);
    *found = st == ST_OK && search.row;
    if (*found) {
        entry->key = search.row->key;
        entry->version = search.row->version;
        entry->view = search.view;
        st = fhir_search_next(&search, err);
    }
    if (st == ST_OK && search.row)
        st = error_set(err, ST_STALE, "the condition matches more than one resource");
    fhir_search_close(&search);
    return st;
}

static enum status use_existing_patient(struct fhir_submission *submission,
                                        struct fhir_entry *entry, struct error *err)
{
    struct record *patient = &submission->content.patient;
    enum status st = fhir_stored_patient(submission->sender, &entry->key.patient,
                                         &submission->scratch, patient, err);
    if (st == ST_OK)
        fhir_sender_add(submission->sender, entry->raw, patient);
    return st;
}

static enum status add_content(struct fhir_submission *submission, struct fhir_entry *entry,
                               struct error *err)
{
    struct fhir_content *content = &submission->content;
    const struct findings *findings = &content->findings;
    /* Patients go first, and places must rise. */
    uint64_t place = (uint64_t)(entry - submission->entries) + entry->type * submission->count;
    if (content->has_patient) {
        struct fhir_card card = fhir_sender_add(submission->sender, entry->raw, &content->patient);
        if (fhir_write_card(&submission->write, &card, place, err) != ST_OK)
            return err->status;
    }
    if (content->has_record &&
        batch_add(submission->write.batch, &content->record, place, err) != ST_OK)
        return err->status;
    for (size_t i = 0; i < findings->warning_count; i++)
        add_issue(submission, entry, "warning", "value", findings->warnings[i].field,
                  findings->warnings[i].message);
    if (entry->type == FHIR_PATIENT)
        return ST_OK;
    bool has_pressure =
        fhir_views_of(&(struct fhir_renderer){0}, &content->record) & FHIR_VIEW_PRESSURE;
    entry->view = has_pressure ? FHIR_VIEW_PRESSURE : FHIR_VIEW_HEART_RATE;
    if (critical_watch_sees(&submission->watch, &content->record))
        add_issue(submission, entry, "warning", "business-rule", "", CRITICAL_MESSAGE);
    return ST_OK;
}

static enum status take_entry(struct fhir_submission *submission, struct fhir_entry *entry,
                              struct error *err)
{
    struct fhir_content *content = &submission->content;
    arena_reset(&submission->scratch);
    if (allowance_check(err) != ST_OK)
        return err->status;
    if (submission->is_bundle && !takes_request(submission, entry))
        return ST_OK;
    if (fhir_read(submission->sender, entry->raw, &submission->scratch, content, err) != ST_OK)
        return err->status;
    if (content->not_kept)
        pass_over(submission, entry, content->not_kept);
    for (size_t i = 0; i < content->findings.error_count; i++)
        refuse(submission, entry, ST_INVALID, content->findings.errors[i].field,
               content->findings.errors[i].message);
    if (entry->status != ST_OK)
        return ST_OK;

    bool exists = false;
    enum status st = entry->condition.len ? find_existing(submission, entry, &exists, err) : ST_OK;
    if (st == ST_OK && !exists)
        st = add_content(submission, entry, err);
    else if (st == ST_OK && entry->type == FHIR_PATIENT)
        st = use_existing_patient(submission, entry, err);
    if (batch_count(submission->write.batch) <= FHIR_KEPT_MAX)
        return refuse_if_at_fault(submission, entry, st, err);
    error_set(err, ST_TOO_LARGE, "the bundle has over %d resources to keep", FHIR_KEPT_MAX);
    return error_hint(err, "Nothing was stored. Send smaller bundles, or import it as a file.");
}

/* Makes the failed entries of an atomic submission the request's error. */
static enum status check_whole(struct fhir_submission *submission, struct error *err)
{
    struct buffer *issues = &submission->request->problem_members;
    enum status st = ST_OK;
    for (size_t i = 0; submission->is_atomic && i < submission->count; i++) {
        const struct fhir_entry *entry = &submission->entries[i];
        if (entry->status == ST_OK || entry->is_passed_over || issues->len > ISSUES_MAX_BYTES)
            continue;
        st = st == ST_OK ? error_set(err, entry->status, "a resource was refused") : st;
        buffer_add(issues, buffer_bytes(&entry->issues));
    }
    return st == ST_WRONG_METHOD ? err->status = ST_BAD_REQUEST : st;
}

static enum status read_entries(struct fhir_submission *submission, struct error *err)
{
    for (enum fhir_type type = 0; type < FHIR_TYPES; type++)
        for (size_t i = 0; i < submission->count; i++)
            if (submission->entries[i].type == type &&
                take_entry(submission, &submission->entries[i], err) != ST_OK)
                return err->status;
    for (struct fhir_entry *entry = submission->entries;
         entry < submission->entries + submission->count; entry++) {
        entry->status_as_read = entry->status;
        entry->issue_bytes_as_read = entry->issues.len;
    }
    return check_whole(submission, err);
}

static void note_outcome(struct fhir_submission *submission, const struct outcome *outcome)
{
    size_t skipped =
        outcome->place < submission->count ? 0 : submission->count; /* see add_content */
    struct fhir_entry *entry = &submission->entries[outcome->place - skipped];
    bool is_death = entry->type == FHIR_PATIENT && rowkey_item(&outcome->key);
    if (outcome->kind == OUTCOME_REFUSED)
        refuse(submission, entry, ST_INVALID, "", outcome->refusal);
    else if (outcome->kind == OUTCOME_CONFLICT && outcome_is_superseded(outcome))
        refuse(submission, entry, ST_SUPERSEDED, "", SUPERSEDED_MESSAGE);
    else if (outcome->kind == OUTCOME_CONFLICT)
        refuse(submission, entry, ST_CONFLICT, "",
               "a reading with the same identifier, patient and time has other values; to replace "
               "it, send this with on_conflict=correct");
    unsigned at = 0;
    for (const struct finding *warning; (warning = outcome_next_warning(outcome, &at));)
        add_issue(submission, entry, "warning", "value", warning->field, warning->message);
    entry->is_superseded = outcome_is_superseded(outcome);
    if (is_death)
        return;
    entry->created = outcome->kind == OUTCOME_CREATED;
    entry->key = outcome->key;
    entry->version = outcome->version;
}

static enum status note_outcomes(struct fhir_submission *submission, struct error *err)
{
    const struct outcome *outcomes = batch_outcomes(submission->write.batch);
    for (size_t i = 0; i < submission->count; i++) {
        submission->entries[i].status = submission->entries[i].status_as_read;
        submission->entries[i].issues.len = submission->entries[i].issue_bytes_as_read;
    }
    for (size_t i = 0; i < batch_count(submission->write.batch); i++)
        note_outcome(submission, &outcomes[i]);
    return check_whole(submission, err);
}

static enum status decide(void *context, struct txn *txn, struct error *err)
{
    struct fhir_submission *submission = context;
    submission->request->problem_members.len = 0;
    if (fhir_write_decide(&submission->write, txn, err) != ST_OK)
        return err->status;
    return note_outcomes(submission, err);
}

static enum status decide_in_turn(void *submission, struct txn *txn, struct error *err)
{
    return fhir_turn_confirm(txn, err) == ST_OK ? decide(submission, txn, err) : err->status;
}

static enum status store_conditionally(struct fhir_submission *submission, struct error *err)
{
    struct request *request = submission->request;
    enum status st = fhir_turn_begin(request->db->store, err);
    allowance_shorten(clock_steady_us() + CONDITIONS_DEADLINE_US);
    if (st == ST_OK)
        st = read_entries(submission, err);
    if (st == ST_OK)
        st = commit_run(request->db->store, decide_in_turn, submission, err);
    fhir_turn_end();
    allowance_current()->deadline_us = 0;
    return st;
}

/* In a cluster, one job on several shards locks them all, so only a transaction is worth one. */
static bool is_one_job(const struct fhir_submission *submission)
{
    const struct fhir_write *write = &submission->write;
    return batch_is_local(write->batch) ||
           (submission->is_atomic && batch_count(write->batch) + write->naming_count > 1);
}

static void release_submission(void *context)
{
    struct fhir_submission *submission = context;
    for (size_t i = 0; i < submission->count; i++)
        buffer_free(&submission->entries[i].issues);
    fhir_write_free(&submission->write);
    arena_free(&submission->scratch);
}

enum status fhir_submission_run(struct fhir_submission *submission, route_handler *respond,
                                struct error *err)
{
    struct request *request = submission->request;
    struct write_options options;
    if (param_write_options(request, &options, err) != ST_OK)
        return err->status;
    submission->write.sender = submission->sender;
    submission->write.batch = batch_new(request->db, &options);
    submission->watch.rules = rulebook_read(request->api->rulebook);
    request->state = submission;
    request_on_end(request, release_submission, submission);

    bool is_conditional = false;
    for (size_t i = 0; i < submission->count; i++) {
        struct fhir_entry *entry = &submission->entries[i];
        entry->type =
            fhir_is(fhir_resource(entry->raw), "Patient") ? FHIR_PATIENT : FHIR_OBSERVATION;
        is_conditional |= entry->condition.len > 0;
        arena_reset(&submission->scratch);
        fhir_halves_note(submission->sender, entry->raw, &submission->scratch);
    }
    if (is_conditional && relay_is_needed(request, HOME_CATALOGUE))
        return relay_to_home(request, HOME_CATALOGUE, err);
    if (is_conditional)
        return store_conditionally(submission, err) == ST_OK ? respond(request, err) : err->status;
    if (read_entries(submission, err) != ST_OK)
        return err->status;
    if (is_one_job(submission))
        return request_commit(request, decide, submission, batch_bytes(submission->write.batch),
                              respond);
    if (fhir_write_store(&submission->write, err) != ST_OK ||
        note_outcomes(submission, err) != ST_OK)
        return err->status;
    return respond(request, err);
}
