/* imports.h: for the routes about one import. */
#ifndef API_ROUTES_IMPORTS_H
#define API_ROUTES_IMPORTS_H
#include "api/request.h"

typedef enum status import_handler(struct request *request, uint32_t number, struct error *err);

/* Runs `handle` on the node that holds the import in the path, or here if that is down. */
MUST_CHECK enum status import_at_holder(struct request *request, import_handler *handle,
                                        struct error *err);
#endif
