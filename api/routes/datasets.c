/* /v1/datasets: the items, and the files that describe them. */
#include "index/datasets.h"

#include "api/params.h"
#include "api/routes.h"
#include "schema/render.h"

enum status datasets_get(struct request *request, struct error *err)
{
    (void)err;
    render_schema(&request->response.body, request->db->schema);
    return ST_OK;
}

static const struct dataset *named_dataset(const struct request *request)
{
    return schema_find(request->db->schema, request->path_params[0]);
}

enum status dataset_get(struct request *request, struct error *err)
{
    const struct dataset *dataset = named_dataset(request);
    if (!dataset)
        return error_set(err, ST_NOT_FOUND, "there is no such item");
    render_dataset(&request->response.body, dataset);
    return ST_OK;
}

enum status dataset_file_get(struct request *request, struct error *err)
{
    const struct dataset *dataset = named_dataset(request);
    if (!dataset)
        return error_set(err, ST_NOT_FOUND, "there is no such item");
    buffer_add(&request->response.body, dataset->source);
    return ST_OK;
}

enum status dataset_put(struct request *request, struct error *err)
{
    struct bytes item = request->path_params[0];
    struct bytes file = buffer_bytes(&request->body);
    bool is_new = !named_dataset(request);
    bool dry_run = false;
    /* Saving checks again, but on the writer's thread, where a bad file would hold up everyone. */
    if (param_boolean(request, "dry_run", &dry_run, err) != ST_OK ||
        datasets_check(request->db, item, file, err) != ST_OK ||
        (!dry_run && datasets_save(request->db, item, file, err) != ST_OK))
        return err->status;
    request->response.status = is_new && !dry_run ? 201 : 200;
    return response_json(request, json_pack("{ss ss sb}", "item", (const char *)item.data, "status",
                                            is_new ? "created" : "replaced", "dry_run", dry_run));
}
