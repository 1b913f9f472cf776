/* admission.h: finding a request's route, and enforcing that route's row. */
#ifndef API_ADMISSION_H
#define API_ADMISSION_H
#include "api/dispatch.h"

enum { REQUEST_MAX_PARAMS = 64 };

/* Sets the request's route, caller and parameters. ST_UNAVAILABLE, with no token
 * judged, if this node is not ready. */
MUST_CHECK enum status admission_decide(struct exchange *exchange, struct error *err);

/* Whether errors at that path are OperationOutcomes. */
bool admission_is_fhir(struct bytes path);

/* ST_TOO_LARGE if the route takes no body of that size. */
MUST_CHECK enum status admission_check_size(const struct route *route, uint64_t body_bytes,
                                            struct error *err);
#endif
