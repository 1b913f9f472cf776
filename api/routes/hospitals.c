/* /v1/hospitals: the register of codes, names and aliases, the tree, and joining two hospitals. */
#include "api/api.h"
#include "api/filters.h"
#include "api/params.h"
#include "api/routes.h"
#include "api/tokens.h"
#include "base/calendar.h"
#include "ingest/hospital_sheet.h"
#include "ingest/join.h"
#include "schema/json.h"
#include "store/catalogue.h"

/* `text` becomes what a record would hold. An error blames `member`. */
static enum status normalise(struct request *request, const char *member, struct bytes *text,
                             struct error *err)
{
    if (text->len && filters_normalise_hospital(request, text, err) != ST_OK)
        return request_refuse(request, err, ST_INVALID, member, "%s", err->message);
    return text->len ? ST_OK
                     : request_refuse(request, err, ST_INVALID, member,
                                      "%s must be a hospital's code or name, as text", member);
}

/* The same, and then a name in the tree becomes the text that means its hospital anywhere. */
static enum status identify(struct request *request, const char *member, struct bytes *text,
                            struct hospital *hospital, struct error *err)
{
    if (normalise(request, member, text, err) != ST_OK ||
        hospitals_find(request->db->hierarchy, &request->scope, HOSPITAL_TO_SELECT, *text, hospital,
                       err) != ST_OK)
        return err->status;
    *text = hospital->exact;
    return ST_OK;
}

static enum status read_path(struct request *request, struct bytes *text, struct error *err)
{
    struct hospital hospital = {0};
    *text = request->path_params[0];
    if (identify(request, "hospital", text, &hospital, err) != ST_OK)
        return err->status;
    return hospital.is_new || !scope_covers(&request->scope, &hospital.key)
               ? error_set(err, ST_NOT_FOUND, "there is no such hospital")
               : ST_OK;
}

static enum status respond(struct request *request, struct bytes text, struct error *err)
{
    struct hospital hospital;
    if (hospitals_resolve(request->db->hierarchy, text, &hospital, err) != ST_OK)
        return err->status;
    const struct hierarchy *hierarchy = hierarchy_now(request->db->hierarchy);
    return response_json(request,
                         register_describe(hierarchy, hierarchy_entry(hierarchy, &hospital.key)));
}

enum status hospitals_get(struct request *request, struct error *err)
{
    const struct hierarchy *hierarchy = hierarchy_now(request->db->hierarchy);
    struct scope subtree = {0};
    if (filters_read_top(request, &subtree.hospital, err) != ST_OK)
        return err->status;
    subtree.has_every_hospital =
        request->scope.has_every_hospital && !be_get(subtree.hospital.bytes, HOSPITAL_BYTES);
    json_t *list = json_array();
    for (const struct hospital_entry **at = hospitals_list(hierarchy, &subtree, &request->arena);
         *at; at++)
        json_array_append_new(list, register_describe(hierarchy, *at));
    return response_json(request, json_pack("{so}", "hospitals", list));
}

enum status hospital_get(struct request *request, struct error *err)
{
    struct bytes text;
    return read_path(request, &text, err) == ST_OK ? respond(request, text, err) : err->status;
}

/* A member that is absent or null leaves `text` empty. */
static enum status read_text(struct request *request, const char *member, const json_t *value,
                             struct bytes *text, struct error *err)
{
    *text = json_bytes(value);
    return !value || json_is_null(value) ? ST_OK : normalise(request, member, text, err);
}

static enum status read_aliases(struct request *request, const json_t *list,
                                struct register_entry *entry, struct error *err)
{
    if (list && !json_is_array(list))
        return request_refuse(request, err, ST_INVALID, "aliases", "aliases must be a list");
    if (json_array_size(list) + !!entry->hospital.len + !!entry->code.len + !!entry->name.len >
        REGISTER_TEXT_LIMIT)
        return request_refuse(request, err, ST_INVALID, "aliases",
                              "give at most %d texts at a time", REGISTER_TEXT_LIMIT);
    struct bytes *aliases = arena_alloc(&request->arena, json_array_size(list) * sizeof *aliases);
    entry->aliases = aliases;
    for (size_t i = 0; i < json_array_size(list); i++, entry->alias_count++)
        if (read_text(request, "aliases", json_array_get(list, i), &aliases[i], err) != ST_OK)
            return err->status;
    return ST_OK;
}

static enum status read_parent(struct request *request, const json_t *value,
                               struct register_entry *entry, struct error *err)
{
    struct hospital parent = {0};
    entry->leaves_parent = entry->hospital.len && json_is_null(value);
    entry->parent = json_bytes(value);
    if (!value || json_is_null(value))
        return ST_OK;
    if (identify(request, "parent", &entry->parent, &parent, err) != ST_OK)
        return err->status;
    return parent.is_new ? request_refuse(request, err, ST_INVALID, "parent",
                                          "the parent is not a known hospital")
                         : ST_OK;
}

static enum status read_closed(struct request *request, const json_t *value,
                               struct register_entry *entry, struct error *err)
{
    struct rules rules = request_rules(request);
    int64_t first_ms = rules.now_ms;
    int64_t last_ms = rules.now_ms;
    entry->sets_last_open_day = value;
    entry->last_open_day = HOSPITAL_NEVER_CLOSED;
    if (!value || json_is_null(value) || json_is_false(value))
        return ST_OK;
    if (!json_is_true(value) &&
        normalise_span(&rules, json_bytes(value), &first_ms, &last_ms, err) != ST_OK)
        return request_refuse(request, err, ST_INVALID, "closed",
                              "closed must be its last day, true for today, or false");
    entry->last_open_day = calendar_local_day(last_ms, rules.utc_offset_minutes);
    return ST_OK;
}

/* `hospital` is the one to edit, or nothing. */
static enum status save_entry(struct request *request, const json_t *body, struct bytes hospital,
                              struct error *err)
{
    struct register_entry entry = {.hospital = hospital};
    if (read_text(request, "code", json_object_get(body, "code"), &entry.code, err) != ST_OK ||
        read_text(request, "name", json_object_get(body, "name"), &entry.name, err) != ST_OK)
        return err->status;
    if (!hospital.len && !entry.code.len && !entry.name.len)
        return request_refuse(request, err, ST_INVALID, "code",
                              "give a code, a name or a hospital");
    if (read_aliases(request, json_object_get(body, "aliases"), &entry, err) != ST_OK ||
        read_parent(request, json_object_get(body, "parent"), &entry, err) != ST_OK ||
        read_closed(request, json_object_get(body, "closed"), &entry, err) != ST_OK ||
        register_add(request->db, &(struct register_entry *){&entry}, 1, false, &request->arena,
                     err) != ST_OK)
        return err->status;
    return respond(request, entry.text, err);
}

enum status hospitals_post(struct request *request, struct error *err)
{
    json_t *body = NULL;
    struct bytes text;
    struct hospital hospital;
    if (body_object(request, "hospital code name aliases parent closed", &body, err) != ST_OK ||
        read_text(request, "hospital", json_object_get(body, "hospital"), &text, err) != ST_OK ||
        (text.len && identify(request, "hospital", &text, &hospital, err) != ST_OK))
        return err->status;
    return save_entry(request, body, text, err);
}

enum status hospital_put(struct request *request, struct error *err)
{
    struct bytes text;
    json_t *body = NULL;
    if (body_object(request, "code name aliases parent closed", &body, err) != ST_OK ||
        read_path(request, &text, err) != ST_OK)
        return err->status;
    return save_entry(request, body, text, err);
}

static json_t *describe_sheet(const struct hospital_sheet *sheet)
{
    static const char *const outcomes[] = {"unchanged", "added", "moved", "changed"};
    json_int_t counts[COUNT_OF(outcomes)] = {0};
    json_t *changes = json_array();
    for (size_t i = 0; i < sheet->entry_count; i++) {
        const struct register_entry *entry = sheet->entries[i];
        const struct register_entry *above = entry->parent_entry;
        struct bytes parent = !above ? entry->parent : above->name.len ? above->name : above->text;
        counts[entry->outcome]++;
        if (entry->outcome != REGISTER_UNCHANGED)
            json_array_append_new(changes,
                                  json_pack("{ss so so* so*}", "change", outcomes[entry->outcome],
                                            "hospital", json_of_bytes(entry->text), "name",
                                            entry->name.len ? json_of_bytes(entry->name) : NULL,
                                            "parent", parent.len ? json_of_bytes(parent) : NULL));
    }
    json_t *report = json_pack("{sb sI so}", "dry_run", sheet->is_dry_run, "passed_over",
                               (json_int_t)sheet->findings.passed_rows, "changes", changes);
    for (size_t i = 0; i < COUNT_OF(outcomes); i++)
        json_object_set_new(report, outcomes[i], json_integer(counts[i]));
    return report;
}

enum status hospitals_import_post(struct request *request, struct error *err)
{
    struct hospital_sheet sheet = {
        .db = request->db, .rules = request_rules(request), .arena = &request->arena};
    if (param_boolean(request, "dry_run", &sheet.is_dry_run, err) != ST_OK)
        return err->status;
    if (hospital_sheet_load(&sheet, buffer_bytes(&request->body), err) == ST_OK)
        return response_json(request, describe_sheet(&sheet));
    for (size_t i = 0; i < MIN(sheet.findings.problem_count, SMALL_SHEET_PROBLEMS_LISTED); i++)
        request_blame(request, bytes_of("hospital"), status_code(ST_INVALID),
                      sheet.findings.problems[i]);
    return err->status;
}

/* A token follows its text, so it would pass to whichever hospital was given that text next. */
static enum status refuse_if_tokens_use(struct request *request, struct bytes alias,
                                        struct error *err)
{
    struct hospital hospital;
    json_t *tokens = NULL;
    enum status st = hospitals_resolve(request->db->hierarchy, alias, &hospital, err);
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
    struct bytes alias = request->path_params[1];
    struct hospital hospital;
    if (read_path(request, &text, err) != ST_OK ||
        normalise(request, "hospital", &alias, err) != ST_OK ||
        hospitals_resolve(request->db->hierarchy, text, &hospital, err) != ST_OK ||
        refuse_if_tokens_use(request, alias, err) != ST_OK ||
        register_drop_alias(request->db, text, alias, err) != ST_OK)
        return err->status;
    return respond(request, hospital.text, err);
}

/* Undoes the join if there is no `into`. */
static enum status join(struct request *request, struct bytes into, struct error *err)
{
    struct joining joining = {request->db, request->scope, .into = into};
    json_t *report = NULL;
    if (read_path(request, &joining.hospital, err) != ST_OK ||
        join_run(&joining, &report, err) != ST_OK)
        return err->status;
    return response_json(request, report);
}

enum status hospital_join_post(struct request *request, struct error *err)
{
    json_t *body = NULL;
    if (body_object(request, "into", &body, err) != ST_OK)
        return err->status;
    struct bytes into = json_bytes(json_object_get(body, "into"));
    struct hospital hospital;
    return identify(request, "into", &into, &hospital, err) == ST_OK ? join(request, into, err)
                                                                     : err->status;
}

enum status hospital_join_delete(struct request *request, struct error *err)
{
    return join(request, BYTES_NONE, err);
}
