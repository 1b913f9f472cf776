/* params.h: typed values from a request's path, query and body. An error names the parameter and
 * never quotes its value. Where an optional one is absent, the result keeps the value it had. */
#ifndef API_PARAMS_H
#define API_PARAMS_H
#include "api/request.h"
#include "ingest/write/outcome.h"
#include "schema/normalise.h"

struct page_options;

enum { PAGE_DEFAULT_ROWS = 20, PAGE_MAX_ROWS = 1000, REASON_MAX_BYTES = 1000 };

/* The normaliser's rules for this caller, now. A clinic's or a device's hospital, and a device's
 * patient and item, are the defaults. */
struct rules request_rules(const struct request *request);

/* `data` is NULL if the parameter is absent, and otherwise a C string. */
struct bytes param_text(const struct request *request, const char *name);

MUST_CHECK enum status param_integer(struct request *request, const char *name, int64_t least,
                                     int64_t most, int64_t *number, struct error *err);
MUST_CHECK enum status param_boolean(struct request *request, const char *name, bool *flag,
                                     struct error *err);

/* `choices` are words with spaces between them, and `position` counts from 0. */
MUST_CHECK enum status param_choice(struct request *request, const char *name, const char *choices,
                                    unsigned *position, struct error *err);

/* request_rules, with `item`, `hospital`, `id_type` and `date_order`, which `arena` holds. */
MUST_CHECK enum status param_rules(struct request *request, struct arena *arena,
                                   struct rules *rules, struct error *err);
MUST_CHECK enum status param_labels(struct request *request, enum labels *labels,
                                    struct error *err);

/* `limit`, `offset`, `cursor`, `total`, `explain` and `labels`. */
MUST_CHECK enum status param_page(struct request *request, struct page_options *page,
                                  struct error *err);

/* The caller, `on_conflict` and `reason`, for a write that is no import. */
MUST_CHECK enum status param_write_options(struct request *request, struct write_options *options,
                                           struct error *err);

/* The ETag in If-Match, without its quotes; nothing if there is none, or it is "*". */
struct bytes request_if_match(const struct request *request);

/* For a change to what is stored, which must give one. */
MUST_CHECK enum status param_require_reason(struct request *request,
                                            const struct write_options *options, struct error *err);

/* `text` is a patient's handle or a resident ID number; the latter is forbidden to an analyst. */
MUST_CHECK enum status param_patient(struct request *request, struct bytes text,
                                     struct patient_key *patient, struct error *err);

/* The patient that the path names, by a {patient} or by a record's {id}. It blames nothing. */
MUST_CHECK bool param_path_patient(struct request *request, struct patient_key *patient);

/* These are ST_NOT_FOUND for a `text` that could be no record's id, or no `what`'s number. */
MUST_CHECK enum status param_record_id(struct bytes text, struct rowkey *key, struct error *err);
MUST_CHECK enum status param_number_of(const char *what, struct bytes text, uint32_t *number,
                                       struct error *err);

/* The body as a JSON object, in the request's arena on the terms of schema/json.h. `members` lists
 * the names that it may have, with spaces between them; NULL allows any. */
MUST_CHECK enum status body_object(struct request *request, const char *members, json_t **object,
                                   struct error *err);

/* Optional members of such an object; null counts as absent. `text` is borrowed from it. */
MUST_CHECK enum status member_text(struct request *request, const json_t *object, const char *name,
                                   const char **text, struct error *err);
MUST_CHECK enum status member_integer(struct request *request, const json_t *object,
                                      const char *name, int64_t least, int64_t most,
                                      int64_t *number, struct error *err);
MUST_CHECK enum status member_boolean(struct request *request, const json_t *object,
                                      const char *name, bool *flag, struct error *err);
#endif
