/* /v1/indexes: listing, making, rebuilding and dropping indexes. */
#include "index/indexes.h"

#include "api/api.h"
#include "api/params.h"
#include "api/routes.h"

static enum status respond_index(struct request *request, struct bytes name, struct error *err)
{
    json_t *description = NULL;
    if (indexes_describe(request->db, name, &description, err) != ST_OK)
        return err->status;
    return response_json(request, description);
}

static enum status respond_build(struct request *request, struct bytes name, bool wait,
                                 unsigned status_when_ready, struct error *err)
{
    if (wait && indexes_wait(request->db, name, &request->api->stopping, err) != ST_OK)
        return err->status;
    request->response.status = wait ? status_when_ready : 202;
    return respond_index(request, name, err);
}

enum status indexes_get(struct request *request, struct error *err)
{
    (void)err;
    return response_json(request, json_pack("{so}", "indexes", indexes_list(request->db)));
}

enum status index_get(struct request *request, struct error *err)
{
    return respond_index(request, request->path_params[0], err);
}

enum status indexes_post(struct request *request, struct error *err)
{
    json_t *spec = NULL;
    const char *name = NULL;
    bool wait = true;
    if (param_boolean(request, "wait", &wait, err) != ST_OK ||
        body_object(request, "name item kind columns include", &spec, err) != ST_OK ||
        member_text(request, spec, "name", &name, err) != ST_OK ||
        indexes_create(request->db, spec, err) != ST_OK)
        return err->status;
    return respond_build(request, bytes_of(name), wait, 201, err);
}

enum status index_rebuild_post(struct request *request, struct error *err)
{
    bool wait = true;
    if (param_boolean(request, "wait", &wait, err) != ST_OK ||
        indexes_rebuild(request->db, request->path_params[0], err) != ST_OK)
        return err->status;
    return respond_build(request, request->path_params[0], wait, 200, err);
}

enum status index_delete(struct request *request, struct error *err)
{
    struct bytes name = request->path_params[0];
    if (indexes_drop(request->db, name, err) != ST_OK)
        return err->status;
    return response_json(request,
                         json_pack("{ss% ss}", "name", name.data, name.len, "state", "dropped"));
}
