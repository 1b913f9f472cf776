/* /v1/check: reading the whole store, to see that it is sound. */
#include "query/check.h"

#include "api/api.h"
#include "api/routes.h"

enum status check_post(struct request *request, struct error *err)
{
    json_t *report = NULL;
    if (check_database(request->db, &request->api->stopping, &report, err) != ST_OK)
        return err->status;
    json_object_set_new(report, "ok",
                        json_boolean(!json_array_size(json_object_get(report, "problems"))));
    return response_json(request, report);
}
