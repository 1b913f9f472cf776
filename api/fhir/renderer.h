/* renderer.h: stored records and patients as FHIR R4 resources. Threads: one at a time. */
#ifndef API_FHIR_RENDERER_H
#define API_FHIR_RENDERER_H
#include "care/critical.h"
#include "query/scan/scan.h"

enum fhir_type { FHIR_PATIENT, FHIR_OBSERVATION, FHIR_TYPES };
#define FHIR_TYPE_NAMES "Patient Observation"

const char *fhir_type_name(enum fhir_type type);

/* A record shows as up to two Observations. Each is a bit. */
enum fhir_view { FHIR_VIEW_PRESSURE = 1, FHIR_VIEW_HEART_RATE = 2, FHIR_VIEW_BOTH = 3 };

/* An Observation's id is its record's and, for the heart rate, this: 64 characters in all. */
#define FHIR_HEART_RATE_SUFFIX "-h"

/* Start with the first two set, and the rest zeroed. */
struct fhir_renderer {
    int utc_offset_minutes;
    struct critical_watch watch;
    const struct dataset
        *dataset; /* of the last record, and its fields, any of which may be NULL */
    const struct field *systolic, *diastolic, *heart_rate, *identifier;
};

/* Those that the record has values for. */
unsigned fhir_views_of(struct fhir_renderer *renderer, const struct record *record);

/* The record's system|value, or nothing. Call fhir_views_of first. */
struct bytes fhir_identifier_of(const struct fhir_renderer *renderer, const struct record *record);

/* Appends Type/ID. */
void fhir_write_path(struct buffer *out, enum fhir_type type, const struct rowkey *key,
                     enum fhir_view view);

/* Call fhir_views_of first. */
void fhir_write_observation(struct fhir_renderer *renderer, const struct scan_row *row,
                            enum fhir_view view, struct buffer *out);

/* `death` is the record of the patient's death, or NULL. */
void fhir_write_patient(const struct fhir_renderer *renderer, const struct scan_row *row,
                        const struct record *death, struct buffer *out);
#endif
