#include "index/search_terms.h"

#include "base/text.h"
#include "schema/dataset.h"

enum { CHARACTER_TERM_BYTES = 3, CHARACTER_HASH_BYTES = 16 };

#define LOOKALIKE_TERM bytes_at("\0\0\0\0\0", TERM_BYTES)

void search_hash(struct vault *vault, unsigned field, struct bytes value, struct arena *arena,
                 uint8_t *out, size_t size)
{
    uint8_t *text = arena_alloc(arena, 1 + value.len);
    text[0] = (uint8_t)field;
    bytes_put(text + 1, value);
    vault_hash(vault, HASH_INDEX_TERM, bytes_at(text, 1 + value.len), out, size);
}

static void add_term(struct search_terms *terms, struct bytes term)
{
    for (size_t i = 0; i < terms->count; i++)
        if (bytes_equal(terms->items[i], term))
            return;
    terms->items[terms->count++] = term;
}

typedef uint8_t character_hash[CHARACTER_HASH_BYTES];

/* A term from one character, and from the run of `count` that it is in. */
static void add_name_term(struct search_terms *terms, const uint8_t *character,
                          const uint8_t *first, size_t count, bool is_whole, struct arena *arena)
{
    uint8_t *term = arena_alloc(arena, TERM_BYTES);
    memcpy(term, character, CHARACTER_TERM_BYTES);
    be_put(term + CHARACTER_TERM_BYTES,
           bytes_hash(bytes_at(first, count * CHARACTER_HASH_BYTES), is_whole),
           TERM_BYTES - CHARACTER_TERM_BYTES);
    add_term(terms, bytes_at(term, TERM_BYTES));
}

enum { NAME_PARTS = 1, NAME_WHOLE = 2 };

static void add_name(struct vault *vault, struct bytes key, unsigned kinds, struct arena *arena,
                     struct search_terms *terms)
{
    size_t length = text_length(key);
    character_hash *hashes = arena_alloc(arena, length * sizeof *hashes);
    for (size_t i = 0; i < length; i++) {
        struct bytes before = key;
        text_next(&key);
        search_hash(vault, FIELD_NAME, bytes_at(before.data, before.len - key.len), arena,
                    hashes[i], sizeof *hashes);
    }
    if (length == 1 && kinds == NAME_PARTS)
        add_term(terms, bytes_at(hashes[0], CHARACTER_TERM_BYTES));
    for (size_t i = 0; kinds & NAME_PARTS && i + 1 < length; i++)
        add_name_term(terms, hashes[i], hashes[i], 2, false, arena);
    if (length && kinds & NAME_WHOLE)
        add_name_term(terms, hashes[length - 1], hashes[0], length, true, arena);
}

static void add_whole(struct vault *vault, unsigned field, struct bytes key, struct arena *arena,
                      struct search_terms *terms)
{
    uint8_t *term = arena_alloc(arena, TERM_BYTES);
    search_hash(vault, field, key, arena, term, TERM_BYTES);
    add_term(terms, bytes_at(term, TERM_BYTES));
}

struct search_terms search_terms_of(struct vault *vault, unsigned field, struct bytes key,
                                    bool whole, struct arena *arena)
{
    struct search_terms terms = {arena_zeroed(arena, key.len + 1, sizeof *terms.items), 0};
    if (field == FIELD_NAME)
        add_name(vault, key, whole ? NAME_WHOLE : NAME_PARTS, arena, &terms);
    else if (whole && key.len &&
             (field == FIELD_PHONE || field == FIELD_RECORD_NUMBER || field == FIELD_ID_NUMBER))
        add_whole(vault, field, key, arena, &terms);
    return terms;
}

enum status search_terms_of_identity(struct vault *vault, struct bytes identity,
                                     struct arena *arena, struct search_terms *terms,
                                     struct error *err)
{
    static const unsigned whole_fields[] = {FIELD_PHONE, FIELD_RECORD_NUMBER, FIELD_ID_NUMBER};
    struct record record;
    record_start(&record, NULL);
    if (!codec_decode(identity, PART_IDENTITY, NULL, &record))
        return error_set(err, ST_DAMAGED, "a patient's identity is malformed");
    if (record_has(&record, FIELD_ID_TYPE) &&
        id_type_is_resident(record.values[FIELD_ID_TYPE].number))
        field_set_remove(&record.present, FIELD_ID_NUMBER);

    struct bytes name = text_search_key(record_text(&record, FIELD_NAME), arena);
    *terms = (struct search_terms){
        arena_alloc(arena, (name.len + COUNT_OF(whole_fields) + 1) * sizeof *terms->items), 0};
    add_name(vault, name, NAME_PARTS | NAME_WHOLE, arena, terms);
    for (size_t i = 0; i < COUNT_OF(whole_fields); i++) {
        struct bytes key = text_search_key(record_text(&record, whole_fields[i]), arena);
        if (key.len)
            add_whole(vault, whole_fields[i], key, arena, terms);
        if (whole_fields[i] == FIELD_ID_NUMBER && key.len == LOOKALIKE_BYTES)
            add_term(terms, LOOKALIKE_TERM);
    }
    return ST_OK;
}

bool search_terms_have_lookalikes(struct view *view)
{
    struct key prefix;
    key_start(&prefix, TABLE_TERMS);
    key_add(&prefix, LOOKALIKE_TERM);
    struct iter *iter = iter_new(view);
    iter_seek(iter, key_bytes(&prefix));
    bool found = iter_within(iter, key_bytes(&prefix));
    iter_free(iter);
    return found;
}

struct bytes search_term_key(struct key *key, struct bytes term, const struct patient_key *patient,
                             size_t spelling)
{
    key_start(key, TABLE_TERMS);
    key_add(key, term);
    key_add(key, KEY_BYTES(patient));
    key_add_be(key, spelling, SPELLING_BYTES);
    return key_bytes(key);
}
