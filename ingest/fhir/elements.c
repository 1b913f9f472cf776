#include "ingest/fhir/elements.h"

#include <assert.h>

#include "base/calendar.h"
#include "base/url.h"
#include "base/words.h"
#include "ingest/write/claims.h"
#include "schema/resident_id.h"
#include "schema/text_cursor.h"

/* Each list has LOINC's codes and then SNOMED CT's. Only the former have a hyphen. */
#define SYSTOLIC_CODES FHIR_SYSTOLIC " 271649006 72313002 407554009"
#define DIASTOLIC_CODES FHIR_DIASTOLIC " 271650006 1091811000000102 407555005"
#define HEART_RATE_CODES FHIR_HEART_RATE " 364075005 78564009"
#define PRESSURE_CODES SYSTOLIC_CODES " " DIASTOLIC_CODES
#define READING_CODES FHIR_PANELS " 75367002 163020007 " PRESSURE_CODES " " HEART_RATE_CODES
#define SNOMED "http://snomed.info/sct"
#define DATE_LENGTH (sizeof "2024-03-05" - 1)

/* A unit as the normaliser knows it, and the ways that senders write it. */
struct unit {
    const char *ours, *spellings;
};

static const struct unit pressure_units[] = {
    {"mmHg", "mm[Hg] mmHg mmhg MMHG MM[HG] 毫米汞柱"}, {"kPa", "kPa kpa KPA KPAL 千帕"}, {0}};
static const struct unit pulse_units[] = {
    {"/min", "/min 1/min {beats}/min {beat}/min {Beats}/min {H.B.}/min beats/min beats/minute bpm "
             "BPM 次/分 次/分钟 次/min"},
    {0}};

static const struct measure {
    const char *codes, *field;
    const struct unit *units;
} measures[] = {
    {SYSTOLIC_CODES, "systolic", pressure_units},
    {DIASTOLIC_CODES, "diastolic", pressure_units},
    {HEART_RATE_CODES, "heart_rate", pulse_units},
};

const struct raw *fhir_element(const struct raw *parent, const char *name)
{
    static const struct raw absent;
    struct bytes wanted = bytes_of(name);
    for (size_t i = 0; parent->kind == RAW_OBJECT && i < parent->item_count; i++)
        if (bytes_equal(parent->items[i].name, wanted))
            return &parent->items[i];
    return &absent;
}

struct bytes fhir_text(const struct raw *parent, const char *name)
{
    const struct raw *element = fhir_element(parent, name);
    return element->kind == RAW_TEXT ? element->text : BYTES_NONE;
}

void fhir_values_add(struct fhir_values *values, const char *field, struct bytes text)
{
    assert(values->count < COUNT_OF(values->members));
    if (text.len)
        values->members[values->count++] =
            (struct raw){.kind = RAW_TEXT, .name = bytes_of(field), .text = text};
}

struct bytes fhir_values_text(const struct fhir_values *values, const char *field)
{
    struct raw object = {.kind = RAW_OBJECT, .items = values->members, .item_count = values->count};
    return fhir_text(&object, field);
}

void fhir_values_refuse(struct fhir_values *values, const char *path, const char *message)
{
    if (!values->fault.code)
        values->fault = (struct finding){path, "invalid_element", message};
}

static void warn(struct fhir_values *values, const char *path, const char *message)
{
    if (!values->warning.code)
        values->warning = (struct finding){path, "not_kept", message};
}

const struct raw *fhir_resource(const struct raw *entry)
{
    return fhir_text(entry, "resourceType").len ? entry : fhir_element(entry, "resource");
}

bool fhir_is(const struct raw *resource, const char *type)
{
    return bytes_is(fhir_text(resource, "resourceType"), type);
}

static bool has_code(const struct raw *coded, const char *codes)
{
    FHIR_EACH (coding, fhir_element(coded, "code"), "coding") {
        struct bytes code = fhir_text(coding, "code");
        if (code.len && words_find(codes, code, NULL) &&
            bytes_is(fhir_text(coding, "system"),
                     memchr(code.data, '-', code.len) ? FHIR_LOINC : SNOMED))
            return true;
    }
    return false;
}

static bool is_reading(const struct raw *observation)
{
    if (has_code(observation, READING_CODES))
        return true;
    FHIR_EACH (component, observation, "component") {
        if (has_code(component, PRESSURE_CODES))
            return true;
    }
    return false;
}

/* The name of its value[x], or nothing. */
static struct bytes value_name(const struct raw *measured)
{
    for (size_t i = 0; measured->kind == RAW_OBJECT && i < measured->item_count; i++)
        if (bytes_starts_with(measured->items[i].name, bytes_of("value")))
            return measured->items[i].name;
    return BYTES_NONE;
}

static bool is_all_absent(const struct raw *observation)
{
    bool explained = fhir_element(observation, "dataAbsentReason")->kind != RAW_NULL;
    FHIR_EACH (component, observation, "component") {
        if (value_name(component).len)
            return false;
        explained |= fhir_element(component, "dataAbsentReason")->kind != RAW_NULL;
    }
    return explained && !value_name(observation).len;
}

const char *fhir_why_not_kept(const struct raw *resource)
{
    if (fhir_is(resource, "Patient"))
        return NULL;
    if (!fhir_is(resource, "Observation"))
        return "only Patient and Observation resources are kept";
    if (!is_reading(resource))
        return "only observations with a LOINC or SNOMED CT code for blood pressure or heart rate "
               "are kept";
    if (words_find("cancelled entered-in-error", fhir_text(resource, "status"), NULL))
        return "a cancelled or entered-in-error observation is no reading; one that was stored "
               "earlier stays until it is voided";
    return is_all_absent(resource) ? "every value of the observation is absent" : NULL;
}

struct bytes fhir_token(const struct raw *identifier, struct arena *arena)
{
    struct bytes system = fhir_text(identifier, "system");
    struct bytes value = fhir_text(identifier, "value");
    if (!value.len)
        return BYTES_NONE;
    uint8_t *token = arena_alloc(arena, system.len + 1 + value.len);
    bytes_put(bytes_put(bytes_put(token, system), bytes_of("|")), value);
    return bytes_at(token, system.len + 1 + value.len);
}

void fhir_read_identifier(struct fhir_values *values, struct bytes system, struct bytes value)
{
    struct error ignored;
    fhir_values_add(values, "id_number", value);
    if (bytes_is(system, FHIR_RESIDENT_ID)) {
        fhir_values_add(values, "id_type", bytes_of("01"));
    } else if (text_take_word(&system, FHIR_ID_TYPE_PREFIX)) {
        fhir_values_add(values, "id_type", system);
    } else if (text_take_word(&system, FHIR_ISSUER_PREFIX) &&
               url_decode(&system, '+', values->arena, &ignored) != ST_OK) {
        fhir_values_refuse(values, "identifier.system", "has a bad percent escape");
    } else {
        fhir_values_add(values, "id_type", bytes_of("99"));
        fhir_values_add(values, "id_issuer", system);
    }
}

/* Senders have many URIs for the resident ID, so a number that passes its checks is one too, unless
 * it is said to be something else. */
bool fhir_is_resident_id(const struct raw *identifier, struct arena *arena)
{
    struct bytes system = fhir_text(identifier, "system");
    struct bytes value = fhir_text(identifier, "value");
    if (bytes_is(system, FHIR_RESIDENT_ID))
        return value.len;
    const struct raw *codings = fhir_element(fhir_element(identifier, "type"), "coding");
    if (bytes_starts_with(system, bytes_of("urn:suifang:")) ||
        (codings->item_count &&
         !words_find("01 NI NNCHN CZ", fhir_text(codings->items, "code"), NULL)))
        return false;
    struct resident_id id;
    return value.len == RESIDENT_ID_LENGTH &&
           resident_id_read(value, arena, &id) == RESIDENT_ID_VALID;
}

static bool is_current(const struct raw *element)
{
    return !words_find("old maiden", fhir_text(element, "use"), NULL);
}

static void read_identifiers(struct fhir_values *values, const struct raw *patient)
{
    const struct raw *first = NULL, *resident = NULL;
    struct bytes record_number = BYTES_NONE;
    FHIR_EACH (identifier, patient, "identifier") {
        if (!fhir_text(identifier, "value").len || !is_current(identifier))
            continue;
        first = first ? first : identifier;
        if (!resident && fhir_is_resident_id(identifier, values->arena))
            resident = identifier;
        if (bytes_is(fhir_text(identifier, "system"), FHIR_RECORD_NUMBER))
            record_number = fhir_text(identifier, "value");
    }
    fhir_values_add(values, "record_number", record_number);
    if (resident)
        fhir_read_identifier(values, bytes_of(FHIR_RESIDENT_ID), fhir_text(resident, "value"));
    else if (first)
        fhir_read_identifier(values, fhir_text(first, "system"), fhir_text(first, "value"));
    else
        fhir_values_refuse(values, "identifier", "is required, since it says who the patient is");
}

/* Han characters, kana and hangul are written large to small, with no spaces. */
static bool is_east_asian(struct bytes text)
{
    return text.len && text.data[0] >= 0xe3;
}

static void add_word(struct buffer *out, struct bytes word)
{
    if (out->len && word.len && !is_east_asian(word))
        buffer_add_byte(out, ' ');
    buffer_add(out, word);
}

static void add_words(struct buffer *out, const struct raw *parent, const char *name)
{
    add_word(out, fhir_text(parent, name));
    FHIR_EACH (word, parent, name) {
        add_word(out, word->kind == RAW_TEXT ? word->text : BYTES_NONE);
    }
}

/* A name or an address: its text, or else its parts in that order. */
static void read_phrase(struct fhir_values *values, const char *field, const struct raw *element,
                        const char *parts)
{
    struct buffer text = {0};
    buffer_add(&text, fhir_text(element, "text"));
    bool has_text = text.len;
    for (struct bytes part; !has_text && words_next(&parts, &part);)
        add_words(&text, element, arena_text(values->arena, part));
    fhir_values_add(values, field, arena_copy(values->arena, buffer_bytes(&text)));
    buffer_free(&text);
}

static const struct raw *preferred(const struct raw *patient, const char *name, const char *use)
{
    const struct raw *chosen = NULL;
    FHIR_EACH (element, patient, name) {
        if (bytes_is(fhir_text(element, "use"), use))
            return element;
        chosen = !chosen && is_current(element) ? element : chosen;
    }
    return chosen;
}

static bool reaches_the_day(struct bytes time)
{
    return time.len >= DATE_LENGTH && time.data[4] == '-' && time.data[7] == '-';
}

static void refuse_modifiers(struct fhir_values *values, const struct raw *element)
{
    static const char fault[] = "changes the meaning in a way that is not understood";
    if (fhir_element(element, "modifierExtension")->item_count)
        fhir_values_refuse(values, "modifierExtension", fault);
    if (fhir_text(element, "implicitRules").len)
        fhir_values_refuse(values, "implicitRules", fault);
}

void fhir_read_patient(struct fhir_values *values, const struct raw *patient)
{
    static const char *const sex_codes[] = {"0", "1", "2", "9"};
    refuse_modifiers(values, patient);
    read_identifiers(values, patient);
    const struct raw *name = preferred(patient, "name", "official");
    if (name)
        read_phrase(values, "name", name,
                    is_east_asian(fhir_text(name, "family")) ? "family given" : "given family");
    const struct raw *address = preferred(patient, "address", "home");
    if (address)
        read_phrase(values, "address", address,
                    is_east_asian(fhir_text(address, "city")) ? "state city district line"
                                                              : "line district city state");
    FHIR_EACH (telecom, patient, "telecom") {
        if (bytes_is(fhir_text(telecom, "system"), "phone") && is_current(telecom)) {
            fhir_values_add(values, "phone", fhir_text(telecom, "value"));
            break;
        }
    }
    unsigned sex = 0;
    struct bytes gender = fhir_text(patient, "gender");
    if (words_find(FHIR_GENDERS, gender, &sex))
        fhir_values_add(values, "sex", bytes_of(sex_codes[sex]));
    else if (gender.len)
        fhir_values_refuse(values, "gender", "must be one of: " FHIR_GENDERS);

    struct bytes born = fhir_text(patient, "birthDate");
    if (reaches_the_day(born))
        fhir_values_add(values, "birth_date", born);
    else if (born.len)
        warn(values, "birthDate", "is not kept, since it gives no day");
    if (fhir_element(patient, "link")->item_count)
        warn(values, "link", "is not kept; an admin can merge two identities of one person");
}

/* The last day of its year or month or, with neither, the day when the resource was written. Today
 * stands in for a later day, or for none. */
static struct bytes latest_day_of_death(const struct rules *rules, const struct raw *patient,
                                        struct arena *arena)
{
    struct bytes stated = fhir_text(patient, "deceasedDateTime");
    struct bytes bound =
        stated.len ? stated : fhir_text(fhir_element(patient, "meta"), "lastUpdated");
    int64_t first_ms = 0, last_ms = rules->now_ms;
    struct error ignored;
    if (normalise_span(rules, bound, &first_ms, &last_ms, &ignored) != ST_OK && stated.len)
        return stated;
    last_ms = MIN(last_ms, stated.len ? MAX(first_ms, rules->now_ms) : rules->now_ms);
    struct date date = calendar_date(calendar_local_day(last_ms, rules->utc_offset_minutes));
    return bytes_of(arena_printf(arena, "%04d-%02d-%02d", date.year, date.month, date.day));
}

bool fhir_read_death(struct fhir_values *values, const struct rules *rules,
                     const struct raw *patient)
{
    struct bytes time = fhir_text(patient, "deceasedDateTime");
    if (!time.len && !bytes_is(fhir_element(patient, "deceasedBoolean")->text, "true"))
        return false;
    if (!reaches_the_day(time)) {
        const char *note = time.len ? "死亡日期不详 (day of death unknown)" : CLAIMS_UNDATED_DEATH;
        time = latest_day_of_death(rules, patient, values->arena);
        fhir_values_add(values, "note", bytes_of(note));
        values->warning = (struct finding){"deceased", "vague_date",
                                           "gives no day, so the latest possible one is stored"};
    }
    fhir_values_add(values, "item", bytes_of("care_event"));
    fhir_values_add(values, "event", bytes_of("died"));
    fhir_values_add(values, "time", time);
    return true;
}

static const char *find_unit(const struct unit *unit, struct bytes spelling)
{
    while (unit->ours && !words_find(unit->spellings, spelling, NULL))
        unit++;
    return unit->ours;
}

/* `code` is for programs and `unit` for people, who write it in many ways. So an unknown `unit`
 * is passed over beside a code, but never one that is known to be another. */
static const char *read_unit(const struct measure *measure, const struct raw *quantity)
{
    struct bytes code = fhir_text(quantity, "code");
    const char *shown = find_unit(measure->units, fhir_text(quantity, "unit"));
    const char *coded = code.len ? find_unit(measure->units, code) : shown;
    return shown && shown != coded ? NULL : coded;
}

static void read_quantity(struct fhir_values *values, const struct measure *measure,
                          const struct raw *measured)
{
    const struct raw *quantity = fhir_element(measured, "valueQuantity");
    const struct raw *number = fhir_element(quantity, "value");
    const char *unit = read_unit(measure, quantity);
    const char *fault = NULL;
    if (!value_name(measured).len)
        return;
    if (number->kind != RAW_NUMBER)
        fault = "must be a valueQuantity whose value is a number";
    else if (fhir_element(measured, "dataAbsentReason")->kind != RAW_NULL)
        fault = "has both a value and a dataAbsentReason";
    else if (fhir_element(quantity, "comparator")->kind != RAW_NULL)
        fault = "has a comparator, so it is a bound and no measurement";
    else if (!unit)
        fault = measure->units == pulse_units ? "must have one unit, /min"
                                              : "must have one unit, mm[Hg] or kPa";
    if (fault)
        fhir_values_refuse(values, measure->field, fault);
    else
        fhir_values_add(
            values, measure->field,
            bytes_of(arena_printf(values->arena, "%.*s %s", BYTES_ARGS(number->text), unit)));
}

static void read_measure(struct fhir_values *values, const struct measure *measure,
                         const struct raw *observation)
{
    bool is_whole = has_code(observation, measure->codes) && value_name(observation).len;
    const struct raw *found = is_whole ? observation : NULL;
    FHIR_EACH (component, observation, "component") {
        if (!has_code(component, measure->codes))
            continue;
        refuse_modifiers(values, component);
        if (found)
            fhir_values_refuse(values, measure->field, "is given more than once");
        found = component;
    }
    if (found)
        read_quantity(values, measure, found);
}

void fhir_read_observation(struct fhir_values *values, const struct raw *observation)
{
    refuse_modifiers(values, observation);
    if (fhir_element(observation, "focus")->item_count)
        fhir_values_refuse(values, "focus", "says that what was measured is not the patient");
    if (!words_find("final amended corrected preliminary registered unknown",
                    fhir_text(observation, "status"), NULL))
        fhir_values_refuse(values, "status", "must be an observation's status, such as final");
    struct bytes time = fhir_text(observation, "effectiveDateTime");
    time = time.len ? time : fhir_text(observation, "effectiveInstant");
    time = time.len ? time : fhir_text(fhir_element(observation, "effectivePeriod"), "start");
    if (!reaches_the_day(time))
        fhir_values_refuse(values, "effective", "must give at least the day, as 2024-03-05");
    fhir_values_add(values, "item", bytes_of("bp_reading"));
    fhir_values_add(values, "time", time);
    for (size_t i = 0; i < COUNT_OF(measures); i++)
        read_measure(values, &measures[i], observation);
    const struct raw *identifiers = fhir_element(observation, "identifier");
    if (identifiers->item_count)
        fhir_values_add(values, "identifier", fhir_token(identifiers->items, values->arena));
}

struct bytes fhir_performer(const struct raw *observation)
{
    FHIR_EACH (performer, observation, "performer") {
        struct bytes hospital = fhir_text(fhir_element(performer, "identifier"), "value");
        if (hospital.len &&
            (bytes_is(fhir_text(performer, "type"), "Organization") ||
             bytes_starts_with(fhir_text(performer, "reference"), bytes_of("Organization/"))))
            return hospital;
    }
    return BYTES_NONE;
}
