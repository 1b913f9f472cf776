/* /v1/tokens: making, listing, revoking and resuming tokens. */
#include "api/routes/tokens.h"

#include "api/api.h"
#include "api/params.h"
#include "api/routes.h"
#include "api/staff/accounts.h"
#include "api/staff/sessions.h"
#include "base/calendar.h"
#include "base/words.h"
#include "records/hospitals.h"
#include "records/patient.h"
#include "schema/json.h"
#include "store/catalogue.h"

enum { IDS_MAX = 1000 };

static void copy_time(const struct request *request, const json_t *document, const char *stored,
                      json_t *description, const char *shown)
{
    const json_t *time_ms = json_object_get(document, stored);
    if (!time_ms)
        return;
    struct buffer text = {0};
    calendar_write_time(&text, json_integer_value(time_ms) / 1000 * 1000,
                        store_utc_offset_minutes(request->db->store));
    json_object_set_new(description, shown, json_of_bytes(buffer_bytes(&text)));
    buffer_free(&text);
}

static json_t *describe_users(json_t *users)
{
    json_t *handles = json_object();
    const char *slot = NULL;
    json_t *binding = NULL;
    json_object_foreach(users, slot, binding)
        json_object_set(handles, slot, json_object_get(binding, "patient"));
    return handles;
}

json_t *token_describe(const struct request *request, const json_t *document)
{
    static const char *const shown[] = {"id",         "role",     "name",
                                        "hospital",   "patient",  "shared_history",
                                        "rate_limit", "username", "manages_users"};
    json_t *description = json_object();
    for (size_t i = 0; i < COUNT_OF(shown); i++)
        if (json_object_get(document, shown[i]))
            json_object_set(description, shown[i], json_object_get(document, shown[i]));
    if (json_object_get(document, "users"))
        json_object_set_new(description, "users",
                            describe_users(json_object_get(document, "users")));
    copy_time(request, document, "created_ms", description, "created");
    copy_time(request, document, "expires_ms", description, "expires");
    copy_time(request, document, "revoked_ms", description, "revoked");
    if (token_is_suspended(document))
        copy_time(request, document, "suspended_ms", description, "suspended");
    if (!token_is_account(document))
        return description;
    copy_time(request, document, "disabled_ms", description, "disabled");
    copy_time(request, document, "signed_in_ms", description, "signed_in");
    copy_time(request, document, "password_ms", description, "password_changed");
    json_object_set_new(description, "second_factor",
                        json_boolean(json_object_get(document, "factor")));
    return description;
}

static enum status reply_with_all(struct request *request, const json_t *documents)
{
    json_t *descriptions = json_array();
    for (size_t i = 0; i < json_array_size(documents); i++)
        json_array_append_new(descriptions, token_describe(request, json_array_get(documents, i)));
    return response_json(request, json_pack("{so}", "tokens", descriptions));
}

/* The body's members, less the role. */
struct wanted {
    const char *name, *hospital, *patient, *expires;
    json_t *users;
    bool shared_history;
    int64_t rate_limit;
};

enum status token_check_binding(struct request *request, enum role role, const char *member,
                                bool given, unsigned needed_by, unsigned allowed_for,
                                struct error *err)
{
    if (given ? allowed_for & 1U << role : !(needed_by & 1U << role))
        return ST_OK;
    return request_refuse(request, err, ST_INVALID, member, "the %s role %s %s", role_name(role),
                          given ? "takes no" : "needs a", member);
}

static enum status read_wanted(struct request *request, enum role *role, struct wanted *wanted,
                               struct error *err)
{
    json_t *body = NULL;
    const char *role_text = NULL;
    if (body_object(request, "role name hospital patient users shared_history expires rate_limit",
                    &body, err) != ST_OK ||
        member_text(request, body, "role", &role_text, err) != ST_OK ||
        member_text(request, body, "name", &wanted->name, err) != ST_OK ||
        member_text(request, body, "hospital", &wanted->hospital, err) != ST_OK ||
        member_text(request, body, "patient", &wanted->patient, err) != ST_OK ||
        member_text(request, body, "expires", &wanted->expires, err) != ST_OK ||
        member_boolean(request, body, "shared_history", &wanted->shared_history, err) != ST_OK ||
        member_integer(request, body, "rate_limit", 1, TOKEN_MAX_RATE, &wanted->rate_limit, err) !=
            ST_OK)
        return err->status;
    *role = role_of_name(bytes_of(role_text));
    if (*role == ROLE_NONE)
        return request_refuse(request, err, ST_INVALID, "role", "role must be one of: " ROLE_NAMES);
    if (bytes_of(wanted->name).len > TOKEN_NAME_MAX_BYTES)
        return request_refuse(request, err, ST_INVALID, "name", "name is over %d bytes",
                              TOKEN_NAME_MAX_BYTES);

    wanted->users = json_object_get(body, "users");
    if (json_is_null(wanted->users))
        wanted->users = NULL;

    /* A binding that would be ignored must not look as if it narrowed the token. */
    if (token_check_binding(request, *role, "hospital", wanted->hospital, CLINIC | DEVICE,
                            CLINIC | DEVICE, err) != ST_OK ||
        token_check_binding(request, *role, "patient", wanted->patient, wanted->users ? 0 : DEVICE,
                            DEVICE, err) != ST_OK ||
        token_check_binding(request, *role, "users", wanted->users, 0, DEVICE, err) != ST_OK ||
        token_check_binding(request, *role, "shared_history", wanted->shared_history, 0, CLINIC,
                            err) != ST_OK)
        return err->status;
    return token_check_binding(request, *role, "rate_limit", wanted->rate_limit, 0,
                               ANY_TOKEN & ~ADMIN, err);
}

/* Turns the normaliser's complaint about a value into one about that member of the body. */
static enum status blame_member(struct request *request, const char *member, struct error *err)
{
    return request_refuse(request, err, ST_INVALID, member, "%s", err->message);
}

enum status token_set_hospital(struct request *request, const char *text, json_t *document,
                               bool *is_new, struct error *err)
{
    struct rules rules = request_rules(request);
    const struct field *field =
        schema_dataset(rules.schema, DATASET_DEFAULT)->fields[FIELD_HOSPITAL];
    union value value;
    if (normalise_value(&rules, field, bytes_of(text), &request->arena, &value, err) != ST_OK)
        return blame_member(request, "hospital", err);
    if (!value.text.len)
        return request_refuse(request, err, ST_INVALID, "hospital", "hospital is empty");
    struct hospital hospital;
    if (hospitals_find(request->db->hierarchy, &request->scope, HOSPITAL_TO_SELECT, value.text,
                       &hospital, err) != ST_OK)
        return blame_member(request, "hospital", err);
    *is_new = hospital.is_new;
    json_object_set_new(document, "hospital", json_of_bytes(hospital.exact));
    return ST_OK;
}

static enum status read_identity(struct request *request, const struct patient_key *key,
                                 struct record *record, struct error *err)
{
    struct store *store = request->db->store;
    struct view *view = NULL;
    if (view_open(store, patient_home(key), &view, err) != ST_OK)
        return err->status;
    struct iter *iter = iter_new(view);
    struct patient patient;
    patient_find(iter, key, &request->arena, &patient);
    iter_free(iter);
    enum status st = view_status(view, err);
    view_close(view);
    if (st != ST_OK)
        return st;
    if (!patient.spelling_count || patient.state)
        return request_refuse(request, err, ST_INVALID, "patient", "no patient has that handle");

    record_start(record, NULL);
    if (patient_decode_identity(store_vault(store), &patient, 0, &request->arena, record, err) !=
        ST_OK)
        return err->status;
    return ST_OK;
}

/* A device may send readings with no ID number, so its token has to know the patient's. */
static enum status set_patient(struct request *request, const char *text, json_t *document,
                               struct error *err)
{
    struct rules rules = request_rules(request);
    struct patient_key key;
    struct record record = {0};
    if (hex_decode(key.bytes, PATIENT_BYTES, bytes_of(text))) {
        if (read_identity(request, &key, &record, err) != ST_OK)
            return err->status;
    } else {
        if (normalise_resident_id(&rules, bytes_of(text), &request->arena, &record, err) != ST_OK)
            return blame_member(request, "patient", err);
        patient_key_of(store_vault(request->db->store), &record, &key);
    }
    char handle[2 * PATIENT_BYTES];
    hex_encode(handle, KEY_BYTES(&key));
    json_object_set_new(document, "patient", json_stringn(handle, sizeof handle));

    const struct field *id_type =
        schema_dataset(rules.schema, DATASET_DEFAULT)->fields[FIELD_ID_TYPE];
    const struct code *type = &id_type->codes->codes[record.values[FIELD_ID_TYPE].number];
    struct bytes issuer = record_text(&record, FIELD_ID_ISSUER);
    json_object_set_new(document, "defaults",
                        json_pack("{ss so so so*}", "item", "bp_reading", "id_type",
                                  json_of_bytes(type->text[LABELS_NONE]), "id_number",
                                  json_of_bytes(record_text(&record, FIELD_ID_NUMBER)), "id_issuer",
                                  issuer.len ? json_of_bytes(issuer) : NULL));
    return ST_OK;
}

static enum status set_users(struct request *request, json_t *users, json_t *document,
                             struct error *err)
{
    static const char rule[] = "users must be an object of patients by number, from 0 to 255";
    if (!json_object_size(users))
        return request_refuse(request, err, ST_INVALID, "users", "%s", rule);
    json_t *bindings = json_object();
    json_object_set_new(document, "users", bindings);
    const char *slot = NULL;
    json_t *patient = NULL;
    json_object_foreach(users, slot, patient)
    {
        /* One spelling for each number, so that none is bound twice. */
        int64_t number = 0;
        if (!words_read_integer(slot, 0, UINT8_MAX, &number) || !json_is_string(patient) ||
            strcmp(slot, arena_printf(&request->arena, "%d", (int)number)) != 0)
            return request_refuse(request, err, ST_INVALID, "users", "%s", rule);
        json_t *binding = json_object();
        json_object_set_new(bindings, slot, binding);
        if (set_patient(request, json_string_value(patient), binding, err) != ST_OK)
            return error_prefix(err, "user %s", slot);
    }
    return ST_OK;
}

/* A date, a month or a year lasts to its end. */
static enum status set_expiry(struct request *request, const char *text, json_t *document,
                              struct error *err)
{
    struct rules rules = request_rules(request);
    int64_t first_ms = 0;
    int64_t last_ms = 0;
    if (normalise_span(&rules, bytes_of(text), &first_ms, &last_ms, err) != ST_OK)
        return blame_member(request, "expires", err);
    if (last_ms <= rules.now_ms)
        return request_refuse(request, err, ST_INVALID, "expires", "expires is in the past");
    json_object_set_new(document, "expires_ms", json_integer(last_ms));
    return ST_OK;
}

enum status tokens_post(struct request *request, struct error *err)
{
    enum role role = ROLE_NONE;
    struct wanted wanted = {0};
    if (read_wanted(request, &role, &wanted, err) != ST_OK)
        return err->status;
    json_t *document = json_pack("{ss ss*}", "role", role_name(role), "name", wanted.name);
    request_keep(request, document);
    if (role == ROLE_CLINIC)
        json_object_set_new(document, "shared_history", json_boolean(wanted.shared_history));
    if (role != ROLE_ADMIN)
        json_object_set_new(
            document, "rate_limit",
            json_integer(wanted.rate_limit ? wanted.rate_limit : TOKEN_DEFAULT_RATE));

    char secret[TOKEN_SECRET_SIZE];
    bool is_new_hospital = false;
    if ((wanted.hospital &&
         token_set_hospital(request, wanted.hospital, document, &is_new_hospital, err) != ST_OK) ||
        (wanted.patient && set_patient(request, wanted.patient, document, err) != ST_OK) ||
        (wanted.users && set_users(request, wanted.users, document, err) != ST_OK) ||
        (wanted.expires && set_expiry(request, wanted.expires, document, err) != ST_OK) ||
        tokens_create(request->api->tokens, document, secret, err) != ST_OK)
        return err->status;
    json_t *description = token_describe(request, document);
    json_object_set_new(description, "token", json_string(secret));
    if (is_new_hospital)
        json_object_set_new(description, "new_hospital", json_true());
    request->response.status = 201;
    return response_json(request, description);
}

enum status tokens_get(struct request *request, struct error *err)
{
    json_t *documents = NULL;
    if (catalogue_list(request->db->store, TOKEN_KIND, &documents, err) != ST_OK)
        return err->status;
    request_keep(request, documents);
    for (size_t i = json_array_size(documents); i--;)
        if (token_is_account(json_array_get(documents, i)))
            json_array_remove(documents, i);
    return reply_with_all(request, documents);
}

static bool are_distinct_ids(const json_t *ids)
{
    bool are = json_is_array(ids) && json_array_size(ids) <= IDS_MAX;
    for (size_t i = 0; are && i < json_array_size(ids); i++) {
        json_int_t id = json_integer_value(json_array_get(ids, i));
        are = id > 0 && id <= UINT32_MAX;
        for (size_t earlier = 0; are && earlier < i; earlier++)
            are = id != json_integer_value(json_array_get(ids, earlier));
    }
    return are;
}

enum status tokens_resume_post(struct request *request, struct error *err)
{
    json_t *body = NULL;
    if (request->body.len && body_object(request, "ids", &body, err) != ST_OK)
        return err->status;
    const json_t *ids = json_object_get(body, "ids");
    if (ids && !are_distinct_ids(ids))
        return request_refuse(request, err, ST_INVALID, "ids",
                              "ids must be an array of up to %d different tokens' ids", IDS_MAX);
    json_t *resumed = json_array();
    request_keep(request, resumed);
    if (tokens_resume(request->api->tokens, ids, resumed, err) != ST_OK)
        return err->status;
    return reply_with_all(request, resumed);
}

enum status token_self_get(struct request *request, struct error *err)
{
    if (!request->token)
        return response_json(request, json_pack("{ss}", "role", role_name(request->role)));
    json_t *document = NULL;
    if (catalogue_get(request->db->store, TOKEN_KIND, CATALOGUE_NUMBER(request->scope.author),
                      &document, err) != ST_OK)
        return err->status;
    json_t *description = token_describe(request, request_keep(request, document));
    if (request->session) {
        struct policy policy = sessions_policy(request->api->sessions);
        json_object_update_new(description,
                               json_pack("{so ss*}", "policy", policy_to_json(&policy), "needs",
                                         session_need_name(request->session->need)));
    }
    return response_json(request, description);
}

enum status token_delete(struct request *request, struct error *err)
{
    uint32_t id = 0;
    json_t *document = NULL;
    if (param_number_of("token", request->path_params[0], &id, err) != ST_OK ||
        tokens_revoke(request->api->tokens, id, &document, err) != ST_OK)
        return err->status;
    request_keep(request, document);
    return response_json(request, token_describe(request, document));
}
