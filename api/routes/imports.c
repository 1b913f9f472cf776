/* /v1/imports: uploading files, running them as a job, following it, and undoing it. */
#include "api/routes/imports.h"

#include "api/api.h"
#include "api/authors.h"
#include "api/params.h"
#include "api/relay.h"
#include "api/routes.h"
#include "api/tokens.h"
#include "ingest/import/imports.h"

enum { FILE_NAME_MAX_BYTES = 255 };

static struct importer importer_of(struct request *request)
{
    return (struct importer){request->scope, author_name(request, request->scope.author),
                             request->token ? request->token->hospital : BYTES_NONE};
}

/* With `prefers_leader`, only an import that has not been run goes to its holder. */
static enum status route(struct request *request, import_handler *handle, bool prefers_leader,
                         struct error *err)
{
    uint32_t number = 0;
    struct node_name holder;
    bool is_listed = false;
    if (param_number_of("import", request->path_params[0], &number, err) != ST_OK ||
        imports_find_node(request->db->store, number, &holder, &is_listed, err) != ST_OK)
        return err->status;
    if (prefers_leader && is_listed)
        return relay_is_needed(request, HOME_CATALOGUE)
                   ? relay_to_home(request, HOME_CATALOGUE, err)
                   : handle(request, number, err);
    return *holder.text ? relay_to_node(request, &holder, err) : handle(request, number, err);
}

enum status import_at_holder(struct request *request, import_handler *handle, struct error *err)
{
    return route(request, handle, false, err);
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

static const char *kept_param(struct request *request, const char *name, struct arena *arena)
{
    struct bytes text = param_text(request, name);
    return text.data ? arena_text(arena, text) : NULL;
}

static enum status fill_settings(struct request *request, struct bytes mapping,
                                 struct import_settings *settings, struct error *err)
{
    struct arena *arena = &settings->arena;
    if (param_rules(request, arena, &settings->rules, err) != ST_OK ||
        param_write_options(request, &settings->writing, err) != ST_OK ||
        param_boolean(request, "dry_run", &settings->dry_run, err) != ST_OK ||
        param_boolean(request, "rejects", &settings->keep_rejects, err) != ST_OK)
        return err->status;
    settings->writing.reason = arena_copy(arena, settings->writing.reason);
    settings->format = kept_param(request, "format", arena);
    settings->encoding = kept_param(request, "encoding", arena);
    if (!mapping.len)
        return ST_OK;
    settings->rules.mapping = settings->mapping = mapping_new();
    if (mapping_add_file(settings->mapping, mapping, err) != ST_OK)
        return err->status;
    return mapping_check(settings->mapping, request->db->schema, err);
}

static enum status read_settings(struct request *request, struct bytes mapping,
                                 struct import_settings **settings, struct error *err)
{
    *settings = mem_zeroed(1, sizeof **settings);
    (*settings)->keep_rejects = true;
    enum status st = fill_settings(request, mapping, *settings, err);
    if (st != ST_OK)
        import_settings_free(*settings);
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
    struct upload upload;
    struct importer importer = importer_of(request);
    if (upload_receive(request->db->store, name.len ? (const char *)name.data : "upload",
                       request->body_fd, read_body, request, &upload, err) != ST_OK)
        return err->status;
    return imports_add_file(request->api->imports, &importer, number, &upload, err);
}

static enum status run(struct request *request, uint32_t number, struct import_settings *settings,
                       struct error *err)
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
    struct import_settings *settings = NULL;
    uint32_t number = 0;
    if (read_settings(request, param_text(request, "mapping"), &settings, err) != ST_OK)
        return err->status;
    if (add_file(request, &number, err) == ST_OK)
        return run(request, number, settings, err);
    import_settings_free(settings);
    return err->status;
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
    struct import_settings *settings = NULL;
    if (read_settings(request, buffer_bytes(&request->body), &settings, err) != ST_OK)
        return err->status;
    return run(request, number, settings, err);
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
    return route(request, undo, true, err);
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
    if (imports_list(request->db->store, &request->scope, &list, err) != ST_OK)
        return err->status;
    return response_json(request, json_pack("{so}", "imports", list));
}
