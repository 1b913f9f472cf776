/* /v1/records/{id}: correcting a record, voiding it, and listing and restoring its versions. */
#include "query/versions.h"

#include "api/api.h"
#include "api/authors.h"
#include "api/params.h"
#include "api/records.h"
#include "api/routes.h"
#include "base/json_text.h"
#include "base/words.h"
#include "care/critical.h"
#include "ingest/write/amend.h"
#include "query/output/record_json.h"

struct change {
    struct amendment amendment;
    struct record replacement; /* or what a restore brought back */
    struct record_notes notes;
};

static enum status read_if_match(struct request *request, uint32_t *version, struct error *err)
{
    struct bytes tag = request_if_match(request);
    if (!tag.len) {
        error_set(err, ST_NEEDS_PRECONDITION, "a change needs If-Match, with the record's ETag");
        return error_hint(err, "Read the record first; its ETag is its version, in quotes.");
    }
    int64_t number = 0;
    bool is_ours = words_read_integer(arena_text(&request->arena, tag), 1, UINT32_MAX, &number);
    *version = is_ours ? (uint32_t)number : UINT32_MAX; /* which no version has, so it is stale */
    return ST_OK;
}

static enum status start_change(struct request *request, bool needs_tag, struct error *err)
{
    struct change *change = request->state = arena_zeroed(&request->arena, 1, sizeof *change);
    struct amendment *amendment = &change->amendment;
    amendment->db = request->db;
    if (param_record_id(request->path_params[0], &amendment->key, err) != ST_OK ||
        param_write_options(request, &amendment->options, err) != ST_OK ||
        (needs_tag && read_if_match(request, &amendment->expected_version, err) != ST_OK) ||
        param_require_reason(request, &amendment->options, err) != ST_OK)
        return err->status;
    if (amendment->options.on_conflict == ON_CONFLICT_CORRECT)
        return request_refuse(request, err, ST_BAD_REQUEST, "on_conflict",
                              "a correction cannot overwrite another record: use reject or keep");
    return ST_OK;
}

static enum status report_correction(struct request *request, struct error *err)
{
    const struct change *change = request->state;
    if (respond_outcome(request, &change->amendment.result, &change->notes, err) != ST_OK)
        return err->status;
    response_header(request, "ETag", "\"%u\"", change->amendment.result.version);
    return ST_OK;
}

enum status record_put(struct request *request, struct error *err)
{
    if (start_change(request, true, err) != ST_OK)
        return err->status;
    struct change *change = request->state;
    struct rules rules = request_rules(request);
    rules.item = schema_dataset(rules.schema, rowkey_item(&change->amendment.key));
    if (body_record(request, &rules, &change->replacement, &change->notes, err) != ST_OK)
        return err->status;
    change->amendment.replacement = &change->replacement;
    return request_commit(request, amend_decide, &change->amendment,
                          sizeof *change + request->body.len, report_correction);
}

static enum status report_void(struct request *request, struct error *err)
{
    const struct change *change = request->state;
    (void)err;
    buffer_add_text(&request->response.body, "{\"status\":\"voided\"");
    outcome_write_members(&request->response.body, &change->amendment.result, &change->notes);
    buffer_add_byte(&request->response.body, '}');
    return ST_OK;
}

enum status record_delete(struct request *request, struct error *err)
{
    if (start_change(request, true, err) != ST_OK)
        return err->status;
    struct change *change = request->state;
    return request_commit(request, amend_decide, &change->amendment, sizeof *change, report_void);
}

static enum status report_restore(struct request *request, struct error *err)
{
    struct change *change = request->state;
    struct critical_watch watch = {.rules = rulebook_read(request->api->rulebook)};
    change->notes.dataset = change->replacement.dataset;
    change->notes.critical = critical_watch_sees(&watch, &change->replacement);
    return report_correction(request, err);
}

/* It names the values that it wants whole, so If-Match is optional. */
enum status record_restore_post(struct request *request, struct error *err)
{
    int64_t version = 0;
    if (start_change(request, request_header(request, "If-Match"), err) != ST_OK ||
        param_integer(request, "version", 1, UINT32_MAX, &version, err) != ST_OK)
        return err->status;
    if (!version)
        return request_refuse(request, err, ST_BAD_REQUEST, "version",
                              "give the version to bring back");
    struct change *change = request->state;
    change->amendment.restored_version = (uint32_t)version;
    change->amendment.restored = &change->replacement;
    return request_commit(request, amend_decide, &change->amendment, sizeof *change,
                          report_restore);
}

struct listing {
    struct request *request;
    struct rowkey key;
    struct render_options rendering;
    bool with_addresses;
};

static void write_sources(struct buffer *out, const struct row *row)
{
    json_put_array(out, "sources");
    for (struct decoder in = decoder_of(row->sources); in.left;) {
        uint64_t source = decode_varint(&in);
        if (source == SOURCE_DIRECT)
            json_put_text(out, NULL, "direct");
        else
            buffer_printf(json_put_name(out, NULL), "\"import %u\"", (uint32_t)source);
    }
    json_end_array(out);
}

static enum status write_version(void *context, const struct record_version *version,
                                 struct error *err)
{
    const struct listing *listing = context;
    const struct row *row = version->row;
    struct buffer *out = &listing->request->response.body;
    struct record blank;
    record_start(&blank, schema_dataset(listing->request->db->schema, rowkey_item(&listing->key)));
    record_json_open(json_put_name(out, NULL), &listing->key, row->version,
                     version->record ? version->record : &blank, &listing->rendering);
    json_put_bool(out, "voided", !version->record);
    json_put_string(out, "author", bytes_of(author_name(listing->request, row->author)));
    json_put_time(out, "written", row->written_s * 1000, listing->rendering.utc_offset_minutes);
    if (listing->with_addresses &&
        author_write_address(listing->request, row->author, &listing->key.patient, row->written_s,
                             out, err) != ST_OK)
        return err->status;
    if (version->reason.len)
        json_put_string(out, "reason", version->reason);
    write_sources(out, row);
    if (row->flags & ROW_WITHDRAWN)
        json_put_bool(out, "withdrawn", true);
    if (row->flags & ROW_LINKED)
        json_put_hex(out, version->record ? "moved_from" : "moved_to", KEY_BYTES(&row->link));
    json_end_object(out);
    return ST_OK;
}

enum status record_versions_get(struct request *request, struct error *err)
{
    struct listing listing = {.request = request,
                              .rendering.utc_offset_minutes =
                                  store_utc_offset_minutes(request->db->store)};
    if (param_record_id(request->path_params[0], &listing.key, err) != ST_OK ||
        param_labels(request, &listing.rendering.labels, err) != ST_OK ||
        param_boolean(request, "written_from", &listing.with_addresses, err) != ST_OK)
        return err->status;
    if (listing.with_addresses && request->role != ROLE_ADMIN)
        return error_set(err, ST_FORBIDDEN, "only an admin may see where versions were written");
    buffer_add_text(&request->response.body, "{\"versions\":[");
    enum status st =
        versions_visit(request->db, &request->scope, &listing.key, write_version, &listing, err);
    buffer_add_text(&request->response.body, "]}");
    return st;
}
