/* Writing under /fhir: one resource, and batch and transaction bundles. */
#include <inttypes.h>

#include "api/fhir/submission.h"
#include "api/routes.h"
#include "schema/json.h"

enum { BUNDLE_MAX_ENTRIES = 50000, QUICK_ENTRIES = 200 };

/* Starts a submission with the body, a resource of that type, as `*resource`. */
static enum status begin_submission(struct request *request, const char *type,
                                    struct raw **resource, struct fhir_submission **submission,
                                    struct error *err)
{
    *submission = arena_zeroed(&request->arena, 1, sizeof **submission);
    (*submission)->request = request;
    *resource = arena_alloc(&request->arena, sizeof **resource);
    if (fhir_begin(request, &(*submission)->sender, err) != ST_OK ||
        json_parse_raw(buffer_bytes(&request->body), &request->arena, *resource, err) != ST_OK)
        return err->status;
    return fhir_is(*resource, type)
               ? ST_OK
               : error_set(err, ST_BAD_REQUEST, "the body's resourceType must be %s", type);
}

static bool prefers(const struct request *request, const char *preference)
{
    const char *preferred = request_header(request, "Prefer");
    return preferred && strcasestr(preferred, preference);
}

static enum status respond_created(struct request *request, struct error *err)
{
    const struct fhir_submission *submission = request->state;
    struct fhir_entry *entry = submission->entries;
    struct buffer written = {0};
    fhir_write_path(&written, entry->type, &entry->key, entry->view);
    const char *path = arena_text(&request->arena, buffer_bytes(&written));
    buffer_free(&written);
    request->response.status = entry->created ? 201 : 200;
    response_header(request, "Location", "%s/%s", fhir_base_url(request), path);
    if (prefers(request, "return=minimal") && !entry->is_superseded)
        return ST_OK;

    /* A device reads nothing. */
    if (request->role != ROLE_DEVICE && !entry->is_superseded &&
        !prefers(request, "return=OperationOutcome")) {
        enum status st = fhir_respond_resource(request, submission->sender, entry->type,
                                               bytes_of(strchr(path, '/') + 1), err);
        if (st != ST_NOT_FOUND)
            return st;
    }
    fhir_add_issue(&entry->issues, "information", "informational",
                   entry->created ? "created" : "received before", NULL);
    fhir_write_outcome(&request->response.body, buffer_bytes(&entry->issues));
    return ST_OK;
}

enum status fhir_resource_post(struct request *request, struct error *err)
{
    struct fhir_submission *submission = NULL;
    struct raw *resource = NULL;
    if (begin_submission(request, fhir_type_name(fhir_route_type(request)), &resource, &submission,
                         err) != ST_OK)
        return err->status;
    submission->entries = arena_zeroed(&request->arena, 1, sizeof *submission->entries);
    submission->entries->raw = resource;
    submission->entries->condition = bytes_of(request_header(request, "If-None-Exist"));
    submission->count = 1;
    submission->is_atomic = true;
    return fhir_submission_run(submission, respond_created, err);
}

static void write_response(const struct fhir_entry *entry, struct buffer *out)
{
    buffer_add_text(out, "{\"response\":{\"status\":\"");
    if (entry->status != ST_OK) {
        buffer_printf(out, "%u %s\"", status_http(entry->status),
                      entry->is_passed_over ? "Not kept" : status_title(entry->status));
    } else {
        buffer_add_text(out, entry->created ? "201 Created" : "200 OK");
        buffer_add_text(out, "\",\"location\":\"");
        fhir_write_path(out, entry->type, &entry->key, entry->view);
        buffer_add_byte(out, '"');
        if (entry->type == FHIR_OBSERVATION)
            buffer_printf(out, ",\"etag\":\"W/\\\"%" PRIu32 "\\\"\"", entry->version);
    }
    if (entry->issues.len) {
        buffer_add_text(out, ",\"outcome\":");
        fhir_write_outcome(out, buffer_bytes(&entry->issues));
    }
    buffer_add_text(out, "}}");
}

static enum status write_bundle(struct request *request, struct error *err)
{
    (void)err;
    const struct fhir_submission *submission = request->state;
    struct buffer *out = &request->response.body;
    buffer_printf(out, "{\"resourceType\":\"Bundle\",\"type\":\"%s-response\"",
                  submission->is_atomic ? "transaction" : "batch");
    for (size_t i = 0; i < submission->count; i++) {
        buffer_add_text(out, i ? "," : ",\"entry\":[");
        write_response(&submission->entries[i], out);
    }
    buffer_add_text(out, submission->count ? "]}" : "}");
    return ST_OK;
}

/* A long reply is not written on a connection's thread. */
static enum status respond_bundle(struct request *request, struct error *err)
{
    const struct fhir_submission *submission = request->state;
    return submission->count > QUICK_ENTRIES ? request_move(request, RUN_WRITE, write_bundle)
                                             : write_bundle(request, err);
}

enum status fhir_bundle_post(struct request *request, struct error *err)
{
    struct fhir_submission *submission = NULL;
    struct raw *bundle = NULL;
    if (begin_submission(request, "Bundle", &bundle, &submission, err) != ST_OK)
        return err->status;
    const struct raw *entries = fhir_element(bundle, "entry");
    submission->is_bundle = true;
    submission->is_atomic = bytes_is(fhir_text(bundle, "type"), "transaction");
    if (!submission->is_atomic && !bytes_is(fhir_text(bundle, "type"), "batch")) {
        error_set(err, ST_BAD_REQUEST, "the bundle's type must be batch or transaction");
        return error_hint(err, "Import any other as a file.");
    }
    if (entries->kind != RAW_LIST && entries->kind != RAW_NULL)
        return error_set(err, ST_BAD_REQUEST, "the bundle's entry must be a list");
    if (entries->item_count > BUNDLE_MAX_ENTRIES)
        return error_set(err, ST_TOO_LARGE, "the bundle has over %d entries", BUNDLE_MAX_ENTRIES);
    submission->count = entries->item_count;
    submission->entries =
        arena_zeroed(&request->arena, submission->count, sizeof *submission->entries);
    for (size_t i = 0; i < submission->count; i++) {
        submission->entries[i].raw = &entries->items[i];
        submission->entries[i].condition =
            fhir_text(fhir_element(&entries->items[i], "request"), "ifNoneExist");
    }
    return fhir_submission_run(submission, respond_bundle, err);
}
