/* resource_search.h: a FHIR search as a scan, whose rows come out as resources.
 *
 *     fhir_search_start, fhir_search_where for each parameter, fhir_search_next, fhir_search_close
 *
 * Threads: one at a time, which may change.
 */
#ifndef API_FHIR_RESOURCE_SEARCH_H
#define API_FHIR_RESOURCE_SEARCH_H
#include "api/fhir/renderer.h"
#include "ingest/fhir/sender.h"

struct fhir_search {
    const struct fhir_sender *sender;
    enum fhir_type type;
    struct scan_query query; /* its order and rows wanted are the caller's to set */
    struct fhir_renderer renderer;
    struct arena arena;

    unsigned views;          /* that are wanted */
    struct bytes identifier; /* of an Observation, as it was asked for */
    bool is_empty;

    struct scan *scan;
    const struct scan_row *row; /* of the resource reached */
    enum fhir_view view;
    unsigned views_left;  /* of `row` */
    struct buffer before; /* the scan's position before `row` */
    struct rowkey begun;  /* a record whose pressure an earlier page gave */
};

struct fhir_parameter {
    enum fhir_type type;
    const char *name, *kind; /* as a CapabilityStatement has them */
    enum status (*apply)(struct fhir_search *search, struct bytes value, struct error *err);
};

extern const struct fhir_parameter fhir_parameters[];
extern const size_t fhir_parameter_count;

void fhir_search_start(struct fhir_search *search, const struct fhir_sender *sender,
                       enum fhir_type type, const struct care_rules *rules);
void fhir_search_close(struct fhir_search *search);

/* ST_BAD_REQUEST for one that is not supported. `value` is borrowed until the search is closed. */
MUST_CHECK enum status fhir_search_where(struct fhir_search *search, struct bytes name,
                                         struct bytes value, struct error *err);
void fhir_search_patient(struct fhir_search *search, const struct patient_key *patient);

/* Goes to the next resource, and leaves `row` NULL after the last. */
MUST_CHECK enum status fhir_search_next(struct fhir_search *search, struct error *err);

/* Appends the resource reached. */
MUST_CHECK enum status fhir_search_write(struct fhir_search *search, struct buffer *out,
                                         struct error *err);

/* Appends where the resource reached stands, so that a search that resumes there gives it first. */
void fhir_search_mark(const struct fhir_search *search, struct buffer *out);
MUST_CHECK enum status fhir_search_resume(struct fhir_search *search, struct bytes mark,
                                          struct error *err);

/* All that match, wherever the search has got to. */
MUST_CHECK enum status fhir_search_count(struct fhir_search *search, uint64_t *count,
                                         struct error *err);

extern const struct fold fold_observations;
#endif
