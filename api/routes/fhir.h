/* fhir.h: what the routes under /fhir share. */
#ifndef API_ROUTES_FHIR_H
#define API_ROUTES_FHIR_H
#include "api/fhir/resource_search.h"
#include "api/request.h"

#define FHIR_MEDIA_TYPE "application/fhir+json; charset=utf-8"

/* Starts a request under /fhir: sets the reply's type, and refuses XML. The sender's hospital is
 * the `hospital` parameter or the token's. It lasts as long as the request. */
MUST_CHECK enum status fhir_begin(struct request *request, struct fhir_sender **sender,
                                  struct error *err);

/* As fhir_search_start, under the store's rules. */
void fhir_start_search(const struct request *request, const struct fhir_sender *sender,
                       enum fhir_type type, struct fhir_search *search);

/* Answers with the resource that has that id. ST_NOT_FOUND writes nothing. */
MUST_CHECK enum status fhir_respond_resource(struct request *request,
                                             const struct fhir_sender *sender, enum fhir_type type,
                                             struct bytes id, struct error *err);

/* Such as https://host/fhir, with nothing in it that JSON or a header would need escaped. */
const char *fhir_base_url(struct request *request);

/* The type that the route's pattern names. */
enum fhir_type fhir_route_type(const struct request *request);

/* Appends a comma and an issue. `expression` may be NULL. */
void fhir_add_issue(struct buffer *issues, const char *severity, const char *code,
                    const char *diagnostics, const char *expression);
const char *fhir_issue_code(enum status status);

/* Appends an OperationOutcome of such issues, of which there must be one. */
void fhir_write_outcome(struct buffer *out, struct bytes issues);

/* An error as an OperationOutcome: of the request's `problem_members`, if it has such issues. */
void fhir_write_problem(const struct request *request, const struct error *error,
                        struct buffer *out);
#endif
