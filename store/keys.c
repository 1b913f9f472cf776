#include "store/keys.h"

#include <assert.h>
#include <stdlib.h>

static uint32_t home_at(struct bytes key, size_t from_end)
{
    if (from_end >= key.len || from_end < PATIENT_BYTES)
        return HOME_END;
    return patient_home((const struct patient_key *)(key.data + key.len - from_end));
}

uint32_t key_home(struct bytes key)
{
    switch (key_table_of(key)) {
    case TABLE_RECORDS:
    case TABLE_VERSIONS:
    case TABLE_PENDING_FILES:
    case TABLE_FILES:
        return home_at(key, key.len - 1);
    case TABLE_INDEX:
        return home_at(key, PATIENT_BYTES + HOSPITAL_BYTES + 1);
    case TABLE_HOSPITAL_INDEX:
        return home_at(key, PATIENT_BYTES + 1);
    case TABLE_TERMS:
        return home_at(key, PATIENT_BYTES + SPELLING_BYTES);
    case TABLE_REPLICA:
        return key.len > 4 ? (uint32_t)MIN(be_get(key.data + 1, 4), HOME_END) : HOME_END;
    case TABLE_CATALOGUE:
        return HOME_CATALOGUE;
    case TABLE_GLOBAL_INDEX:
    case TABLE_SPOOL:
        return HOME_GLOBAL;
    case TABLE_AUDIT:
        return HOME_AUDIT;
    default:
        return HOME_END;
    }
}

void key_start(struct key *key, enum key_table table)
{
    key->data[0] = (uint8_t)table;
    key->len = 1;
}

void key_add(struct key *key, struct bytes part)
{
    assert(part.len <= KEY_MAX_BYTES - key->len);
    bytes_put(key->data + key->len, part);
    key->len += part.len;
}

void key_add_be(struct key *key, uint64_t number, size_t width)
{
    assert(width <= KEY_MAX_BYTES - key->len);
    be_put(key->data + key->len, number, width);
    key->len += width;
}

struct bytes key_of_patient(struct key *key, const struct patient_key *patient)
{
    key_start(key, TABLE_RECORDS);
    key_add(key, KEY_BYTES(patient));
    return key_bytes(key);
}

struct bytes key_of_spelling(struct key *key, const struct patient_key *patient, size_t spelling)
{
    key_of_patient(key, patient);
    key_add_be(key, 0, HOSPITAL_BYTES);
    key_add_be(key, spelling, SPELLING_BYTES);
    return key_bytes(key);
}

struct bytes key_of_row(struct key *key, const struct rowkey *rowkey)
{
    key_start(key, TABLE_RECORDS);
    key_add(key, KEY_BYTES(rowkey));
    return key_bytes(key);
}

struct bytes key_of_version(struct key *key, const struct rowkey *rowkey, uint32_t version)
{
    key_start(key, TABLE_VERSIONS);
    key_add(key, KEY_BYTES(rowkey));
    key_add_be(key, version, VERSION_BYTES);
    return key_bytes(key);
}

static int compare_hospitals(const void *a, const void *b)
{
    uint64_t left = be_get(a, HOSPITAL_BYTES);
    uint64_t right = be_get(b, HOSPITAL_BYTES);
    return (left > right) - (left < right);
}

size_t hospitals_before(const void *items, size_t count, size_t size,
                        const struct hospital_key *hospital)
{
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (compare_hospitals((const uint8_t *)items + middle * size, hospital) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

size_t hospital_keys_sort(struct hospital_key *keys, size_t count)
{
    qsort(keys, count, sizeof *keys, compare_hospitals);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (!kept || !hospital_key_equal(&keys[kept - 1], &keys[i]))
            keys[kept++] = keys[i];
    return kept;
}
