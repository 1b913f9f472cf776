/* openapi.h: the OpenAPI 3.1 description, merged from the files in openapi/. What the route table
 * knows is added from there: who may call, the path's parameters, and that errors are problems. */
#ifndef API_OPENAPI_H
#define API_OPENAPI_H
#include "api/routes.h"

json_t *openapi_build(void); /* owned by the caller */

/* The route's operation within `description`, borrowed; NULL if no file describes it. */
json_t *openapi_operation(const json_t *description, const struct route *route);
#endif
