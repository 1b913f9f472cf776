/* What describes the store as a whole: its health, its datasets and its shards. */
#include "api/routes.h"
#include "schema/render.h"

enum status health_get(struct request *request, struct error *err)
{
    /* Anyone may ask, so the answer gives only the kind of fault. */
    enum status st = store_health(request->db->store, err);
    if (st != ST_OK)
        return error_set(err, ST_BUSY, "writes cannot be stored: %s", status_code(st));
    buffer_add_text(&request->response.body, "{\"status\":\"ok\"}");
    return ST_OK;
}

enum status datasets_get(struct request *request, struct error *err)
{
    (void)err;
    render_schema(&request->response.body, request->db->schema);
    return ST_OK;
}

enum status dataset_get(struct request *request, struct error *err)
{
    const struct dataset *dataset = schema_find(request->db->schema, request->path_params[0]);
    if (!dataset)
        return error_set(err, ST_NOT_FOUND, "there is no such item");
    render_dataset(&request->response.body, dataset);
    return ST_OK;
}
