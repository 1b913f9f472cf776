/* elements.h: the elements of FHIR R4 resources, as the raw values of our fields.
 * An element of the wrong JSON type reads as absent, unless that could change a reading. */
#ifndef INGEST_FHIR_ELEMENTS_H
#define INGEST_FHIR_ELEMENTS_H
#include "schema/normalise.h"

#define FHIR_LOINC "http://loinc.org"
#define FHIR_UCUM "http://unitsofmeasure.org"
#define FHIR_PANEL "85354-9"
#define FHIR_PANELS FHIR_PANEL " 55284-4 35094-2"
#define FHIR_SYSTOLIC "8480-6"
#define FHIR_DIASTOLIC "8462-4"
#define FHIR_HEART_RATE "8867-4"

/* Identifier systems: the national ones, then ours for a document or an issuer that has no URI. */
#define FHIR_RESIDENT_ID "urn:oid:2.16.156.10011.1.3"
#define FHIR_RECORD_NUMBER "urn:oid:2.16.156.10011.1.2"
#define FHIR_ID_TYPE_PREFIX "urn:suifang:id-type:"
#define FHIR_ISSUER_PREFIX "urn:suifang:issuer:"

#define FHIR_GENDERS "unknown male female other" /* in the order of enum sex */

/* Never NULL: what is absent is RAW_NULL. */
const struct raw *fhir_element(const struct raw *parent, const char *name);
struct bytes fhir_text(const struct raw *parent, const char *name);

/* Each value of a repeating element. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `item` is a name that it declares */
#define FHIR_EACH(item, parent, name)                                                            \
    for (const struct raw *item##_list = fhir_element(parent, name), *item = item##_list->items; \
         item##_list->kind == RAW_LIST && item != NULL &&                                        \
         item < item##_list->items + item##_list->item_count;                                    \
         item++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* What a resource comes to. Zero it and set `arena`. Texts are borrowed from the resource. */
struct fhir_values {
    struct arena *arena;
    struct raw members[20];
    size_t count;
    struct finding fault, warning; /* the first of each, whose field is an element's path */
};

void fhir_values_add(struct fhir_values *values, const char *field, struct bytes text);
struct bytes fhir_values_text(const struct fhir_values *values, const char *field);
void fhir_values_refuse(struct fhir_values *values, const char *path, const char *message);

/* The resource of a bundle's entry, or `entry` itself if that is a resource. */
const struct raw *fhir_resource(const struct raw *entry);
bool fhir_is(const struct raw *resource, const char *type);

/* NULL for a Patient and for an Observation that is a reading; otherwise why it is not kept. */
const char *fhir_why_not_kept(const struct raw *resource);

/* An Identifier as a search writes it: system|value. */
struct bytes fhir_token(const struct raw *identifier, struct arena *arena);

/* id_type, id_number and id_issuer. */
void fhir_read_identifier(struct fhir_values *values, struct bytes system, struct bytes value);
bool fhir_is_resident_id(const struct raw *identifier, struct arena *arena);

/* The identity, the sex and the birth date. */
void fhir_read_patient(struct fhir_values *values, const struct raw *patient);

/* The item, time and event of a Patient's death. False, adding nothing, if there is none. */
bool fhir_read_death(struct fhir_values *values, const struct rules *rules,
                     const struct raw *patient);

/* Everything but the patient and the hospital. */
void fhir_read_observation(struct fhir_values *values, const struct raw *observation);

/* The hospital that an Observation states, or nothing. */
struct bytes fhir_performer(const struct raw *observation);
#endif
