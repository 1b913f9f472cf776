#include "records/patient.h"

#include <assert.h>

#include "base/decoder.h"
#include "schema/codec.h"
#include "schema/json.h"

enum {
    STATE_KEY_BYTES = 1 + PATIENT_BYTES,
    SPELLING_KEY_BYTES = STATE_KEY_BYTES + HOSPITAL_BYTES + SPELLING_BYTES,
};

void patient_key_of(struct vault *vault, const struct record *record, struct patient_key *key)
{
    struct buffer document = {0};
    codec_encode_document(record, &document);
    vault_hash(vault, HASH_PATIENT, buffer_bytes(&document), key->bytes, PATIENT_BYTES);
    buffer_free(&document);
}

json_t *patient_handle(const struct patient_key *key)
{
    char handle[2 * PATIENT_BYTES];
    hex_encode(handle, KEY_BYTES(key));
    return json_stringn(handle, sizeof handle);
}

enum status patient_read_handle(const json_t *handle, struct patient_key *key, struct error *err)
{
    if (hex_decode(key->bytes, PATIENT_BYTES, json_bytes(handle)))
        return ST_OK;
    return error_set(err, ST_DAMAGED, "a patient's handle in the catalogue is malformed");
}

static struct spelling *next_spelling(struct patient *patient, struct arena *arena)
{
    patient->spellings = arena_grow(arena, patient->spellings, patient->spelling_count,
                                    &patient->spelling_capacity, sizeof *patient->spellings);
    return &patient->spellings[patient->spelling_count++];
}

static bool read_spelling(const struct iter *iter, struct arena *arena, struct patient *patient)
{
    size_t number = be_get(iter->key.data + iter->key.len - SPELLING_BYTES, SPELLING_BYTES);
    if (!arena)
        return number == patient->spelling_count++;
    struct decoder in = decoder_of(arena_copy(arena, iter->value));
    struct spelling spelling = {0};
    decode_into(&in, &spelling.hospital, sizeof spelling.hospital);
    spelling.sources = decode_sized(&in);
    spelling.sealed = decode_rest(&in);
    *next_spelling(patient, arena) = spelling;
    return !in.failed && number + 1 == patient->spelling_count;
}

/* Whether `iter` is at one of the patient's entries whose key is that long. */
static bool is_at(const struct iter *iter, const struct patient_key *patient, size_t key_bytes)
{
    return iter->valid && iter->key.len == key_bytes && key_table_of(iter->key) == TABLE_RECORDS &&
           !memcmp(iter->key.data + 1, patient, sizeof *patient);
}

void patient_read(struct iter *iter, const struct patient_key *key, struct arena *arena,
                  struct patient *patient)
{
    *patient = (struct patient){.key = *key};
    if (is_at(iter, &patient->key, STATE_KEY_BYTES)) {
        struct decoder in = decoder_of(iter->value);
        patient->state = (uint32_t)decode_varint(&in);
        iter_next(iter);
    }
    for (; is_at(iter, &patient->key, SPELLING_KEY_BYTES); iter_next(iter))
        if (!read_spelling(iter, arena, patient))
            view_damaged(iter->view, "a patient's identity");
}

void patient_find(struct iter *iter, const struct patient_key *key, struct arena *arena,
                  struct patient *patient)
{
    struct key stored;
    iter_seek(iter, key_of_patient(&stored, key));
    patient_read(iter, key, arena, patient);
}

enum status patient_identity(struct vault *vault, struct patient *patient, size_t spelling,
                             struct arena *arena, struct bytes *identity, struct error *err)
{
    if (spelling >= patient->spelling_count)
        return error_set(err, ST_DAMAGED, "a record's identity is missing");
    struct spelling *found = &patient->spellings[spelling];
    enum status st = ST_OK;
    if (!found->identity.len) {
        struct key stored;
        st = vault_unseal(vault, key_of_spelling(&stored, &patient->key, spelling), found->sealed,
                          arena_alloc(arena, found->sealed.len), &found->identity, err);
    }
    *identity = found->identity;
    return st;
}

enum status patient_decode_identity(struct vault *vault, struct patient *patient, size_t spelling,
                                    struct arena *arena, struct record *record, struct error *err)
{
    struct bytes identity = BYTES_NONE;
    enum status st = patient_identity(vault, patient, spelling, arena, &identity, err);
    if (st == ST_OK && !codec_decode(identity, PART_IDENTITY, NULL, record))
        return error_set(err, ST_DAMAGED, "a patient's identity is malformed");
    return st;
}

void patient_put_spelling(struct txn *txn, struct patient *patient, size_t spelling,
                          struct bytes identity)
{
    patient->spellings[spelling].identity = identity;
    struct key stored;
    struct bytes key = key_of_spelling(&stored, &patient->key, spelling);
    struct buffer value = {0};
    buffer_add(&value, KEY_BYTES(&patient->spellings[spelling].hospital));
    buffer_add_sized(&value, patient->spellings[spelling].sources);
    vault_seal(store_vault(txn_store(txn)), key, identity, &value);
    txn_put(txn, key, buffer_bytes(&value));
    buffer_free(&value);
}

uint32_t patient_add_spelling(struct txn *txn, struct patient *patient,
                              const struct hospital_key *hospital, struct bytes identity,
                              struct bytes sources, struct arena *arena)
{
    size_t number = patient->spelling_count;
    assert(number < PATIENT_MAX_SPELLINGS);
    *next_spelling(patient, arena) = (struct spelling){.hospital = *hospital, .sources = sources};
    patient_put_spelling(txn, patient, number, identity);
    return (uint32_t)number;
}

void patient_put_state(struct txn *txn, const struct patient_key *key, uint32_t state)
{
    struct key stored;
    uint8_t value[VARINT_MAX_BYTES];
    size_t len = (size_t)(varint_put(value, state) - value);
    if (state)
        txn_put(txn, key_of_patient(&stored, key), bytes_at(value, len));
    else
        txn_delete(txn, key_of_patient(&stored, key));
}
