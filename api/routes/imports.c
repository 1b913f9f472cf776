/* /v1/imports: uploading files, running them as a job, following it, and undoing it.
 * /v1/mappings: the mappings that imports have left behind. */
#include "api/routes/imports.h"

#include "api/api.h"
#include "api/authors.h"
#include "api/params.h"
#include "api/relay.h"
#include "api/routes.h"
#include "api/tokens.h"
#include "ingest/import/holders.h"
#include "ingest/import/imports.h"
#include "ingest/import/remembered.h"
#include "schema/json.h"
#include "schema/mapping.h"

enum { FILE_NAME_MAX_BYTES = 255 };

static struct importer importer_of(struct request *request)
{
    return (struct importer){request->scope, author_name(request, request->scope.author),
                             request->token ? request->token->hospital : BYTES_NONE};
}

enum status import_at_holder(struct request *request, import_handler *handle, struct error *err)
{
    uint32_t number = 0;
    struct node_name holder;
    if (param_number_of("import", request->path_params[0], &number, err) != ST_OK ||
        holder_find_other(request->db->store, number, &holder, err) != ST_OK)
        return err->status;
    return *holder.text ? relay_to_node(request, &holder, err) : handle(request, number, err);
}

static enum status respond(struct request *request, uint32_t number, unsigned status,
                           struct error *err)
{
    json_t *description = NULL;
    if (imports_describe(request->api->imports, &request->scope, number, &description, err) !=
        ST_OK)
        return err->status;
    request->response.status = status;
    if (status != 200)
        response_header(request, "Location", "/v1/imports/%u", number);
    return response_json(request, description);
}

static enum status read_settings(struct request *request, struct bytes mapping,
                                 struct import_settings *settings, struct error *err)
{
    *settings =
        (struct import_settings){.mapping = mapping,
                                 .format = (const char *)param_text(request, "format").data,
                                 .encoding = (const char *)param_text(request, "encoding").data,
                                 .keep_rejects = true,
                                 .remembers = true};
    if (param_rules(request, &request->arena, &settings->rules, err) != ST_OK ||
        param_write_options(request, &settings->writing, err) != ST_OK ||
        param_boolean(request, "dry_run", &settings->dry_run, err) != ST_OK ||
        param_boolean(request, "remember", &settings->remembers, err) != ST_OK ||
        param_boolean(request, "rejects", &settings->keep_rejects, err) != ST_OK)
        return err->status;
    if (!mapping.len)
        return ST_OK;
    struct mapping *parsed = mapping_new();
    enum status st = mapping_add_file(parsed, mapping, err);
    if (st == ST_OK)
        st = mapping_check(parsed, request->db->schema, err);
    mapping_free(parsed);
    return st;
}

static enum status read_body(void *request, struct bytes *piece, struct error *err)
{
    return request_read(request, piece, err);
}

static enum status add_file(struct request *request, uint32_t *number, struct error *err)
{
    struct bytes name = param_text(request, "name");
    if (name.len > FILE_NAME_MAX_BYTES)
        return request_refuse(request, err, ST_BAD_REQUEST, "name", "name is over %d bytes",
                              FILE_NAME_MAX_BYTES);
    if (request_has_type(request, "multipart/form-data")) {
        error_set(err, ST_UNSUPPORTED_MEDIA, "the body must be the file itself, not a form");
        return error_hint(err, "With curl, use --data-binary @FILE.");
    }
    struct import_file upload;
    struct importer importer = importer_of(request);
    if (import_file_receive(request->db->store, name.len ? (const char *)name.data : "upload",
                            request->body_fd, read_body, request, &upload, err) != ST_OK)
        return err->status;
    return imports_add_file(request->api->imports, &importer, number, &upload, err);
}

static enum status run(struct request *request, uint32_t number,
                       const struct import_settings *settings, struct error *err)
{
    struct importer importer = importer_of(request);
    if (imports_run(request->api->imports, &importer, number, settings, err) != ST_OK)
        return err->status;
    return respond(request, number, 202, err);
}

static enum status upload_only(struct request *request, struct error *err)
{
    uint32_t number = 0;
    if (request->param_count > (param_text(request, "name").data ? 2 : 1))
        return request_refuse(request, err, ST_BAD_REQUEST, "hold",
                              "with hold=true, the options go to /v1/imports/{id}/run");
    return add_file(request, &number, err) == ST_OK ? respond(request, number, 201, err)
                                                    : err->status;
}

enum status imports_post(struct request *request, struct error *err)
{
    bool hold = false;
    if (param_boolean(request, "hold", &hold, err) != ST_OK)
        return err->status;
    if (hold)
        return upload_only(request, err);
    struct import_settings settings;
    uint32_t number = 0;
    if (read_settings(request, param_text(request, "mapping"), &settings, err) != ST_OK)
        return err->status;
    return add_file(request, &number, err) == ST_OK ? run(request, number, &settings, err)
                                                    : err->status;
}

static enum status take_file(struct request *request, uint32_t number, struct error *err)
{
    return add_file(request, &number, err) == ST_OK ? respond(request, number, 200, err)
                                                    : err->status;
}

enum status import_files_post(struct request *request, struct error *err)
{
    return import_at_holder(request, take_file, err);
}

static enum status run_held(struct request *request, uint32_t number, struct error *err)
{
    struct import_settings settings;
    if (read_settings(request, buffer_bytes(&request->body), &settings, err) != ST_OK)
        return err->status;
    return run(request, number, &settings, err);
}

enum status import_run_post(struct request *request, struct error *err)
{
    return import_at_holder(request, run_held, err);
}

static enum status undo(struct request *request, uint32_t number, struct error *err)
{
    struct importer importer = importer_of(request);
    if (imports_undo(request->api->imports, &importer, number, err) != ST_OK)
        return err->status;
    return respond(request, number, 202, err);
}

enum status import_undo_post(struct request *request, struct error *err)
{
    return import_at_holder(request, undo, err);
}

static enum status describe(struct request *request, uint32_t number, struct error *err)
{
    return respond(request, number, 200, err);
}

enum status import_get(struct request *request, struct error *err)
{
    return import_at_holder(request, describe, err);
}

static enum status release(struct request *request, uint32_t number, struct error *err)
{
    request->response.status = 204;
    return imports_release(request->api->imports, &request->scope, number, err);
}

enum status import_files_delete(struct request *request, struct error *err)
{
    return import_at_holder(request, release, err);
}

static enum status stop(struct request *request, uint32_t number, struct error *err)
{
    if (imports_stop(request->api->imports, &request->scope, number, err) != ST_OK)
        return err->status;
    return respond(request, number, 202, err);
}

enum status import_stop_post(struct request *request, struct error *err)
{
    return import_at_holder(request, stop, err);
}

enum status imports_get(struct request *request, struct error *err)
{
    json_t *list = NULL;
    if (imports_list(request->db, &request->scope, &list, err) != ST_OK)
        return err->status;
    return response_json(request, json_pack("{so}", "imports", list));
}

enum status mappings_get(struct request *request, struct error *err)
{
    json_t *list = NULL;
    if (remembered_list(request->db->store, &request->scope, &list, err) != ST_OK)
        return err->status;
    return response_json(request, json_pack("{so}", "mappings", list));
}

enum status mapping_delete(struct request *request, struct error *err)
{
    struct bytes id = request->path_params[0];
    if (remembered_forget(request->db->store, &request->scope, id, err) != ST_OK)
        return err->status;
    return response_json(request, json_pack("{so}", "forgotten", json_of_bytes(id)));
}
