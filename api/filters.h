/* filters.h: a query from a request's parameters, the same for every route that reads records. */
#ifndef API_FILTERS_H
#define API_FILTERS_H
#include "api/request.h"
#include "query/scan/scan.h"
#include "records/hospitals.h"

/* Starts `query` with the caller, and adds every parameter as a filter but those
 * in `others`, which are names with spaces between them. scan_open refuses an unknown one. */
MUST_CHECK enum status filters_read(struct request *request, const char *others,
                                    struct scan_query *query, struct error *err);

/* `text` becomes what a record would hold as its hospital. */
MUST_CHECK enum status filters_normalise_hospital(struct request *request, struct bytes *text,
                                                  struct error *err);

/* The hospital that parameter `name` means by `text`. One that is out of the caller's scope is
 * refused in the same words as one that is unknown. */
MUST_CHECK enum status filters_find_hospital(struct request *request, const char *name,
                                             struct bytes text, struct hospital *hospital,
                                             struct error *err);

/* The root that `under` names. If that is absent or `*`, it is the caller's own, or else zeros. */
MUST_CHECK enum status filters_read_top(struct request *request, struct hospital_key *top,
                                        struct error *err);
#endif
