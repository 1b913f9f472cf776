/* A part is a bitmap of the fields present, then their values in order of number. The bitmap is a
 * varint of fields up to 63, shifted down to the part's first field, whose lowest bit says that a
 * second varint follows for the rest. A text is its length and bytes, a date is a zigzag varint,
 * and any other value is a varint. `extra` is stored as it is held. */
#include "schema/codec.h"

#include "base/decoder.h"
#include "schema/dataset.h"

#define IDENTITY_FIELDS (((uint64_t)1 << FIELD_EXTRA) - ((uint64_t)1 << FIELD_ID_TYPE))

struct layout {
    const struct field_set *fields, *texts, *dates;
    unsigned first;
};

static struct layout layout_of(const struct dataset *dataset, enum record_part part)
{
    static const struct field_set identity = {{IDENTITY_FIELDS}};
    static const struct field_set texts = {{IDENTITY_FIELDS & ~((uint64_t)1 << FIELD_ID_TYPE)}};
    static const struct field_set none = {{0}};
    if (part == PART_IDENTITY)
        return (struct layout){&identity, &texts, &none, FIELD_ID_TYPE};
    return (struct layout){&dataset->parts[part], &dataset->texts, &dataset->dates, FIELD_SEX};
}

void codec_encode(const struct record *record, enum record_part part, struct buffer *out)
{
    if (part == PART_EXTRA) {
        if (record_has(record, FIELD_EXTRA))
            buffer_add(out, record->values[FIELD_EXTRA].text);
        return;
    }
    struct layout layout = layout_of(record->dataset, part);
    struct field_set present = field_set_both(&record->present, layout.fields);
    if (field_set_is_empty(&present))
        return;

    size_t room = (size_t)(FIELD_LIMIT + 2) * VARINT_MAX_BYTES;
    struct field_set texts = field_set_both(&present, layout.texts);
    for (unsigned number; field_set_take(&texts, &number);)
        room += record->values[number].text.len;
    uint8_t *start = buffer_reserve(out, room);
    uint8_t *at = varint_put(start, present.words[0] >> layout.first << 1 | !!present.words[1]);
    if (present.words[1])
        at = varint_put(at, present.words[1]);
    for (unsigned word = 0; word < COUNT_OF(present.words); word++) {
        uint64_t is_text = layout.texts->words[word], is_date = layout.dates->words[word];
        for (uint64_t rest = present.words[word]; rest; rest &= rest - 1) {
            const union value *value = &record->values[64 * word + (unsigned)__builtin_ctzll(rest)];
            uint64_t bit = rest & -rest;
            if (is_text & bit)
                at = bytes_put(varint_put(at, value->text.len), value->text);
            else
                at =
                    varint_put(at, is_date & bit ? zigzag(value->number) : (uint64_t)value->number);
        }
    }
    out->len += (size_t)(at - start);
}

/* Every field up to the last one that is both present and wanted. */
static struct field_set needed(struct field_set present, const struct field_set *wanted)
{
    struct field_set both = field_set_both(&present, wanted);
    unsigned last = both.words[1] ? 1 : 0;
    if (!last)
        present.words[1] = 0;
    present.words[last] &= both.words[last] ? UINT64_MAX >> __builtin_clzll(both.words[last]) : 0;
    return present;
}

bool codec_decode(struct bytes encoded, enum record_part part, const struct field_set *wanted,
                  struct record *record)
{
    if (!encoded.len)
        return true;
    if (part == PART_EXTRA) {
        record_set_text(record, FIELD_EXTRA, encoded);
        return true;
    }
    struct layout layout = layout_of(record->dataset, part);
    struct decoder in = decoder_of(encoded);
    uint64_t low = decode_varint(&in);
    struct field_set present = {{low >> 1 << layout.first, low & 1 ? decode_varint(&in) : 0}};
    if (present.words[0] & ~layout.fields->words[0] || present.words[1] & ~layout.fields->words[1])
        return false;
    if (wanted)
        present = needed(present, wanted);

    bool in_range = true;
    for (unsigned word = 0; word < COUNT_OF(present.words); word++) {
        uint64_t is_text = layout.texts->words[word], is_date = layout.dates->words[word];
        for (uint64_t rest = present.words[word]; rest; rest &= rest - 1) {
            unsigned number = 64 * word + (unsigned)__builtin_ctzll(rest);
            uint64_t bit = rest & -rest;
            uint64_t first = decode_varint(&in);
            if (is_text & bit) {
                record->values[number].text = decode_bytes(&in, first);
                continue;
            }
            record->values[number].number = is_date & bit ? unzigzag(first) : (int64_t)first;
            in_range &= part == PART_IDENTITY ? first <= ID_LOCAL
                                              : first <= record->dataset->largest_stored[number];
        }
        record->present.words[word] |= present.words[word];
    }
    return !in.failed && in_range && (wanted || !in.left);
}

void codec_encode_document(const struct record *record, struct buffer *out)
{
    int64_t type = record->values[FIELD_ID_TYPE].number;
    buffer_add_byte(out, (uint8_t)(id_type_is_resident(type) ? ID_RESIDENT_CARD : type));
    if (type == ID_LOCAL)
        buffer_add_sized(out, record_text(record, FIELD_ID_ISSUER));
    buffer_add(out, record_text(record, FIELD_ID_NUMBER));
}
