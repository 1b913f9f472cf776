/* submission.h: resources that are sent together, from their JSON to what became of each. */
#ifndef API_FHIR_SUBMISSION_H
#define API_FHIR_SUBMISSION_H
#include "api/routes/fhir.h"
#include "ingest/fhir/resource.h"
#include "ingest/fhir/write.h"

enum { FHIR_KEPT_MAX = 5000 }; /* so that one job holds up other writes only briefly */

struct fhir_entry {
    const struct raw *raw;  /* a bundle's entry, or the resource */
    struct bytes condition; /* If-None-Exist, or nothing */

    enum status status;  /* why it is not stored */
    bool is_passed_over; /* it is not stored, but that is no failure */
    bool created;
    bool is_superseded; /* so the stored resource is not the one that was sent */
    enum fhir_type type;
    enum fhir_view view;
    struct rowkey key; /* of a Patient, only the patient */
    uint32_t version;
    struct buffer issues; /* as fhir_add_issue leaves them */

    enum status status_as_read; /* to go back to, since a job may decide more than once */
    size_t issue_bytes_as_read;
};

/* Start with the first group set, and the rest zeroed. */
struct fhir_submission {
    struct request *request;
    struct fhir_sender *sender;
    struct fhir_entry *entries; /* each with `raw` and `condition` set */
    size_t count;
    bool is_bundle;
    bool is_atomic; /* one failure fails the request, and nothing is stored */

    struct fhir_write write;
    struct critical_watch watch;
    struct fhir_content content;
    struct arena scratch;
};

/* Reads and stores the entries, and then has `respond` run with the submission as the request's
 * state. The submission is released when the request ends. */
MUST_CHECK enum status fhir_submission_run(struct fhir_submission *submission,
                                           route_handler *respond, struct error *err);
#endif
