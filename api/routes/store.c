/* /healthz: whether requests can be served. */
#include "api/routes.h"

enum status health_get(struct request *request, struct error *err)
{
    /* Anyone may ask, so the answer gives only the kind of fault. */
    enum status st = store_health(request->db->store, err);
    if (st != ST_OK)
        return error_set(err, ST_BUSY, "writes cannot be stored: %s", status_code(st));
    buffer_add_text(&request->response.body, "{\"status\":\"ok\"}");
    return ST_OK;
}
