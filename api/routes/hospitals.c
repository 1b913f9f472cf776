/* /v1/hospitals: the register of codes, names and aliases, and joining two hospitals. */
#include "api/api.h"
#include "api/params.h"
#include "api/routes.h"
#include "api/tokens.h"
#include "ingest/join.h"
#include "ingest/register.h"
#include "jobs/jobs.h"
#include "schema/json.h"
#include "store/catalogue.h"

/* `text` becomes what a record would hold. An error blames `member`. */
static enum status normalise(struct request *request, const char *member, struct bytes *text,
                             struct error *err)
{
    struct rules rules = request_rules(request);
    const struct field *field =
        schema_dataset(rules.schema, DATASET_DEFAULT)->fields[FIELD_HOSPITAL];
    union value value = {.text = BYTES_NONE};
    struct error cause = {0};
    if (text->len &&
        normalise_value(&rules, field, *text, &request->arena, &value, &cause) != ST_OK)
        return request_refuse(request, err, ST_INVALID, member, "%s", cause.message);
    *text = value.text;
    return text->len ? ST_OK
                     : request_refuse(request, err, ST_INVALID, member,
                                      "%s must be a hospital's code or name, as text", member);
}

static enum status read_path(struct request *request, size_t at, struct bytes *text,
                             struct error *err)
{
    *text = request->path_params[at];
    return normalise(request, "hospital", text, err);
}

static enum status respond(struct request *request, struct bytes text, struct error *err)
{
    json_t *description = NULL;
    if (register_describe(request->db->store, &request->scope, text, &description, err) != ST_OK)
        return err->status;
    return response_json(request, description);
}

enum status hospitals_get(struct request *request, struct error *err)
{
    json_t *list = NULL;
    if (register_list(request->db->store, &request->scope, &list, err) != ST_OK)
        return err->status;
    return response_json(request, json_pack("{so}", "hospitals", list));
}

enum status hospital_get(struct request *request, struct error *err)
{
    struct bytes text;
    return read_path(request, 0, &text, err) == ST_OK ? respond(request, text, err) : err->status;
}

/* `kept` may be NULL. */
static enum status add_text(struct request *request, const char *member, const json_t *value,
                            struct register_entry *entry, struct bytes *kept, struct error *err)
{
    struct bytes text = json_bytes(value);
    if (!value || json_is_null(value))
        return ST_OK;
    if (entry->count == REGISTER_TEXT_LIMIT)
        return request_refuse(request, err, ST_INVALID, member, "give at most %d texts at a time",
                              REGISTER_TEXT_LIMIT);
    if (normalise(request, member, &text, err) != ST_OK)
        return err->status;
    entry->texts[entry->count++] = text;
    if (kept)
        *kept = text;
    return ST_OK;
}

/* Adds the body's code, name and aliases to the entry, and stores it. */
static enum status save_entry(struct request *request, const json_t *body,
                              struct register_entry *entry, struct error *err)
{
    entry->is_edit = entry->count;
    if (add_text(request, "code", json_object_get(body, "code"), entry, &entry->code, err) !=
            ST_OK ||
        add_text(request, "name", json_object_get(body, "name"), entry, &entry->name, err) != ST_OK)
        return err->status;
    if (!entry->count)
        return request_refuse(request, err, ST_INVALID, "code",
                              "give a code, a name or a hospital");
    const json_t *aliases = json_object_get(body, "aliases");
    if (aliases && !json_is_array(aliases))
        return request_refuse(request, err, ST_INVALID, "aliases", "aliases must be a list");
    for (size_t i = 0; i < json_array_size(aliases); i++)
        if (add_text(request, "aliases", json_array_get(aliases, i), entry, NULL, err) != ST_OK)
            return err->status;
    if (register_add(request->db->store, entry, err) != ST_OK)
        return err->status;
    return respond(request, entry->texts[0], err);
}

enum status hospitals_post(struct request *request, struct error *err)
{
    struct register_entry entry = {0};
    json_t *body = NULL;
    if (body_object(request, "hospital code name aliases", &body, err) != ST_OK ||
        add_text(request, "hospital", json_object_get(body, "hospital"), &entry, NULL, err) !=
            ST_OK)
        return err->status;
    return save_entry(request, body, &entry, err);
}

enum status hospital_put(struct request *request, struct error *err)
{
    struct register_entry entry = {.count = 1};
    struct hospital hospital;
    json_t *body = NULL;
    if (read_path(request, 0, entry.texts, err) != ST_OK ||
        body_object(request, "code name aliases", &body, err) != ST_OK ||
        hospitals_resolve(request->db->store, entry.texts[0], &hospital, err) != ST_OK)
        return err->status;
    return hospital.is_new ? error_set(err, ST_NOT_FOUND, "there is no such hospital")
                           : save_entry(request, body, &entry, err);
}

/* A token follows its text, so it would pass to whichever hospital was given that text next. */
static enum status refuse_if_tokens_use(struct request *request, struct bytes alias,
                                        struct error *err)
{
    struct hospital hospital;
    json_t *tokens = NULL;
    enum status st = hospitals_resolve(request->db->store, alias, &hospital, err);
    if (st == ST_OK && hospital.issuer.len)
        st = catalogue_list(request->db->store, TOKEN_KIND, &tokens, err);
    for (size_t i = 0; st == ST_OK && i < json_array_size(tokens); i++) {
        const json_t *token = json_array_get(tokens, i);
        if (json_object_get(token, "revoked_ms") ||
            !bytes_equal(json_bytes(json_object_get(token, "hospital")), alias))
            continue;
        error_set(err, ST_CONFLICT, "token %lld was made for that alias",
                  json_integer_value(json_object_get(token, "id")));
        st = error_hint(err, "Revoke it, and make another for the hospital's code.");
    }
    json_decref(tokens);
    return st;
}

enum status hospital_alias_delete(struct request *request, struct error *err)
{
    struct bytes text;
    struct bytes alias;
    struct hospital hospital;
    if (read_path(request, 0, &text, err) != ST_OK || read_path(request, 1, &alias, err) != ST_OK ||
        hospitals_resolve(request->db->store, text, &hospital, err) != ST_OK ||
        refuse_if_tokens_use(request, alias, err) != ST_OK ||
        register_drop_alias(request->db->store, text, alias, err) != ST_OK)
        return err->status;
    return respond(request, hospital.text, err);
}

/* Undoes the join if there is no `into`. */
static enum status join(struct request *request, struct bytes into, struct error *err)
{
    struct progress progress = {.stopping = &request->api->stopping};
    struct joining joining = {request->db, request->scope, &progress, BYTES_NONE, into};
    json_t *report = NULL;
    struct job *job = NULL;
    if (read_path(request, 0, &joining.hospital, err) != ST_OK ||
        job_begin(request->db->jobs, &(struct job_order){.kind = JOB_JOIN}, &job, err) != ST_OK)
        return err->status;
    enum status st = (into.len ? register_join : register_undo_join)(&joining, &report, err);
    job_end(job, ST_OK, NULL);
    return st == ST_OK ? response_json(request, report) : st;
}

enum status hospital_join_post(struct request *request, struct error *err)
{
    json_t *body = NULL;
    if (body_object(request, "into", &body, err) != ST_OK)
        return err->status;
    struct bytes into = json_bytes(json_object_get(body, "into"));
    return normalise(request, "into", &into, err) == ST_OK ? join(request, into, err) : err->status;
}

enum status hospital_join_delete(struct request *request, struct error *err)
{
    return join(request, BYTES_NONE, err);
}
