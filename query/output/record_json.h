/* record_json.h: a stored record as users see it. */
#ifndef QUERY_OUTPUT_RECORD_JSON_H
#define QUERY_OUTPUT_RECORD_JSON_H
#include "schema/render.h"
#include "store/keys.h"

/* Appends an object with id, patient, version and the fields, and leaves it open for more. */
void record_json_open(struct buffer *out, const struct rowkey *key, uint32_t version,
                      const struct record *record, const struct render_options *options);

/* The same for a patient, who has no id or version. */
void patient_json_open(struct buffer *out, const struct patient_key *key,
                       const struct record *record, const struct render_options *options);
#endif
