/* /healthz: whether requests can be served. */
#include "api/api.h"
#include "api/routes.h"
#include "cluster/cluster.h"

enum status health_get(struct request *request, struct error *err)
{
    /* Anyone may ask, so the answer gives only the kind of fault. */
    enum status st = store_health(request->db->store, err);
    if (st == ST_OK && store_is_full(request->db->store))
        st = ST_STORAGE_FULL;
    if (st != ST_OK)
        return error_set(err, ST_BUSY, "writes cannot be stored: %s", status_code(st));
    if (request->api->is_starting)
        return error_set(err, ST_UNAVAILABLE, "this node is waiting for its cluster");
    if (request->api->cluster && cluster_health(request->api->cluster, err) != ST_OK)
        return err->status;
    buffer_add_text(&request->response.body, "{\"status\":\"ok\"}");
    return ST_OK;
}
