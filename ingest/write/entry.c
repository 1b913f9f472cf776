#include "ingest/write/entry.h"

#include "base/calendar.h"
#include "records/patient.h"
#include "records/survivors.h"
#include "schema/dataset.h"
#include "store/peers/peers.h"

enum { LENGTH_BYTES = 4, PLACE_BYTES = 8, ORDER_BYTES = SLOT_BYTES + PLACE_BYTES };
enum { ASSUMED_HOSPITAL, ASSUMED_MERGE };

void packer_free(struct packer *packer)
{
    map_free(&packer->hospitals);
    map_free(&packer->survivors);
    buffer_free(&packer->part);
}

static enum status permit(const struct scope *scope, const struct dataset *dataset,
                          const struct rowkey *key, struct error *err)
{
    if (scope_owns(scope, &key->hospital))
        return ST_OK;
    if (scope_can(scope, CAN_EDIT))
        return error_set(err, ST_FORBIDDEN, "a clinic may write only its own hospital's records");
    if (!scope_can(scope, CAN_SEND_READINGS))
        return error_set(err, ST_FORBIDDEN, "this token may not write records");
    if (strcmp(dataset->name, "bp_reading") != 0 ||
        !patient_key_equal(&scope->patient, &key->patient) || !scope_covers(scope, &key->hospital))
        return error_set(err, ST_FORBIDDEN,
                         "a device may write only bp_reading, for its own patient and hospital");
    return ST_OK;
}

/* Late visits, hand-overs and home readings are still taken once a hospital has closed. */
static enum status check_open(struct store *store, const struct hospital *hospital,
                              const struct record *record, struct error *err)
{
    if (hospital->last_open_day == HOSPITAL_NEVER_CLOSED || record->dataset->keeps_conflicts ||
        !record_has(record, FIELD_TIME) ||
        calendar_local_day(record->values[FIELD_TIME].number, store_utc_offset_minutes(store)) <=
            hospital->last_open_day)
        return ST_OK;
    error_set(err, ST_CONFLICT, "the hospital had closed by the date of this visit");
    return error_hint(err, "Send it as the hospital that made the visit.");
}

static void follow_merges(struct packer *packer, struct patient_key *patient)
{
    struct patient_key sent = *patient;
    if (!survivors_resolve(packer->db->survivors, patient))
        return;
    bool added = false;
    packer->survivors.value_size = sizeof *patient;
    struct patient_key *first = map_add(&packer->survivors, KEY_BYTES(&sent), &added);
    if (added)
        *first = *patient;
    *patient = *first;
}

/* A hospital is remembered only once a record is permitted, so no refused one is entered.
 * A local identifier issued under an alias is the hospital's own: `*given` then becomes `spare`. */
static enum status make_key(struct packer *packer, const struct record **given,
                            struct record *spare, struct rowkey *key, struct hospital_key *sent_as,
                            struct error *err)
{
    struct store *store = packer->db->store;
    const struct record *record = *given;
    struct bytes text = record_text(record, FIELD_HOSPITAL);
    struct hospital *known = map_find(&packer->hospitals, text);
    struct hospital resolved;
    enum status st = known ? ST_OK
                           : hospitals_find(packer->db->hierarchy, &packer->scope,
                                            HOSPITAL_TO_STORE, text, &resolved, err);
    if (st != ST_OK)
        return st;
    const struct hospital *hospital = known ? known : &resolved;
    if (hospital->issuer.len && bytes_equal(record_text(record, FIELD_ID_ISSUER), text)) {
        *spare = *record;
        record_set_text(spare, FIELD_ID_ISSUER, hospital->issuer);
        *given = record = spare;
    }
    key->hospital = hospital->key;
    *sent_as = hospital->sent_as;
    patient_key_of(store_vault(store), record, &key->patient);
    bool is_card = !record_has(record, FIELD_TIME);
    be_put(key->item, is_card ? ITEM_OF_CARD : record->dataset->number, ITEM_BYTES);
    key_put_time(key->time, is_card ? 0 : record->values[FIELD_TIME].number);

    st = permit(&packer->scope, record->dataset, key, err);
    if (st == ST_OK)
        st = check_open(store, hospital, record, err);
    if (st == ST_OK)
        follow_merges(packer, &key->patient);
    if (st == ST_OK && !known) {
        resolved.text = arena_copy(&packer->hospitals.arena, resolved.text);
        resolved.exact = arena_copy(&packer->hospitals.arena, resolved.exact);
        packer->hospitals.value_size = sizeof resolved;
        *(struct hospital *)map_add(&packer->hospitals, text, NULL) = resolved;
    }
    return st;
}

void entry_inspect(struct packer *packer, const struct record *record, struct entry *entry)
{
    static const uint8_t by_count[] = {WARNING_NO_PRESSURE, WARNING_HALF_PRESSURE, 0};
    if (packer->dataset != record->dataset) {
        packer->dataset = record->dataset;
        packer->systolic = dataset_field(record->dataset, bytes_of("systolic"));
        packer->diastolic = dataset_field(record->dataset, bytes_of("diastolic"));
    }
    entry->is_followup =
        !record->dataset->keeps_conflicts && rowkey_item(&entry->key) != ITEM_OF_CARD;
    if (entry->is_followup && packer->systolic && packer->diastolic)
        entry->warnings |= by_count[record_has(record, packer->systolic->number) +
                                    record_has(record, packer->diastolic->number)];
}

/* Leaves of a device's identity only what names its patient, so that it can neither change the
 * patient's details nor make one spelling after another. Gives the warning, if one is due. */
static uint8_t drop_details(struct record *record)
{
    uint8_t warning = 0;
    /* A resident's sex and birth date come from the number. */
    bool is_resident = id_type_is_resident(record->values[FIELD_ID_TYPE].number);
    for (unsigned field = FIELD_NAME; field <= FIELD_BIRTH_DATE; field++) {
        bool is_detail = field <= FIELD_RECORD_NUMBER ||
                         (!is_resident && (field == FIELD_SEX || field == FIELD_BIRTH_DATE));
        if (!is_detail)
            continue;
        warning |= record_has(record, field) ? WARNING_DETAILS_IGNORED : 0;
        field_set_remove(&record->present, field);
    }
    if (record->values[FIELD_ID_TYPE].number != ID_LOCAL)
        field_set_remove(&record->present, FIELD_ID_ISSUER);
    return warning;
}

enum status entry_pack(struct packer *packer, const struct record *record, uint64_t place,
                       struct buffer *out, struct error *err)
{
    struct entry entry = {.place = place};
    struct record spare;
    struct hospital_key sent_as;
    enum status st = make_key(packer, &record, &spare, &entry.key, &sent_as, err);
    if (st != ST_OK)
        return st;
    if (scope_can(&packer->scope, CAN_SEND_READINGS)) {
        spare = *record;
        entry.warnings = drop_details(&spare);
        record = &spare;
    }
    entry_inspect(packer, record, &entry);
    size_t start = out->len;
    buffer_extend(out, LENGTH_BYTES);
    buffer_add(out, bytes_at(&entry.key, SLOT_BYTES));
    buffer_add_be(out, place, PLACE_BYTES);
    buffer_add_byte(out, record->date_only);
    for (enum record_part part = 0; part < PART_COUNT; part++) {
        packer->part.len = 0;
        if (part == PART_IDENTITY && rowkey_item(&entry.key) == ITEM_OF_CARD)
            codec_encode_card(record, &packer->part);
        else
            codec_encode(record, part, &packer->part);
        buffer_add_sized(out, buffer_bytes(&packer->part));
    }
    buffer_add_byte(out, entry.is_followup);
    buffer_add_byte(out, entry.warnings);
    if (!hospital_key_equal(&sent_as, &entry.key.hospital))
        buffer_add(out, KEY_BYTES(&sent_as));
    be_put(out->data + start, out->len - start - LENGTH_BYTES, LENGTH_BYTES);
    return ST_OK;
}

static enum status refuse_stale_merge(struct error *err)
{
    return error_set(err, ST_BUSY,
                     "could not store the records: a patient's merge changed meanwhile");
}

static enum status refuse_stale_hospital(struct error *err)
{
    return error_set(err, ST_BUSY, "could not store the records: a hospital changed meanwhile");
}

static enum status confirm_merges(const struct packer *packer, struct txn *txn, struct error *err)
{
    for (size_t i = 0; i < packer->survivors.count; i++) {
        struct patient_key patient;
        bytes_put(patient.bytes, packer->survivors.entries[i].key);
        if (survivors_follow_in(txn, &patient, NULL, err) != ST_OK)
            return err->status;
        if (!patient_key_equal(&patient, packer->survivors.entries[i].value))
            return refuse_stale_merge(err);
    }
    return ST_OK;
}

enum status packer_confirm(const struct packer *packer, struct txn *txn, struct error *err)
{
    enum status st = confirm_merges(packer, txn, err);
    for (size_t i = 0; i < packer->hospitals.count && st == ST_OK; i++)
        st = hospitals_enter(packer->db->hierarchy, txn, packer->hospitals.entries[i].value, err);
    return st;
}

bool packer_has_new_hospital(const struct packer *packer)
{
    for (size_t i = 0; i < packer->hospitals.count; i++)
        if (((const struct hospital *)packer->hospitals.entries[i].value)->is_new)
            return true;
    return false;
}

void packer_write_assumptions(const struct packer *packer, struct buffer *out)
{
    for (size_t i = 0; i < packer->hospitals.count; i++) {
        const struct hospital *hospital = packer->hospitals.entries[i].value;
        buffer_add_byte(out, ASSUMED_HOSPITAL);
        buffer_add_sized(out, hospital->exact);
        buffer_add(out, KEY_BYTES(&hospital->key));
        buffer_add(out, KEY_BYTES(&hospital->sent_as));
    }
    for (size_t i = 0; i < packer->survivors.count; i++) {
        buffer_add_byte(out, ASSUMED_MERGE);
        buffer_add(out, packer->survivors.entries[i].key);
        buffer_add(out, bytes_at(packer->survivors.entries[i].value, PATIENT_BYTES));
    }
}

static enum status read_hospital(struct packer *packer, struct decoder *in, struct error *err)
{
    struct bytes text = decode_sized(in);
    struct hospital_key root;
    struct hospital_key sent_as;
    decode_into(in, &root, sizeof root);
    decode_into(in, &sent_as, sizeof sent_as);
    bool added = false;
    packer->hospitals.value_size = sizeof(struct hospital);
    struct hospital *hospital = map_add(&packer->hospitals, text, &added);
    if (added && hospitals_resolve(packer->db->hierarchy, text, hospital, err) != ST_OK)
        return err->status;
    return hospital_key_equal(&hospital->key, &root) &&
                   hospital_key_equal(&hospital->sent_as, &sent_as)
               ? ST_OK
               : refuse_stale_hospital(err);
}

static enum status read_merge(struct packer *packer, struct decoder *in, struct error *err)
{
    struct patient_key sent;
    struct patient_key survivor;
    decode_into(in, &sent, sizeof sent);
    decode_into(in, &survivor, sizeof survivor);
    bool added = false;
    packer->survivors.value_size = sizeof survivor;
    struct patient_key *first = map_add(&packer->survivors, KEY_BYTES(&sent), &added);
    if (added)
        *first = survivor;
    return patient_key_equal(first, &survivor) ? ST_OK : refuse_stale_merge(err);
}

enum status packer_read_assumptions(struct packer *packer, struct bytes assumptions,
                                    struct error *err)
{
    struct decoder in = decoder_of(assumptions);
    enum status st = ST_OK;
    while (in.left && st == ST_OK)
        st = decode_be(&in, 1) == ASSUMED_MERGE ? read_merge(packer, &in, err)
                                                : read_hospital(packer, &in, err);
    return in.failed ? peers_malformed(err) : st;
}

bool entry_next(struct decoder *in, struct sort_item *item)
{
    *item = (struct sort_item){.key = decode_bytes(in, decode_be(in, LENGTH_BYTES)).data,
                               .len = ORDER_BYTES};
    return !in->failed;
}

uint64_t entry_place(const struct sort_item *item)
{
    return be_get(item->key + SLOT_BYTES, PLACE_BYTES);
}

struct bytes entry_bytes(const struct sort_item *item)
{
    const uint8_t *start = item->key - LENGTH_BYTES;
    return bytes_at(start, LENGTH_BYTES + be_get(start, LENGTH_BYTES));
}

void entry_unpack(const struct sort_item *item, struct entry *entry)
{
    struct decoder in =
        decoder_of(bytes_at(item->key, be_get(item->key - LENGTH_BYTES, LENGTH_BYTES)));
    decode_into(&in, &entry->key, SLOT_BYTES);
    entry->key.ordinal = 0;
    entry->place = decode_be(&in, PLACE_BYTES);
    entry->date_only = decode_be(&in, 1);
    for (enum record_part part = 0; part < PART_COUNT; part++)
        entry->parts[part] = decode_sized(&in);
    entry->is_followup = decode_be(&in, 1);
    entry->warnings = (uint8_t)decode_be(&in, 1);
    if (in.left)
        decode_into(&in, &entry->key.hospital, HOSPITAL_BYTES);
}

enum status entry_confirm_root(const struct sort_item *item, const struct entry *entry,
                               const struct hierarchy *hierarchy, struct error *err)
{
    const struct hospital_key *sorted_by = (const void *)(item->key + PATIENT_BYTES);
    return hospital_key_equal(hierarchy_join_root(hierarchy, &entry->key.hospital), sorted_by)
               ? ST_OK
               : refuse_stale_hospital(err);
}

const struct patient_key *entry_patient(struct bytes packed)
{
    return (const struct patient_key *)(packed.data + LENGTH_BYTES);
}
