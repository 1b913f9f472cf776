#include "api/fhir/renderer.h"

#include <ctype.h>

#include "base/json_text.h"
#include "base/url.h"
#include "base/words.h"
#include "ingest/fhir/elements.h"
#include "schema/render.h"

#define TERMINOLOGY "http://terminology.hl7.org/CodeSystem/"
#define CONCEPT(system, code) "{\"coding\":[{\"system\":\"" system "\",\"code\":\"" code "\"}]}"
#define LOINC_CODE(code, display)                                           \
    "\"code\":{\"coding\":[{\"system\":\"" FHIR_LOINC "\",\"code\":\"" code \
    "\",\"display\":\"" display "\"}]}"
#define UNIT(shown, code) \
    ",\"unit\":\"" shown "\",\"system\":\"" FHIR_UCUM "\",\"code\":\"" code "\"}"

const char *fhir_type_name(enum fhir_type type)
{
    return type == FHIR_PATIENT ? "Patient" : "Observation";
}

static const struct field *field_of(const struct dataset *dataset, const char *name,
                                    enum field_type type)
{
    const struct field *field = dataset_field(dataset, bytes_of(name));
    return field && field->type == type ? field : NULL;
}

static bool has(const struct record *record, const struct field *field)
{
    return field && record_has(record, field->number);
}

unsigned fhir_views_of(struct fhir_renderer *renderer, const struct record *record)
{
    const struct dataset *dataset = record->dataset;
    if (renderer->dataset != dataset) {
        renderer->dataset = dataset;
        renderer->systolic = field_of(dataset, "systolic", TYPE_NUMBER);
        renderer->diastolic = field_of(dataset, "diastolic", TYPE_NUMBER);
        renderer->heart_rate = field_of(dataset, "heart_rate", TYPE_NUMBER);
        renderer->identifier = field_of(dataset, "identifier", TYPE_TEXT);
    }
    bool has_pressure = has(record, renderer->systolic) || has(record, renderer->diastolic);
    return (has_pressure ? FHIR_VIEW_PRESSURE : 0U) |
           (has(record, renderer->heart_rate) ? FHIR_VIEW_HEART_RATE : 0U);
}

struct bytes fhir_identifier_of(const struct fhir_renderer *renderer, const struct record *record)
{
    return renderer->identifier ? record_text(record, renderer->identifier->number) : BYTES_NONE;
}

static void write_id(struct buffer *out, const struct rowkey *key, enum fhir_view view)
{
    buffer_add_hex(out, KEY_BYTES(key));
    if (view == FHIR_VIEW_HEART_RATE)
        buffer_add_text(out, FHIR_HEART_RATE_SUFFIX);
}

void fhir_write_path(struct buffer *out, enum fhir_type type, const struct rowkey *key,
                     enum fhir_view view)
{
    buffer_add_text(out, fhir_type_name(type));
    buffer_add_byte(out, '/');
    if (type == FHIR_PATIENT)
        buffer_add_hex(out, KEY_BYTES(&key->patient));
    else
        write_id(out, key, view);
}

static void write_text(struct buffer *out, const char *before, struct bytes text, const char *after)
{
    if (!text.len)
        return;
    buffer_add_text(out, before);
    json_text_string(out, text);
    buffer_add_text(out, after);
}

static void write_field(const struct fhir_renderer *renderer, const char *before,
                        const struct record *record, unsigned field, struct buffer *out)
{
    struct render_options options = {.utc_offset_minutes = renderer->utc_offset_minutes};
    buffer_add_text(out, before);
    render_field_json(out, record, field, &options);
}

static void write_quantity(const struct record *record, const struct field *field, const char *unit,
                           struct buffer *out)
{
    if (!has(record, field)) {
        buffer_add_text(
            out, ",\"dataAbsentReason\":" CONCEPT(TERMINOLOGY "data-absent-reason", "unknown"));
        return;
    }
    buffer_add_text(out, ",\"valueQuantity\":{\"value\":");
    json_text_decimal(out, record->values[field->number].number, field->decimals);
    buffer_add_text(out, unit);
}

static void write_pressure(struct fhir_renderer *renderer, const struct record *record,
                           struct buffer *out)
{
    buffer_add_text(out,
                    "," LOINC_CODE(FHIR_PANEL, "Blood pressure panel with all children optional"));
    if (critical_watch_sees(&renderer->watch, record))
        buffer_add_text(out, ",\"interpretation\":[" CONCEPT(
                                 TERMINOLOGY "v3-ObservationInterpretation", "AA") "]");
    buffer_add_text(out, ",\"component\":[{" LOINC_CODE(FHIR_SYSTOLIC, "Systolic blood pressure"));
    write_quantity(record, renderer->systolic, UNIT("mmHg", "mm[Hg]"), out);
    buffer_add_text(out, "},{" LOINC_CODE(FHIR_DIASTOLIC, "Diastolic blood pressure"));
    write_quantity(record, renderer->diastolic, UNIT("mmHg", "mm[Hg]"), out);
    buffer_add_text(out, "}]");
}

static void write_token(struct bytes token, struct buffer *out)
{
    struct bytes value = token;
    struct bytes system = bytes_take_until(&value, '|');
    if (!token.len)
        return;
    buffer_add_text(out, ",\"identifier\":[{");
    write_text(out, "\"system\":", value.len ? system : BYTES_NONE, ",");
    write_text(out, "\"value\":", value.len ? value : token, "}]");
}

void fhir_write_observation(struct fhir_renderer *renderer, const struct scan_row *row,
                            enum fhir_view view, struct buffer *out)
{
    const struct record *record = &row->record;
    buffer_add_text(out, "{\"resourceType\":\"Observation\",\"id\":\"");
    write_id(out, &row->key, view);
    buffer_add_text(out, "\",\"meta\":{\"versionId\":\"");
    json_text_decimal(out, row->version, 0);
    buffer_add_text(out, "\",\"tag\":[{\"system\":\"urn:suifang:item\",\"code\":\"");
    buffer_add_text(out, record->dataset->name);
    buffer_add_text(out, "\"}]}");
    if (view == FHIR_VIEW_PRESSURE || fhir_views_of(renderer, record) == view)
        write_token(fhir_identifier_of(renderer, record), out);
    buffer_add_text(out, row->version > 1 ? ",\"status\":\"corrected\"" : ",\"status\":\"final\"");
    buffer_add_text(
        out, ",\"category\":[" CONCEPT(TERMINOLOGY "observation-category", "vital-signs") "]");
    buffer_add_text(out, ",\"subject\":{\"reference\":\"Patient/");
    buffer_add_hex(out, KEY_BYTES(&row->key.patient));
    write_field(renderer, "\"},\"effectiveDateTime\":", record, FIELD_TIME, out);
    write_text(out, ",\"performer\":[{\"type\":\"Organization\",\"identifier\":{\"value\":",
               record_text(record, FIELD_HOSPITAL), "}}]");
    if (view == FHIR_VIEW_PRESSURE) {
        write_pressure(renderer, record, out);
    } else {
        buffer_add_text(out, "," LOINC_CODE(FHIR_HEART_RATE, "Heart rate"));
        write_quantity(record, renderer->heart_rate, UNIT("beats/minute", "/min"), out);
    }
    buffer_add_byte(out, '}');
}

static bool is_uri(struct bytes text)
{
    for (size_t i = 0; i < text.len; i++)
        if (text.data[i] <= ' ' || text.data[i] > '~' || text.data[i] == '|')
            return false;
    return text.len && isalpha(text.data[0]) && memchr(text.data, ':', text.len) &&
           !bytes_starts_with(text, bytes_of("urn:suifang:")) && !bytes_is(text, FHIR_RESIDENT_ID);
}

static void write_system(const struct record *patient, struct buffer *out)
{
    int64_t type = patient->values[FIELD_ID_TYPE].number;
    struct bytes issuer = record_text(patient, FIELD_ID_ISSUER);
    if (type == ID_LOCAL && is_uri(issuer)) {
        json_text_string(out, issuer);
        return;
    }
    buffer_add_byte(out, '"');
    if (id_type_is_resident(type)) {
        buffer_add_text(out, FHIR_RESIDENT_ID);
    } else if (type == ID_LOCAL) {
        buffer_add_text(out, FHIR_ISSUER_PREFIX);
        url_encode(out, issuer);
    } else {
        buffer_add_text(out, FHIR_ID_TYPE_PREFIX);
        render_field_text(out, patient, FIELD_ID_TYPE, &(struct render_options){0});
    }
    buffer_add_byte(out, '"');
}

void fhir_write_patient(const struct fhir_renderer *renderer, const struct scan_row *row,
                        const struct record *death, struct buffer *out)
{
    const struct record *patient = &row->record;
    buffer_add_text(out, "{\"resourceType\":\"Patient\",\"id\":\"");
    buffer_add_hex(out, KEY_BYTES(&row->key.patient));
    buffer_add_byte(out, '"');
    if (record_has(patient, FIELD_ID_NUMBER)) {
        buffer_add_text(out, ",\"identifier\":[{\"system\":");
        write_system(patient, out);
        write_text(out, ",\"value\":", record_text(patient, FIELD_ID_NUMBER), "}");
        write_text(out, ",{\"system\":\"" FHIR_RECORD_NUMBER "\",\"value\":",
                   record_text(patient, FIELD_RECORD_NUMBER), "}");
        buffer_add_byte(out, ']');
    }
    write_text(out, ",\"name\":[{\"text\":", record_text(patient, FIELD_NAME), "}]");
    write_text(out,
               ",\"telecom\":[{\"system\":\"phone\",\"value\":", record_text(patient, FIELD_PHONE),
               "}]");
    if (record_has(patient, FIELD_SEX)) {
        const char *genders = FHIR_GENDERS;
        struct bytes gender = BYTES_NONE;
        for (int64_t sex = 0; sex <= patient->values[FIELD_SEX].number; sex++)
            words_next(&genders, &gender);
        write_text(out, ",\"gender\":", gender, "");
    }
    if (record_has(patient, FIELD_BIRTH_DATE))
        write_field(renderer, ",\"birthDate\":", patient, FIELD_BIRTH_DATE, out);
    if (death)
        write_field(renderer, ",\"deceasedDateTime\":", death, FIELD_TIME, out);
    write_text(out, ",\"address\":[{\"text\":", record_text(patient, FIELD_ADDRESS), "}]");
    buffer_add_byte(out, '}');
}
