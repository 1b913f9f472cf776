/* filters.h: a query from a request's parameters, the same for every route that reads records. */
#ifndef API_FILTERS_H
#define API_FILTERS_H
#include "api/request.h"
#include "query/scan/scan.h"

/* Starts `query` with the caller, and adds every parameter as a filter but those
 * in `others`, which are names with spaces between them. scan_open refuses an unknown one. */
MUST_CHECK enum status filters_read(struct request *request, const char *others,
                                    struct scan_query *query, struct error *err);
#endif
