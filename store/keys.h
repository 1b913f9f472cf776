/* keys.h: the rowkey, the tables, and which shard a key belongs to.
 *
 *     patient 16 | hospital 6 | item 2 | time 6, inverted | ordinal 1
 *
 * Patient and hospital are keyed hashes. Inverting the time puts the newest record first.
 */
#ifndef STORE_KEYS_H
#define STORE_KEYS_H
#include "base/bytes.h"

enum {
    PATIENT_BYTES = 16,
    HOSPITAL_BYTES = 6,
    ITEM_BYTES = 2,
    TIME_BYTES = 6,
    SLOT_BYTES = 30, /* a rowkey less its ordinal */
    ROWKEY_BYTES = 31,
    SPELLING_BYTES = 2,
    VERSION_BYTES = 4,
    TERM_BYTES = 5, /* index/search_terms.h */
    KEY_MAX_BYTES = 255,
};

/* In hexadecimal, this is the `patient` that users see. */
struct patient_key {
    uint8_t bytes[PATIENT_BYTES];
};

static inline bool patient_key_equal(const struct patient_key *a, const struct patient_key *b)
{
    return !memcmp(a, b, sizeof *a);
}

/* Never all zeros. */
struct hospital_key {
    uint8_t bytes[HOSPITAL_BYTES];
};

static inline bool hospital_key_equal(const struct hospital_key *a, const struct hospital_key *b)
{
    return !memcmp(a, b, sizeof *a);
}

/* How many of `count` items, which start with a hospital's key and are in its order, are before it.
 */
size_t hospitals_before(const void *items, size_t count, size_t size,
                        const struct hospital_key *hospital);

/* Puts them in order and drops repeats. Returns how many are left. */
size_t hospital_keys_sort(struct hospital_key *keys, size_t count);

static inline bool hospital_keys_include(const struct hospital_key *sorted, size_t count,
                                         const struct hospital_key *hospital)
{
    size_t at = count > 1 ? hospitals_before(sorted, count, sizeof *hospital, hospital) : 0;
    return at < count && hospital_key_equal(&sorted[at], hospital);
}

/* Its bytes are the stored key; in hexadecimal, they are the `id` that users see. */
struct rowkey {
    struct patient_key patient;
    struct hospital_key hospital;
    uint8_t item[ITEM_BYTES];
    uint8_t time[TIME_BYTES];
    uint8_t ordinal;
};
_Static_assert(sizeof(struct rowkey) == ROWKEY_BYTES, "a rowkey has no padding");

/* The bytes of any of the three keys above. */
#define KEY_BYTES(key) bytes_at(key, sizeof *(key))

/* Every key starts with its table. */
enum key_table {
    /* In the patient's shard. */
    TABLE_RECORDS = 0x10, /* patient: its state; patient, six zeros, spelling; rowkey: a row */
    TABLE_VERSIONS,       /* rowkey, version: a row that a later one has replaced */
    TABLE_INDEX,          /* anything, then patient, hospital, ordinal */
    TABLE_HOSPITAL_INDEX, /* anything that holds the hospital, then patient, ordinal */
    TABLE_TERMS,          /* anything, then patient, spelling */
    /* A cluster's attachments (shard_files.h). */
    TABLE_PENDING_FILES, /* patient, file's name */
    TABLE_FILES,         /* home 2, file's name, piece */
    /* In any shard of a cluster: its first home, 4, then anything. No part of the data. */
    TABLE_REPLICA = 0x18,
    /* Each in a shard of its own. A cluster does not copy the global one between nodes. */
    TABLE_CATALOGUE = 0x20,
    TABLE_GLOBAL_INDEX = 0x30,
    TABLE_SPOOL, /* beside it: a node's notes, on their way to the owner of TABLE_AUDIT */
    TABLE_AUDIT = 0x40,
};

/* One of enum key_table, in a sound key. */
static inline uint8_t key_table_of(struct bytes key)
{
    return key.len ? key.data[0] : 0;
}

/* A key's home names its shard without depending on the shard map. A patient's is the first two
 * bytes of its key, and a shard owns a range of those. */
enum { PATIENT_HOMES = 1 << 16, HOME_CATALOGUE = PATIENT_HOMES, HOME_GLOBAL, HOME_AUDIT, HOME_END };

static inline uint32_t patient_home(const struct patient_key *patient)
{
    return (uint32_t)be_get(patient->bytes, 2);
}

/* HOME_END if `key` fits no table. */
uint32_t key_home(struct bytes key);

/* The last millisecond that a key can hold, in the year 8919; the first is in the year 0. */
#define KEY_TIME_MAX_MS (((int64_t)1 << 48) - 1 - 62167219200000)

static inline void key_put_time(uint8_t *out, int64_t time_ms)
{
    be_put(out, (uint64_t)(KEY_TIME_MAX_MS - time_ms), TIME_BYTES);
}

static inline int64_t key_get_time(const uint8_t *in)
{
    return KEY_TIME_MAX_MS - (int64_t)be_get(in, TIME_BYTES);
}

static inline unsigned rowkey_item(const struct rowkey *key)
{
    return (unsigned)be_get(key->item, ITEM_BYTES);
}

/* A key under construction. Going past KEY_MAX_BYTES is a bug, and asserts. */
struct key {
    size_t len;
    uint8_t data[KEY_MAX_BYTES];
};

void key_start(struct key *key, enum key_table table);
void key_add(struct key *key, struct bytes part);
void key_add_be(struct key *key, uint64_t number, size_t width);

static inline struct bytes key_bytes(const struct key *key)
{
    return bytes_at(key->data, key->len);
}

/* These fill `key` and return its bytes. The patient's key is a prefix of all that follow it. */
struct bytes key_of_patient(struct key *key, const struct patient_key *patient);
struct bytes key_of_spelling(struct key *key, const struct patient_key *patient, size_t spelling);
struct bytes key_of_row(struct key *key, const struct rowkey *rowkey);
struct bytes key_of_version(struct key *key, const struct rowkey *rowkey, uint32_t version);

/* The rowkey within a key of TABLE_RECORDS, borrowed; NULL unless that is a row's key. */
static inline const struct rowkey *key_as_rowkey(struct bytes key)
{
    bool is_row = key.len == 1 + ROWKEY_BYTES && key_table_of(key) == TABLE_RECORDS;
    return is_row ? (const struct rowkey *)(key.data + 1) : NULL;
}

/* A shard counts the values under rowkeys, but for those with this bit in their first byte. */
enum { VALUE_UNCOUNTED = 2 };

static inline bool entry_is_record(struct bytes key, struct bytes value)
{
    return key_as_rowkey(key) && value.len && !(value.data[0] & VALUE_UNCOUNTED);
}
#endif
