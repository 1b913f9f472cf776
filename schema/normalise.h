/* normalise.h: raw values to a typed record, by the rules in the dataset files. Tables go through
 * schema/tabular.h to the same rules.
 *
 * A record's texts are borrowed from the raw values and the rules, or held by the arena.
 * Threads: any number may share one `struct rules`.
 */
#ifndef SCHEMA_NORMALISE_H
#define SCHEMA_NORMALISE_H
#include "schema/dataset.h"
#include "schema/mapping.h"
#include "schema/raw.h"

enum date_order { DATE_ORDER_UNKNOWN, DATE_ORDER_DMY, DATE_ORDER_MDY, DATE_ORDER_YMD };

struct rules {
    const struct schema *schema;
    const struct dataset *item; /* of a record that names none; NULL for the default */
    int utc_offset_minutes;
    int64_t now_ms;
    enum date_order date_order;
    /* Named values, such as the hospital, for records that have none of their own. */
    const struct raw *defaults;
    size_t default_count;
    const struct mapping *mapping; /* or NULL; its constants come after the defaults */
};

/* No member quotes a patient's value, so equal causes have equal findings. */
struct finding {
    const char *field;   /* these three are static, or held by the schema or the arena */
    const char *code;    /* stable and snake_case */
    const char *message; /* the fact, then what to do where that is known */
};

enum { FINDING_ERROR_LIMIT = 64, FINDING_WARNING_LIMIT = 8 };

/* The normaliser empties it first. */
struct findings {
    size_t error_count, warning_count;
    struct finding errors[FINDING_ERROR_LIMIT];
    struct finding warnings[FINDING_WARNING_LIMIT];
};

/* One with no code is no warning, and those past the limit are dropped. */
static inline void findings_warn(struct findings *findings, struct finding warning)
{
    if (warning.code && findings->warning_count < FINDING_WARNING_LIMIT)
        findings->warnings[findings->warning_count++] = warning;
}

/* False if the record is refused, and then `findings` names every bad field. On success the item,
 * hospital, time, id_type and id_number are all present. */
MUST_CHECK bool normalise_object(const struct rules *rules, const struct raw *object,
                                 struct arena *arena, struct record *record,
                                 struct findings *findings);

/* The same for a patient alone: the hospital, the identity, the sex and the birth date, under their
 * fields' names. On success id_type, id_number and sex are present, and there is no time. */
MUST_CHECK bool normalise_patient(const struct rules *rules, const struct raw *members,
                                  size_t count, struct arena *arena, struct record *patient,
                                  struct findings *findings);

/* The same for some of those fields alone, of which none is required. */
MUST_CHECK bool normalise_fields(const struct rules *rules, const struct raw *members, size_t count,
                                 struct arena *arena, struct record *record,
                                 struct findings *findings);

/* The rest read what a query names, and fail with ST_BAD_REQUEST. `text` need not be UTF-8. */

/* One value of a field or a group's member, as a record would hold it, but of any size: a filter
 * may lie outside the field's range. A resident ID number comes back in its stored form. */
MUST_CHECK enum status normalise_value(const struct rules *rules, const struct field *field,
                                       struct bytes text, struct arena *arena, union value *value,
                                       struct error *err);

/* The first and last millisecond of a time, a date, a month (2024-03) or a year. */
MUST_CHECK enum status normalise_span(const struct rules *rules, struct bytes text,
                                      int64_t *first_ms, int64_t *last_ms, struct error *err);

/* Starts `record` with the id_type, id_number, sex and birth date of a resident ID number, which is
 * all that codec_encode_document needs. */
MUST_CHECK enum status normalise_resident_id(const struct rules *rules, struct bytes text,
                                             struct arena *arena, struct record *record,
                                             struct error *err);

/* Reads "dmy", "mdy" or "ymd". */
MUST_CHECK enum status normalise_date_order(struct bytes text, enum date_order *order,
                                            struct error *err);
#endif
