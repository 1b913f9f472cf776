/* A patient's name, phone and address: reading them with their versions and proposals, editing
 * them, and confirming or dismissing a proposal. */
#include "api/authors.h"
#include "api/params.h"
#include "api/records.h"
#include "api/routes.h"
#include "base/calendar.h"
#include "base/json_text.h"
#include "ingest/write/details_edit.h"
#include "records/audit/note.h"
#include "records/survivors.h"
#include "schema/json.h"

enum { MOST_LISTED = 1000 };

static const char *const detail_names[] = {"name", "phone", "address"};

static enum status read_patient(struct request *request, struct patient_key *patient,
                                struct error *err)
{
    if (param_patient(request, request->path_params[0], patient, err) != ST_OK)
        return err->status;
    survivors_resolve(request->db->survivors, patient);
    return ST_OK;
}

static void write_text(struct buffer *out, const char *name, struct bytes text)
{
    if (!text.len)
        return;
    buffer_printf(out, ",\"%s\":", name);
    json_text_string(out, text);
}

static void write_values(struct buffer *out, const struct bytes *values)
{
    for (size_t i = 0; i < COUNT_OF(detail_names); i++)
        write_text(out, detail_names[i], values[i]);
}

static void write_time(struct request *request, const char *name, int64_t time_ms)
{
    struct buffer *out = &request->response.body;
    buffer_printf(out, ",\"%s\":\"", name);
    calendar_write_time(out, time_ms, store_utc_offset_minutes(request->db->store));
    buffer_add_byte(out, '"');
}

/* Where a mention came from, and then the end of its object. Who wrote it and why is for its own
 * hospital to read. */
static enum status write_source(struct request *request, struct iter *iter,
                                const struct mention *mention, struct error *err)
{
    struct database *db = request->db;
    struct buffer *out = &request->response.body;
    const struct rowkey *key = &mention->key;
    struct bytes hospital = BYTES_NONE;
    if (hospitals_text(db->hierarchy,
                       hierarchy_join_root(hierarchy_now(db->hierarchy), &key->hospital), &hospital,
                       err) != ST_OK)
        return err->status;
    write_text(out, "hospital", hospital);
    if (!scope_owns(&request->scope, &key->hospital))
        audit_note_shared();
    if (mention->kind != MENTION_UNDATED)
        write_time(request, "time", mention->time_ms);
    if (mention->kind != MENTION_UNDATED && scope_owns(&request->scope, &key->hospital)) {
        struct key stored;
        struct row row;
        struct row_secrets secrets = {0};
        if (!iter_find(iter, key_of_row(&stored, key)) || !row_decode(iter->value, &row))
            return error_set(err, ST_DAMAGED, "a stored record is malformed");
        if (row_unseal(store_vault(db->store), key, &row, &request->arena, &secrets, err) != ST_OK)
            return err->status;
        buffer_add_text(out, ",\"record\":\"");
        buffer_add_hex(out, KEY_BYTES(key));
        buffer_add_byte(out, '"');
        write_text(out, "author", bytes_of(author_name(request, row.author)));
        write_time(request, "written", row.written_s * 1000);
        write_text(out, "reason", secrets.reason);
    }
    buffer_add_byte(out, '}');
    return ST_OK;
}

/* Whether it is an edit, or differs from what was said last, which `said` is brought up to. */
static bool is_version(const struct mention *mention, struct bytes *said)
{
    bool differs = mention->kind < MENTION_RECORD;
    for (size_t i = 0; mention->kind != MENTION_DISMISSAL && i < COUNT_OF(detail_names); i++) {
        if (mention->values[i].len && !bytes_equal(mention->values[i], said[i])) {
            said[i] = mention->values[i];
            differs = true;
        }
    }
    return differs;
}

/* What has no date only ever fills a blank. */
static bool is_in_force(const struct details *details, const struct mention *mention)
{
    bool is_shown = mention->kind != MENTION_UNDATED;
    for (enum detail detail = 0; detail < DETAIL_COUNT; detail++)
        is_shown |= details->sources[detail] == mention;
    return mention->counts && is_shown;
}

static enum status write_versions(struct request *request, struct iter *iter,
                                  const struct details *details, struct error *err)
{
    static const char *const kinds[] = {"change", "rename", "dismissal", "with_record", "undated"};
    struct buffer *out = &request->response.body;
    struct bytes said[DETAIL_COUNT] = {0};
    size_t *versions = arena_alloc(&request->arena, (details->count + 1) * sizeof *versions);
    size_t count = 0;
    for (size_t i = 0; i < details->count; i++)
        if (is_version(&details->mentions[i], said))
            versions[count++] = i;
    size_t first = count - MIN(count, MOST_LISTED);
    buffer_add_text(out, ",\"versions\":[");
    for (size_t i = first; i < count; i++) {
        const struct mention *mention = &details->mentions[versions[i]];
        buffer_printf(out, "%s{\"version\":%zu,\"kind\":\"%s\",\"in_force\":%s",
                      i > first ? "," : "", i + 1, kinds[mention->kind],
                      is_in_force(details, mention) ? "true" : "false");
        write_values(out, mention->values);
        if (write_source(request, iter, mention, err) != ST_OK)
            return err->status;
    }
    buffer_add_byte(out, ']');
    return ST_OK;
}

/* Appends the members of the details. With `whole`, those include proposals and versions. */
static enum status write_members(struct request *request, const struct patient_key *key,
                                 struct iter *iter, bool whole, struct error *err)
{
    struct database *db = request->db;
    struct buffer *out = &request->response.body;
    struct details_reader reader = {db->store, db->schema, hierarchy_now(db->hierarchy),
                                    &request->scope};
    struct patient patient;
    struct details details;
    patient_find(iter, key, &request->arena, &patient);
    if (details_read(&reader, iter->view, &patient, &request->arena, &details, err) != ST_OK)
        return err->status;
    if (!details.is_found)
        return error_set(err, ST_NOT_FOUND, "there is no such patient");
    struct details_tag tag = details_tag(&details, details.values);
    response_header(request, "ETag", "\"%s\"", tag.text);
    buffer_add_text(out, "\"patient\":\"");
    buffer_add_hex(out, KEY_BYTES(key));
    buffer_printf(out, "\",\"etag\":\"%s\"", tag.text);
    write_values(out, details.values);
    if (!whole)
        return ST_OK;

    size_t count = 0;
    const struct details_proposal *proposals = details_proposals(&details, &request->arena, &count);
    buffer_add_text(out, ",\"proposals\":[");
    for (size_t i = 0; i < MIN(count, MOST_LISTED); i++) {
        buffer_printf(out, "%s{\"id\":\"%s\"", i ? "," : "",
                      details_tag(&details, proposals[i].values).text);
        write_values(out, proposals[i].values);
        if (write_source(request, iter, proposals[i].source, err) != ST_OK)
            return err->status;
    }
    buffer_add_byte(out, ']');
    return write_versions(request, iter, &details, err);
}

/* Ends the response's object with the details as they are now. */
static enum status respond_details(struct request *request, const struct patient_key *patient,
                                   bool whole, struct error *err)
{
    struct view *view = NULL;
    if (view_open(request->db->store, patient_home(patient), &view, err) != ST_OK)
        return err->status;
    struct iter *iter = iter_new(view);
    enum status st = write_members(request, patient, iter, whole, err);
    buffer_add_byte(&request->response.body, '}');
    iter_free(iter);
    view_close(view);
    return st;
}

enum status details_get(struct request *request, struct error *err)
{
    struct patient_key patient;
    if (read_patient(request, &patient, err) != ST_OK)
        return err->status;
    audit_note_patient(&patient, 0);
    buffer_add_byte(&request->response.body, '{');
    return respond_details(request, &patient, true, err);
}

/* `findings` has the warnings so far. */
static enum status run_edit(struct request *request, struct details_edit *edit,
                            struct findings *findings, struct error *err)
{
    static const struct finding proposed = {
        "", "details_proposed",
        "another hospital manages this patient, and keeps its details until it confirms these"};
    edit->db = request->db;
    edit->expected = request_if_match(request);
    if (param_write_options(request, &edit->options, err) != ST_OK ||
        read_patient(request, &edit->patient, err) != ST_OK ||
        commit_run(request->db->store, details_edit_decide, edit, err) != ST_OK)
        return err->status;
    struct buffer *out = &request->response.body;
    bool is_stored = edit->result.kind == OUTCOME_UPDATED;
    if (is_stored && edit->is_proposed && edit->action != EDIT_DISMISS)
        findings_warn(findings, proposed);
    buffer_printf(out, "{\"status\":\"%s\",\"warnings\":[",
                  edit->action == EDIT_DISMISS ? "dismissed" : outcome_name(edit->result.kind));
    findings_write(out, findings->warnings, findings->warning_count);
    buffer_add_text(out, "],");
    if (is_stored) {
        buffer_add_text(out, "\"record\":\"");
        buffer_add_hex(out, KEY_BYTES(&edit->result.key));
        buffer_add_text(out, "\",");
    }
    return respond_details(request, &edit->patient, false, err);
}

enum status patient_patch(struct request *request, struct error *err)
{
    json_t *body = NULL;
    if (body_object(request, "name phone address", &body, err) != ST_OK)
        return err->status;
    if (!json_object_size(body))
        return error_set(err, ST_INVALID, "give a name, a phone or an address");
    struct rules rules = request_rules(request);
    struct raw given = json_to_raw(body, &request->arena);
    struct record record;
    struct findings findings;
    if (!normalise_fields(&rules, given.items, given.item_count, &request->arena, &record,
                          &findings))
        return refuse_findings(request, findings.errors, findings.error_count, err);
    struct details_edit edit = {.action = EDIT_GIVE};
    for (unsigned i = 0; i < COUNT_OF(detail_names); i++) {
        edit.values[i] = record_text(&record, FIELD_NAME + i);
        if (!edit.values[i].len && json_object_get(body, detail_names[i]))
            findings_warn(&findings, (struct finding){detail_names[i], "blank_ignored",
                                                      "is blank, and a blank erases nothing"});
    }
    return run_edit(request, &edit, &findings, err);
}

static enum status settle(struct request *request, enum edit_action action, struct error *err)
{
    struct details_edit edit = {.action = action, .proposal = request->path_params[1]};
    return run_edit(request, &edit, &(struct findings){0}, err);
}

enum status proposal_confirm_post(struct request *request, struct error *err)
{
    return settle(request, EDIT_CONFIRM, err);
}

enum status proposal_dismiss_post(struct request *request, struct error *err)
{
    return settle(request, EDIT_DISMISS, err);
}
