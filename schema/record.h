/* record.h: a normalised record in memory: typed values, addressed by field number. */
#ifndef SCHEMA_RECORD_H
#define SCHEMA_RECORD_H
#include "base/bytes.h"

/* The fields that every item has. Numbers are stored, so none ever changes. */
enum {
    /* In the rowkey. */
    FIELD_ITEM,     /* number: the dataset's number */
    FIELD_HOSPITAL, /* text */
    FIELD_TIME,     /* number: milliseconds since 1970, UTC */
    /* The identity: sealed, and stored once for each spelling. */
    FIELD_ID_TYPE,
    FIELD_ID_ISSUER,
    FIELD_ID_NUMBER,
    FIELD_NAME,
    FIELD_PHONE,
    FIELD_ADDRESS,
    FIELD_RECORD_NUMBER,
    /* In the record. */
    FIELD_EXTRA,
    FIELD_SEX,
    FIELD_BIRTH_DATE,

    FIELD_FIRST_OWN = 16, /* an item's own fields start here */
    FIELD_LIMIT = 128,
};

struct field_set {
    uint64_t words[FIELD_LIMIT / 64];
};

/* The field's type says which member is used.
 *   number: a decimal scaled to an integer; a boolean; a date as days since 1970; a time; a code
 *           as its position in the code table; several codes as a bit for each position
 *   text:   UTF-8 text; a repeating group or `extra` in its encoded form. Borrowed. */
union value {
    int64_t number;
    struct bytes text;
};

struct record {
    const struct dataset *dataset;
    bool date_only; /* `time` was a bare date, and is held as that day's local midnight */
    struct field_set present;
    union value values[FIELD_LIMIT]; /* meaningful only where present */
};

static inline bool field_set_has(const struct field_set *set, unsigned field)
{
    return set->words[field / 64] >> (field % 64) & 1;
}

static inline void field_set_add(struct field_set *set, unsigned field)
{
    set->words[field / 64] |= (uint64_t)1 << (field % 64);
}

static inline void field_set_remove(struct field_set *set, unsigned field)
{
    set->words[field / 64] &= ~((uint64_t)1 << (field % 64));
}

static inline bool field_set_is_empty(const struct field_set *set)
{
    return !(set->words[0] | set->words[1]);
}

static inline struct field_set field_set_both(const struct field_set *a, const struct field_set *b)
{
    return (struct field_set){{a->words[0] & b->words[0], a->words[1] & b->words[1]}};
}

/* Removes the lowest field from the set and gives it. False if the set is empty. */
static inline bool field_set_take(struct field_set *set, unsigned *field)
{
    if (set->words[0]) {
        *field = (unsigned)__builtin_ctzll(set->words[0]);
        set->words[0] &= set->words[0] - 1;
    } else if (set->words[1]) {
        *field = 64 + (unsigned)__builtin_ctzll(set->words[1]);
        set->words[1] &= set->words[1] - 1;
    } else {
        return false;
    }
    return true;
}

/* Empties a record without touching its values, which is what makes it cheap. */
static inline void record_start(struct record *record, const struct dataset *dataset)
{
    record->dataset = dataset;
    record->date_only = false;
    record->present = (struct field_set){0};
}

static inline bool record_has(const struct record *record, unsigned field)
{
    return field_set_has(&record->present, field);
}

/* Nothing if the field is absent. */
static inline struct bytes record_text(const struct record *record, unsigned field)
{
    return record_has(record, field) ? record->values[field].text : BYTES_NONE;
}

static inline void record_set_number(struct record *record, unsigned field, int64_t number)
{
    field_set_add(&record->present, field);
    record->values[field].number = number;
}

static inline void record_set_text(struct record *record, unsigned field, struct bytes text)
{
    field_set_add(&record->present, field);
    record->values[field].text = text;
}
#endif
