#include "ingest/fhir/sender.h"

#include <assert.h>

#include "base/url.h"
#include "records/details.h"
#include "records/hospitals.h"
#include "records/survivors.h"
#include "schema/json.h"
#include "schema/render.h"
#include "store/catalogue.h"

#define PATIENT_PREFIX "Patient/"
#define CONDITION_PREFIX "Patient?identifier="

struct meaning {
    struct bytes card, document;
    bool is_ambiguous;
};

static struct bytes default_hospital(const struct raw *defaults, size_t count)
{
    return fhir_text(&(struct raw){.kind = RAW_OBJECT, .items = defaults, .item_count = count},
                     "hospital");
}

void fhir_sender_open(struct fhir_sender *sender, struct database *db, const struct scope *scope,
                      const struct rules *rules)
{
    struct raw constants = mapping_constants(rules->mapping);
    struct bytes hospital = default_hospital(rules->defaults, rules->default_count);
    hospital = hospital.len ? hospital : default_hospital(constants.items, constants.item_count);
    *sender = (struct fhir_sender){
        .db = db,
        .scope = *scope,
        .rules = *rules,
        .hospital = hospital.len ? hospital : bytes_of(FHIR_UNSTATED_HOSPITAL),
        .states_hospital = hospital.len,
        .at_hand.value_size = sizeof(struct meaning),
    };
    /* One that cannot be read is left as it is, to be refused with each resource. */
    const struct dataset *common = schema_dataset(rules->schema, DATASET_DEFAULT);
    union value value;
    struct error ignored;
    if (normalise_value(rules, common->fields[FIELD_HOSPITAL], sender->hospital, &sender->arena,
                        &value, &ignored) == ST_OK)
        sender->hospital = value.text;
}

void fhir_sender_close(struct fhir_sender *sender)
{
    map_free(&sender->at_hand);
    map_free(&sender->pairs);
    arena_free(&sender->arena);
}

static struct bytes name_of_id(struct bytes id, struct arena *arena)
{
    return bytes_of(arena_printf(arena, PATIENT_PREFIX "%.*s", BYTES_ARGS(id)));
}

static void add_meaning(struct fhir_sender *sender, struct bytes name, struct meaning meaning)
{
    bool added = false;
    struct meaning *known = map_add(&sender->at_hand, name, &added);
    meaning.is_ambiguous =
        !added && (known->is_ambiguous || !bytes_equal(known->document, meaning.document));
    *known = meaning;
}

struct fhir_card fhir_sender_add(struct fhir_sender *sender, const struct raw *entry,
                                 const struct record *patient)
{
    struct arena *arena = &sender->arena;
    struct buffer encoded = {0};
    struct meaning meaning = {0};
    codec_encode_card(patient, &encoded);
    meaning.card = arena_copy(arena, buffer_bytes(&encoded));
    encoded.len = 0;
    codec_encode_document(patient, &encoded);
    meaning.document = arena_copy(arena, buffer_bytes(&encoded));
    buffer_free(&encoded);

    const struct raw *resource = fhir_resource(entry);
    struct fhir_card card = {meaning.card, arena_alloc(arena, FHIR_NAMES_MAX * sizeof *card.names),
                             0};
    if (fhir_text(resource, "id").len)
        card.names[card.name_count++] = name_of_id(fhir_text(resource, "id"), arena);
    FHIR_EACH (identifier, resource, "identifier") {
        if (card.name_count < FHIR_NAMES_MAX && fhir_text(identifier, "value").len &&
            !fhir_is_resident_id(identifier, arena))
            card.names[card.name_count++] = fhir_token(identifier, arena);
    }
    for (size_t i = 0; i < card.name_count; i++)
        add_meaning(sender, card.names[i], meaning);
    if (fhir_text(entry, "fullUrl").len)
        add_meaning(sender, fhir_text(entry, "fullUrl"), meaning);
    return card;
}

void fhir_card_open(const struct fhir_sender *sender, struct bytes encoded, struct record *patient)
{
    record_start(patient, schema_dataset(sender->rules.schema, DATASET_DEFAULT));
    record_set_text(patient, FIELD_HOSPITAL, sender->hospital);
    bool decoded = codec_decode(encoded, PART_IDENTITY, NULL, patient);
    assert(decoded);
    (void)decoded;
}

void fhir_name_key(const struct fhir_sender *sender, struct bytes name, struct arena *arena,
                   uint8_t key[FHIR_NAME_KEY_BYTES])
{
    struct hospital_key hospital;
    hospitals_key(sender->db->store, sender->hospital, &hospital);
    uint8_t *text = arena_alloc(arena, sizeof hospital + name.len);
    bytes_put(bytes_put(text, KEY_BYTES(&hospital)), name);
    vault_hash(store_vault(sender->db->store), HASH_FHIR_NAME,
               bytes_at(text, sizeof hospital + name.len), key, FHIR_NAME_KEY_BYTES);
}

static enum status unknown(struct error *err)
{
    return error_set(err, ST_NOT_FOUND,
                     "names no known patient; send the Patient first or with it, or give an "
                     "identifier");
}

static enum status ambiguous(struct error *err)
{
    return error_set(err, ST_CONFLICT,
                     "the sender has given that id or identifier to several patients; use the id "
                     "that this server gave");
}

/* `details` may be NULL. */
static enum status find_stored(const struct fhir_sender *sender, const struct patient_key *key,
                               struct arena *arena, struct patient *patient,
                               struct details *details, struct error *err)
{
    const struct database *db = sender->db;
    struct details_reader reader = {db->store, db->schema, hierarchy_now(db->hierarchy),
                                    &sender->scope};
    struct view *view = NULL;
    if (view_open(sender->db->store, patient_home(key), &view, err) != ST_OK)
        return err->status;
    struct iter *iter = iter_new(view);
    patient_find(iter, key, arena, patient);
    iter_free(iter);
    enum status st = details && patient->spelling_count > 1
                         ? details_read(&reader, view, patient, arena, details, err)
                         : view_status(view, err);
    view_close(view);
    return st;
}

static bool was_undone(const struct patient *patient)
{
    for (size_t i = 0; i < patient->spelling_count; i++)
        if (!spelling_is_withdrawn(&patient->spellings[i]))
            return false;
    return !patient->state;
}

/* Patients that only an undone import brought are no rivals for a name. */
static enum status choose_among(const struct fhir_sender *sender, const json_t *handles,
                                struct arena *arena, struct patient_key *key, struct error *err)
{
    size_t count = json_array_size(handles);
    bool found = false;
    for (size_t i = 0; i < count; i++) {
        struct patient_key named;
        struct patient patient = {0};
        if (!hex_decode(named.bytes, PATIENT_BYTES, json_bytes(json_array_get(handles, i))))
            return error_set(err, ST_DAMAGED, "a sender's name for a patient is malformed");
        survivors_resolve(sender->db->survivors, &named);
        if (count > 1 && find_stored(sender, &named, arena, &patient, NULL, err) != ST_OK)
            return err->status;
        if (count > 1 && was_undone(&patient))
            continue;
        if (found && !patient_key_equal(key, &named))
            return ambiguous(err);
        *key = named;
        found = true;
    }
    if (count == FHIR_NAMESAKES_MAX)
        return ambiguous(err);
    return found ? ST_OK : unknown(err);
}

static enum status key_of_name(const struct fhir_sender *sender, struct bytes name,
                               struct arena *arena, struct patient_key *key, struct error *err)
{
    uint8_t stored[FHIR_NAME_KEY_BYTES];
    json_t *document = NULL;
    fhir_name_key(sender, name, arena, stored);
    enum status st = catalogue_get(sender->db->store, FHIR_NAME_KIND,
                                   bytes_at(stored, sizeof stored), &document, err);
    if (st != ST_OK)
        return st == ST_NOT_FOUND ? unknown(err) : st;
    st = choose_among(sender, json_object_get(document, "patients"), arena, key, err);
    json_decref(document);
    return st;
}

static struct bytes without_version(struct bytes reference)
{
    const uint8_t *found =
        reference.len ? memmem(reference.data, reference.len, "/_history/", 10) : NULL;
    return found ? bytes_at(reference.data, (size_t)(found - reference.data)) : reference;
}

enum status fhir_key_of_reference(const struct fhir_sender *sender, struct bytes reference,
                                  struct arena *arena, struct patient_key *key, struct error *err)
{
    if (!sender->db || !reference.len)
        return unknown(err);
    reference = without_version(reference);
    if (!memchr(reference.data, '/', reference.len))
        reference = name_of_id(reference, arena);
    /* A sender's own id may look like a handle, so names come first. To an analyst they are as
     * identifying as any other number. */
    enum status st = scope_is_anonymous(&sender->scope)
                         ? ST_NOT_FOUND
                         : key_of_name(sender, reference, arena, key, err);
    if (st != ST_NOT_FOUND)
        return st;
    const uint8_t *found = reference.data ? memmem(reference.data, reference.len, PATIENT_PREFIX,
                                                   strlen(PATIENT_PREFIX))
                                          : NULL;
    if (!found || !hex_decode(key->bytes, PATIENT_BYTES,
                              bytes_skip(reference, (size_t)(found - reference.data) +
                                                        strlen(PATIENT_PREFIX))))
        return unknown(err);
    survivors_resolve(sender->db->survivors, key);
    return ST_OK;
}

static void read_token(const struct fhir_sender *sender, struct bytes token,
                       struct fhir_values *values)
{
    struct bytes system = bytes_take_until(&token, '|');
    const struct raw value = {.kind = RAW_TEXT, .name = bytes_of("value"), .text = token};
    const struct raw untyped = {.kind = RAW_OBJECT, .items = &value, .item_count = 1};
    if (!bytes_starts_with(system, bytes_of("urn:suifang:")) &&
        fhir_is_resident_id(&untyped, values->arena))
        system = bytes_of(FHIR_RESIDENT_ID);
    if (!system.len && !sender->states_hospital)
        fhir_values_refuse(values, "subject.identifier", FHIR_NO_SYSTEM);
    fhir_read_identifier(values, system, token);
}

enum status fhir_key_of_token(const struct fhir_sender *sender, struct bytes token,
                              struct arena *arena, struct patient_key *key, struct error *err)
{
    if (!sender->db)
        return unknown(err);
    enum status st = key_of_name(sender, token, arena, key, err);
    if (st != ST_NOT_FOUND)
        return st;
    struct fhir_values values = {.arena = arena};
    struct record patient;
    struct findings findings;
    read_token(sender, token, &values);
    fhir_values_add(&values, "hospital", sender->hospital);
    if (values.fault.code || !normalise_patient(&sender->rules, values.members, values.count, arena,
                                                &patient, &findings))
        return unknown(err);
    patient_key_of(store_vault(sender->db->store), &patient, key);
    survivors_resolve(sender->db->survivors, key);
    return ST_OK;
}

enum status fhir_stored_patient(const struct fhir_sender *sender, const struct patient_key *key,
                                struct arena *arena, struct record *patient, struct error *err)
{
    struct patient stored = {0};
    struct details details = {0};
    enum status st = find_stored(sender, key, arena, &stored, &details, err);
    fhir_card_open(sender, BYTES_NONE, patient);
    for (size_t i = 0; st == ST_OK && i < stored.spelling_count; i++) {
        if (spelling_is_withdrawn(&stored.spellings[i]) ||
            !spelling_is_visible(&stored.spellings[i], &sender->scope))
            continue;
        st = patient_decode_identity(store_vault(sender->db->store), &stored, i, arena, patient,
                                     err);
    }
    if (details.is_found)
        details_put(details.values, patient);
    return st == ST_OK && !record_has(patient, FIELD_ID_NUMBER) ? unknown(err) : st;
}

void fhir_values_add_patient(struct fhir_values *values, const struct record *patient)
{
    struct buffer text = {0};
    for (unsigned number = FIELD_ID_TYPE; number <= FIELD_BIRTH_DATE; number++) {
        const struct field *field = patient->dataset->fields[number];
        if (!record_has(patient, number) ||
            (number == FIELD_SEX && patient->values[number].number == SEX_UNKNOWN))
            continue;
        struct bytes value = patient->values[number].text;
        if (!field_holds_text(field)) {
            text.len = 0;
            render_field_text(&text, patient, number, &(struct render_options){0});
            value = arena_copy(values->arena, buffer_bytes(&text));
        }
        fhir_values_add(values, field->name, value);
    }
    buffer_free(&text);
}

static enum status add_at_hand(const struct fhir_sender *sender, struct bytes name,
                               struct fhir_values *values, struct error *err)
{
    const struct meaning *meaning = map_find(&sender->at_hand, name);
    if (!meaning || meaning->is_ambiguous)
        return meaning ? ambiguous(err) : ST_NOT_FOUND;
    struct record patient;
    fhir_card_open(sender, meaning->card, &patient);
    fhir_values_add_patient(values, &patient);
    return ST_OK;
}

static enum status add_stored(const struct fhir_sender *sender, const struct patient_key *key,
                              struct fhir_values *values, struct error *err)
{
    if (scope_can(&sender->scope, CAN_SEND_READINGS)) {
        struct patient_key bound = sender->scope.patient;
        survivors_resolve(sender->db->survivors, &bound);
        return patient_key_equal(key, &bound) ? ST_OK : unknown(err);
    }
    struct record patient;
    enum status st = fhir_stored_patient(sender, key, values->arena, &patient, err);
    if (st == ST_OK)
        fhir_values_add_patient(values, &patient);
    return st;
}

/* An identifier is enough by itself, but a known patient's also brings the sex and birth date, so
 * that a reading is the same record however it names its patient. A resident ID holds those. */
static enum status add_by_token(const struct fhir_sender *sender, struct bytes token,
                                struct fhir_values *values, struct error *err)
{
    struct patient_key key;
    enum status st = ST_NOT_FOUND;
    if (!bytes_starts_with(token, bytes_of(FHIR_RESIDENT_ID "|"))) {
        if ((st = add_at_hand(sender, token, values, err)) != ST_NOT_FOUND)
            return st;
        if ((st = fhir_key_of_token(sender, token, values->arena, &key, err)) == ST_OK)
            st = add_stored(sender, &key, values, err);
    }
    if (st != ST_NOT_FOUND)
        return st;
    read_token(sender, token, values);
    return ST_OK;
}

static enum status add_by_reference(const struct fhir_sender *sender, const struct raw *observation,
                                    struct bytes reference, struct fhir_values *values,
                                    struct error *err)
{
    FHIR_EACH (contained, observation, "contained") {
        if (reference.data[0] == '#' && fhir_is(contained, "Patient") &&
            bytes_equal(bytes_skip(reference, 1), fhir_text(contained, "id"))) {
            fhir_read_patient(values, contained);
            return ST_OK;
        }
    }
    if (bytes_starts_with(reference, bytes_of(CONDITION_PREFIX))) {
        struct bytes token = bytes_skip(reference, strlen(CONDITION_PREFIX));
        if (memchr(token.data, '&', token.len) ||
            url_decode(&token, '+', values->arena, err) != ST_OK ||
            !memchr(token.data, '|', token.len))
            return unknown(err);
        return add_by_token(sender, token, values, err);
    }
    struct patient_key key;
    enum status st = add_at_hand(sender, without_version(reference), values, err);
    if (st == ST_NOT_FOUND &&
        (st = fhir_key_of_reference(sender, reference, values->arena, &key, err)) == ST_OK)
        st = add_stored(sender, &key, values, err);
    return st;
}

enum status fhir_read_subject(const struct fhir_sender *sender, const struct raw *observation,
                              struct fhir_values *values, struct error *err)
{
    const struct raw *subject = fhir_element(observation, "subject");
    struct bytes reference = fhir_text(subject, "reference");
    struct bytes token = fhir_token(fhir_element(subject, "identifier"), values->arena);
    struct bytes type = fhir_text(subject, "type");
    if (subject->kind == RAW_NULL && scope_can(&sender->scope, CAN_SEND_READINGS))
        return ST_OK;
    if ((type.len && !bytes_is(type, "Patient")) || (!reference.len && !token.len))
        return error_set(err, ST_NOT_FOUND, "must name a Patient, by reference or identifier");
    enum status st = reference.len ? add_by_reference(sender, observation, reference, values, err)
                                   : ST_NOT_FOUND;
    return st == ST_NOT_FOUND && token.len ? add_by_token(sender, token, values, err) : st;
}
