/* Requests to take a patient over or to record a death, their answers, and reassignments. */
#include "api/routes/transfers.h"

#include "api/api.h"
#include "api/params.h"
#include "api/routes.h"
#include "api/tokens.h"
#include "base/calendar.h"
#include "care/transfers.h"
#include "ingest/write/claims.h"
#include "jobs/jobs.h"
#include "records/audit/note.h"
#include "records/hospitals.h"
#include "records/survivors.h"
#include "schema/json.h"

enum status transfers_get(struct request *request, struct error *err)
{
    struct transfers_query query = {.asker = {request->db, request->scope}};
    struct bytes patient = param_text(request, "patient");
    struct bytes cursor = param_text(request, "cursor");
    unsigned side = SIDE_EITHER;
    int64_t limit = PAGE_DEFAULT_ROWS;
    if (param_choice(request, "side", TRANSFER_SIDE_NAMES, &side, err) != ST_OK ||
        param_integer(request, "limit", 1, PAGE_MAX_ROWS, &limit, err) != ST_OK ||
        param_labels(request, &query.labels, err) != ST_OK ||
        (patient.data && param_patient(request, patient, &query.patient, err) != ST_OK))
        return err->status;
    if (cursor.data && param_record_id(cursor, &query.after, err) != ST_OK)
        return request_refuse(request, err, ST_BAD_REQUEST, "cursor",
                              "cursor must be the next of an earlier page");
    query.has_patient = patient.data;
    survivors_resolve(request->db->survivors, &query.patient);
    query.side = side;
    query.limit = (size_t)limit;
    return transfers_write_page(&query, &request->response.body, err);
}

static enum status answer_one(struct request *request, struct bytes id, enum standing standing,
                              json_t **result, struct error *err)
{
    struct claim_answer answer = {.db = request->db, .standing = standing};
    if (param_record_id(id, &answer.key, err) != ST_OK ||
        param_write_options(request, &answer.options, err) != ST_OK ||
        commit_run(request->db->store, claims_answer, &answer, err) != ST_OK)
        return err->status;
    *result = json_pack("{so ss sI}", "id", json_of_bytes(id), "standing", standing_codes[standing],
                        "version", (json_int_t)answer.version);
    return ST_OK;
}

static enum status respond_one(struct request *request, enum standing standing, struct error *err)
{
    json_t *result = NULL;
    json_t *body = NULL;
    if (request->body.len && body_object(request, "", &body, err) != ST_OK)
        return err->status;
    enum status st = answer_one(request, request->path_params[0], standing, &result, err);
    return st == ST_OK ? response_json(request, result) : st;
}

/* Each stands or falls alone, unless the store itself fails. */
static enum status respond_many(struct request *request, enum standing standing, struct error *err)
{
    json_t *body = NULL;
    if (body_object(request, "ids", &body, err) != ST_OK)
        return err->status;
    const json_t *ids = json_object_get(body, "ids");
    bool is_valid = json_is_array(ids) && json_array_size(ids) <= PAGE_MAX_ROWS;
    for (size_t i = 0; i < json_array_size(ids); i++)
        is_valid &= json_is_string(json_array_get(ids, i));
    if (!is_valid)
        return request_refuse(request, err, ST_INVALID, "ids", "ids must list at most %d ids",
                              PAGE_MAX_ROWS);
    json_t *results = json_array();
    json_int_t refused = 0;
    for (size_t i = 0; i < json_array_size(ids); i++) {
        struct bytes id = json_bytes(json_array_get(ids, i));
        json_t *result = NULL;
        enum status st = answer_one(request, id, standing, &result, err);
        if (st != ST_OK && st != ST_NOT_FOUND && st != ST_FORBIDDEN && st != ST_CONFLICT) {
            json_decref(results);
            return st;
        }
        refused += !result;
        json_array_append_new(results, result ? result
                                              : json_pack("{so so}", "id", json_of_bytes(id),
                                                          "error", job_error_json(err)));
    }
    return response_json(request, json_pack("{sI sI so}", "answered",
                                            (json_int_t)json_array_size(ids) - refused, "refused",
                                            refused, "results", results));
}

enum status transfer_accept_post(struct request *request, struct error *err)
{
    return respond_one(request, STANDING_IN_FORCE, err);
}

enum status transfer_decline_post(struct request *request, struct error *err)
{
    return respond_one(request, STANDING_DECLINED, err);
}

enum status transfers_accept_post(struct request *request, struct error *err)
{
    return respond_many(request, STANDING_IN_FORCE, err);
}

enum status transfers_decline_post(struct request *request, struct error *err)
{
    return respond_many(request, STANDING_DECLINED, err);
}

/* Reads a member as a follow-up's field of that name is read. If absent, it keeps `*text`. */
static enum status read_member(struct request *request, const json_t *body, const char *name,
                               const char *field_name, struct bytes *text, struct error *err)
{
    struct rules rules = request_rules(request);
    const struct field *field =
        dataset_field(schema_dataset(rules.schema, DATASET_DEFAULT), bytes_of(field_name));
    const char *given = NULL;
    union value value = {.text = *text};
    if (member_text(request, body, name, &given, err) != ST_OK)
        return err->status;
    if (given &&
        normalise_value(&rules, field, bytes_of(given), &request->arena, &value, err) != ST_OK) {
        request_blame(request, bytes_of(name), "invalid", err->message);
        return err->status = ST_INVALID;
    }
    *text = value.text;
    return ST_OK;
}

static enum status read_hospital(struct request *request, const json_t *body, const char *name,
                                 struct bytes *text, struct hospital_key *key, struct error *err)
{
    struct hospital hospital;
    if (read_member(request, body, name, "hospital", text, err) != ST_OK)
        return err->status;
    if (!text->len)
        return request_refuse(request, err, ST_INVALID, name, "%s is required", name);
    if (hospitals_find(request->db->hierarchy, &request->scope, HOSPITAL_TO_SELECT, *text,
                       &hospital, err) != ST_OK)
        return err->status;
    if (!scope_owns(&request->scope, &hospital.key)) {
        error_set(err, ST_FORBIDDEN,
                  "a clinic may reassign patients only within its own hospitals");
        return error_hint(err, "Ask someone above both, or let the other hospital ask for them.");
    }
    if (hospital.is_new)
        return request_refuse(request, err, ST_INVALID, name, "%s is not a known hospital", name);
    *key = hospital.key;
    *text = hospital.exact;
    return ST_OK;
}

static struct reassignment reassignment_new(struct api *api, struct scope scope)
{
    return (struct reassignment){
        .care = {.asker = {api->db, scope},
                 .rules = rulebook_read(api->rulebook),
                 .today =
                     calendar_local_day(clock_now_ms(), store_utc_offset_minutes(api->db->store)),
                 .has_hospital = true}};
}

/* The job's cursor is the time of its events, which every run shares. */
static enum status reassign(struct reassignment *work, struct job *job, struct error *err)
{
    json_t *now = json_integer(clock_now_ms());
    enum status st = job_cursor(job) ? ST_OK : job_save_cursor(job, now, err);
    json_decref(now);
    work->time_ms = json_integer_value(job_cursor(job));
    return st == ST_OK ? transfers_reassign(work, job_progress(job), err) : st;
}

static enum status resume_reassignment(void *context, struct job *job, struct error *err)
{
    struct api *api = context;
    const json_t *terms = job_terms(job);
    struct reassignment work = reassignment_new(
        api, job_scope_unpack(json_object_get(terms, "scope"), hierarchy_now(api->db->hierarchy)));
    struct hospital from;
    if (progress_check(job_progress(job), err) != ST_OK ||
        hospitals_resolve(api->db->hierarchy, json_bytes(json_object_get(terms, "hospital")), &from,
                          err) != ST_OK)
        return err->status;
    work.care.hospital = from.key;
    work.doctor = json_bytes(json_object_get(terms, "doctor"));
    work.to_hospital = json_bytes(json_object_get(terms, "to_hospital"));
    work.to_doctor = json_bytes(json_object_get(terms, "to_doctor"));
    work.is_transfer = json_is_true(json_object_get(terms, "is_transfer"));
    struct audit_note note = {.facts = {.action = AUDIT_WRITE, .author = job_author(job)}};
    audit_note_switch(&note);
    enum status st = reassign(&work, job, err);
    audit_note_switch(NULL);
    audit_note_free(&note);
    return st;
}

void reassignments_serve(struct api *api)
{
    jobs_serve(api->db->jobs, JOB_REASSIGNMENT, resume_reassignment, api);
}

static enum status run_reassignment(struct request *request, struct job_order order,
                                    struct bytes from, struct reassignment *work, struct error *err)
{
    if (work->is_dry_run)
        return transfers_reassign(work, &(struct progress){.stopping = &request->api->stopping},
                                  err);
    struct job *job = NULL;
    json_t *terms = json_pack("{so so so* so so* sb}", "scope", job_scope_pack(&request->scope),
                              "hospital", json_of_bytes(from), "doctor",
                              work->doctor.len ? json_of_bytes(work->doctor) : NULL, "to_hospital",
                              json_of_bytes(work->to_hospital), "to_doctor",
                              work->to_doctor.len ? json_of_bytes(work->to_doctor) : NULL,
                              "is_transfer", work->is_transfer);
    order.terms = terms;
    order.subject = arena_text(&request->arena, from);
    enum status st = job_begin(request->db->jobs, &order, &job, err);
    json_decref(terms);
    return st == ST_OK ? job_end(job, reassign(work, job, err), err) : st;
}

enum status reassignments_post(struct request *request, struct error *err)
{
    struct reassignment work = reassignment_new(request->api, request->scope);
    struct job_order order = {JOB_REASSIGNMENT, .author = request->scope.author,
                              .hospital = request->token ? request->token->hospital : BYTES_NONE};
    struct hospital_key to = {0};
    json_t *body = NULL;
    work.to_hospital = order.hospital; /* each hospital is the last one named, unless it is given */
    if (param_boolean(request, "dry_run", &work.is_dry_run, err) != ST_OK ||
        body_object(request, "hospital doctor to_doctor to_hospital", &body, err) != ST_OK ||
        read_hospital(request, body, "hospital", &work.to_hospital, &work.care.hospital, err) !=
            ST_OK)
        return err->status;
    struct bytes from = work.to_hospital;
    if (read_hospital(request, body, "to_hospital", &work.to_hospital, &to, err) != ST_OK ||
        read_member(request, body, "doctor", "doctor", &work.doctor, err) != ST_OK ||
        read_member(request, body, "to_doctor", "doctor", &work.to_doctor, err) != ST_OK)
        return err->status;
    work.is_transfer = !hospital_key_equal(&to, &work.care.hospital);
    if (!work.is_transfer && (!work.to_doctor.len || bytes_equal(work.to_doctor, work.doctor)))
        return request_refuse(
            request, err, ST_INVALID, "to_doctor",
            "name another doctor in to_doctor, or another hospital in to_hospital");
    if (run_reassignment(request, order, from, &work, err) != ST_OK)
        return err->status;
    return response_json(request,
                         json_pack("{sI sI sb}", "patients", (json_int_t)work.patients, "pending",
                                   (json_int_t)work.pending, "dry_run", work.is_dry_run));
}
