/* synthetic.h: invented patients and their records, for demos, tests and benchmarks.
 * The same options give the same records. ID numbers are valid, in an area that does not exist. */
#ifndef SCHEMA_SYNTHETIC_H
#define SCHEMA_SYNTHETIC_H
#include "schema/dataset.h"

enum {
    SYNTHETIC_PATIENT_LIMIT = 10000000,
    SYNTHETIC_HOSPITAL_LIMIT = 1000,
    SYNTHETIC_TOWNSHIP_LIMIT = 200,
    SYNTHETIC_VILLAGE_LIMIT = 10000,
    SYNTHETIC_VILLAGES_EACH_LIMIT = 200, /* as many as there are names for */
    SYNTHETIC_VISITS_EACH_LIMIT = 1000,
};

struct synthetic_options {
    uint64_t seed;
    size_t patients, hospitals;
    size_t townships; /* if any, `hospitals` are a county's villages, and there is a roster */
    size_t visits;    /* follow-ups in all */
    bool other_items; /* add home readings and care events */
    int32_t last_day;
    int utc_offset_minutes;
};

struct synthetic;

/* ST_BAD_REQUEST if a count is 0 or past its limit. */
MUST_CHECK enum status synthetic_open(const struct schema *schema,
                                      const struct synthetic_options *options,
                                      struct synthetic **synthetic, struct error *err);
void synthetic_close(struct synthetic *synthetic);

/* The next record in order of time, as the normaliser would give it, or NULL after the last. No two
 * share a patient, item and time. Borrowed until the next call. */
const struct record *synthetic_next(struct synthetic *synthetic);

/* The names of the fields that the records fill, as a table's columns. Ends with NULL. */
const char *const *synthetic_columns(const struct synthetic *synthetic);

struct synthetic_hospital {
    struct bytes code, name;
    struct bytes parent; /* its code, if it has one */
    struct bytes doctor; /* a village's only one, or one of a larger hospital's */
};

/* A county's villages, then its townships, then its own hospital, and then false. Borrowed until
 * the next call of this or of synthetic_next. */
bool synthetic_hospital(struct synthetic *synthetic, size_t number,
                        struct synthetic_hospital *hospital);
#endif
