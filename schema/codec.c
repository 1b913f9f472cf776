/* A part is laid out so that a scan can read a few fields without going through the others:
 *
 *     widths 1 | bitmap of the fields present | a head for each | tails | texts, the first last
 *
 * The bitmap has two words, of the widths that the first byte's halves give, and the first word is
 * shifted down to the part's first field. Each field is a number: a text's is its length, and a
 * date's is zigzagged. A head is one byte. It is a small number itself, or the top of one whose
 * tail is a byte, or the width of a longer tail. `extra` is stored as it is held. */
#include "schema/codec.h"

#include <stdlib.h>

#include "base/memory.h"
#include "schema/dataset.h"

#define IDENTITY_FIELDS (((uint64_t)1 << FIELD_EXTRA) - ((uint64_t)1 << FIELD_ID_TYPE))
#define CARD_FIELDS ((uint64_t)1 << FIELD_SEX | (uint64_t)1 << FIELD_BIRTH_DATE)

enum { HEAD_OF_TWO = 200, HEAD_OF_WIDTH = 248, WORD_BYTES = 8 };

struct part_layout {
    const struct field_set *fields, *texts, *dates;
    const uint64_t *largest;
    unsigned first;
};

static inline struct part_layout layout_of(const struct dataset *dataset, enum record_part part)
{
    static const struct field_set identity = {{IDENTITY_FIELDS | CARD_FIELDS}};
    static const struct field_set texts = {{IDENTITY_FIELDS & ~((uint64_t)1 << FIELD_ID_TYPE)}};
    static const struct field_set dates = {{(uint64_t)1 << FIELD_BIRTH_DATE}};
    static const uint64_t largest[FIELD_FIRST_OWN] = {
        [FIELD_ID_TYPE] = ID_LOCAL, [FIELD_SEX] = SEX_NOT_STATED, [FIELD_BIRTH_DATE] = UINT32_MAX};
    if (part == PART_IDENTITY)
        return (struct part_layout){&identity, &texts, &dates, largest, FIELD_ID_TYPE};
    return (struct part_layout){&dataset->parts[part], &dataset->texts, &dataset->dates,
                                dataset->largest_stored, FIELD_SEX};
}

/* The compiler's own is a call, unless the build assumes an instruction that some hosts lack. */
static inline size_t count_bits(uint64_t bits)
{
    bits -= bits >> 1 & 0x5555555555555555;
    bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333);
    return ((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}

static inline size_t count_fields(const struct field_set *set)
{
    return count_bits(set->words[0]) + (set->words[1] ? count_bits(set->words[1]) : 0);
}

/* Writes as few bytes as hold `number`, and returns how many. It may spoil a word's worth. */
static inline size_t put_trimmed(uint8_t *out, uint64_t number)
{
    if (!number)
        return 0;
    size_t zeros = (size_t)__builtin_clzll(number) / 8;
    be_put(out, number << 8 * zeros, WORD_BYTES);
    return WORD_BYTES - zeros;
}

/* Returns the end of the tail. */
static inline uint8_t *put_number(uint8_t *head, uint8_t *tail, uint64_t number)
{
    if (number < HEAD_OF_TWO) {
        *head = (uint8_t)number;
        return tail;
    }
    if (number >> 8 < HEAD_OF_WIDTH - HEAD_OF_TWO) {
        *head = (uint8_t)(HEAD_OF_TWO + (number >> 8));
        *tail = (uint8_t)number;
        return tail + 1;
    }
    size_t width = put_trimmed(tail, number);
    *head = (uint8_t)(HEAD_OF_WIDTH - 1 + width);
    return tail + width;
}

static inline void encode_fields(const struct record *record, struct part_layout layout,
                                 struct field_set present, struct buffer *out)
{
    if (field_set_is_empty(&present))
        return;

    size_t count = count_fields(&present);
    uint8_t *start = buffer_reserve(out, (count + 3) * (1 + WORD_BYTES));
    size_t low_width = put_trimmed(start + 1, present.words[0] >> layout.first);
    size_t high_width = put_trimmed(start + 1 + low_width, present.words[1]);
    *start = (uint8_t)(high_width << 4 | low_width);
    uint8_t *head = start + 1 + low_width + high_width;
    uint8_t *tail = head + count;
    size_t text_bytes = 0;
    for (unsigned word = 0; word < COUNT_OF(present.words); word++) {
        uint64_t is_text = layout.texts->words[word], is_date = layout.dates->words[word];
        for (uint64_t rest = present.words[word]; rest; rest &= rest - 1) {
            const union value *value = &record->values[64 * word + (unsigned)__builtin_ctzll(rest)];
            uint64_t bit = rest & -rest;
            uint64_t number = is_date & bit ? zigzag(value->number) : (uint64_t)value->number;
            if (is_text & bit)
                text_bytes += number = value->text.len;
            tail = put_number(head++, tail, number);
        }
    }
    out->len += (size_t)(tail - start);

    uint8_t *end = buffer_extend(out, text_bytes) + text_bytes;
    struct field_set texts = field_set_both(&present, layout.texts);
    for (unsigned number; field_set_take(&texts, &number);) {
        end -= record->values[number].text.len;
        bytes_put(end, record->values[number].text);
    }
}

void codec_encode(const struct record *record, enum record_part part, struct buffer *out)
{
    if (part == PART_EXTRA) {
        if (record_has(record, FIELD_EXTRA))
            buffer_add(out, record->values[FIELD_EXTRA].text);
        return;
    }
    struct part_layout layout = layout_of(record->dataset, part);
    struct field_set present = field_set_both(&record->present, layout.fields);
    if (part == PART_IDENTITY)
        present.words[0] &= IDENTITY_FIELDS;
    encode_fields(record, layout, present, out);
}

void codec_encode_card(const struct record *patient, struct buffer *out)
{
    struct part_layout layout = layout_of(NULL, PART_IDENTITY);
    encode_fields(patient, layout, field_set_both(&patient->present, layout.fields), out);
}

/* A part being read, from both ends. `at` may pass `end`, which is how malformed bytes show. */
struct unpacker {
    const uint8_t *data;
    size_t at, end;
    const uint8_t *heads;
    size_t heads_passed; /* whose tails lie before `at` */
};

/* Reads 1 to 8 bytes. */
static inline uint64_t take_trimmed(struct unpacker *in, size_t width)
{
    size_t at = in->at;
    in->at += width;
    if (at + WORD_BYTES <= in->end)
        return be_get(in->data + at, WORD_BYTES) >> 8 * (WORD_BYTES - width);
    uint64_t number = 0;
    for (; at < MIN(in->at, in->end); at++)
        number = number << 8 | in->data[at];
    return number;
}

static inline size_t tail_width(unsigned head)
{
    return (size_t)(head >= HEAD_OF_TWO) + (head > HEAD_OF_WIDTH ? head - HEAD_OF_WIDTH : 0);
}

/* `skips` unless every earlier field has been taken. */
static inline uint64_t take_number(struct unpacker *in, size_t position, bool skips)
{
    unsigned head = in->heads[position];
    if (head < HEAD_OF_TWO)
        return head;
    while (skips && in->heads_passed < position)
        in->at += tail_width(in->heads[in->heads_passed++]);
    in->heads_passed = position + 1;
    uint64_t top = (head - HEAD_OF_TWO) << 8 & -(unsigned)(head < HEAD_OF_WIDTH);
    return top | take_trimmed(in, tail_width(head));
}

/* `taken` is some of `present`, and all of it unless it `skips`. */
__attribute__((always_inline)) static inline bool
take_fields(struct unpacker *in, const struct part_layout *layout, struct field_set present,
            struct field_set taken, bool skips, struct record *record)
{
    bool sound = true;
    size_t position = 0;
#pragma GCC unroll 2
    for (unsigned word = 0; word < COUNT_OF(taken.words); word++) {
        if (!taken.words[word])
            continue;
        uint64_t is_text = layout->texts->words[word], is_date = layout->dates->words[word];
        size_t before = word && skips ? count_bits(present.words[0]) : 0;
        for (uint64_t rest = taken.words[word]; rest; rest &= rest - 1, position++) {
            unsigned field = 64 * word + (unsigned)__builtin_ctzll(rest);
            uint64_t bit = rest & -rest;
            if (skips)
                position = before + count_bits(present.words[word] & (bit - 1));
            uint64_t number = take_number(in, position, skips);
            if (!(is_text & bit)) {
                record->values[field].number = is_date & bit ? unzigzag(number) : (int64_t)number;
                sound &= number <= layout->largest[field];
            } else if (number <= in->end) {
                in->end -= number;
                record->values[field].text = bytes_at(in->data + in->end, number);
            } else {
                return false;
            }
        }
        record->present.words[word] |= taken.words[word];
    }
    return sound && (skips ? in->at <= in->end : in->at == in->end);
}

/* Reads the bitmap, and goes on to the tails. */
static inline bool take_present(struct unpacker *in, const struct part_layout *layout,
                                struct field_set *present)
{
    size_t low_width = in->data[0] & 15, high_width = in->data[0] >> 4;
    if (low_width > WORD_BYTES || high_width > WORD_BYTES)
        return false;
    in->at = 1;
    present->words[0] = low_width ? take_trimmed(in, low_width) << layout->first : 0;
    present->words[1] = high_width ? take_trimmed(in, high_width) : 0;
    size_t count = count_fields(present);
    if (present->words[0] & ~layout->fields->words[0] ||
        present->words[1] & ~layout->fields->words[1] || in->at + count > in->end)
        return false;
    in->heads = in->data + in->at;
    in->at += count;
    return true;
}

OUT_OF_LINE bool codec_decode(struct bytes encoded, enum record_part part,
                              const struct field_set *wanted, struct record *record)
{
    if (!encoded.len)
        return true;
    if (part == PART_EXTRA) {
        record_set_text(record, FIELD_EXTRA, encoded);
        return true;
    }
    struct part_layout layout = layout_of(record->dataset, part);
    struct unpacker in = {.data = encoded.data, .end = encoded.len};
    struct field_set present;
    if (!take_present(&in, &layout, &present))
        return false;

    struct field_set taken = wanted ? field_set_both(&present, wanted) : present;
    if (taken.words[0] == present.words[0] && taken.words[1] == present.words[1])
        return take_fields(&in, &layout, present, present, false, record);
    /* A text is found by the lengths of those before it. */
    struct field_set texts = field_set_both(&taken, layout.texts);
    for (size_t i = 0; !field_set_is_empty(&texts) && i < COUNT_OF(taken.words); i++)
        taken.words[i] |= present.words[i] & layout.texts->words[i];
    return take_fields(&in, &layout, present, taken, true, record);
}

OUT_OF_LINE static void find_shape(struct body_shape *shape, uint64_t start, struct bytes encoded,
                                   const struct field_set *wanted, const struct dataset *dataset)
{
    *shape = (struct body_shape){.start = start, .wanted = wanted, .dataset = dataset};
    struct part_layout layout = layout_of(dataset, PART_BODY);
    struct unpacker in = {.data = encoded.data, .end = encoded.len};
    struct field_set present;
    if (!take_present(&in, &layout, &present))
        return;
    shape->taken = field_set_both(&present, wanted);
    struct field_set texts = field_set_both(&shape->taken, layout.texts);
    shape->is_quick = field_set_is_empty(&texts);
    shape->heads_at = (uint8_t)(in.heads - in.data);
    shape->tails_at = (uint8_t)in.at;
    for (unsigned field, at = shape->heads_at; field_set_take(&present, &field); at++)
        if (field_set_has(wanted, field))
            shape->fields[field] = (struct shape_field){
                (uint8_t)at, field_set_has(layout.dates, field)
                                 ? 0
                                 : (uint8_t)(MIN(layout.largest[field], HEAD_OF_TWO - 1) + 1)};
}

bool codec_open_body(struct codec_memo *memo, const struct dataset *dataset, struct bytes encoded,
                     const struct field_set *wanted, struct body *body)
{
    enum { WORTHWHILE_BODIES = 256, SHAPE_BITS = 8 };
    if (!memo->shapes) {
        if (++memo->bodies == WORTHWHILE_BODIES)
            memo->shapes = mem_zeroed(1 << SHAPE_BITS, sizeof *memo->shapes);
        return false;
    }
    if (encoded.len < WORD_BYTES)
        return false;
    size_t widths = (size_t)(encoded.data[0] & 15) + (encoded.data[0] >> 4);
    if (widths >= WORD_BYTES)
        return false;
    uint64_t start = be_get(encoded.data, WORD_BYTES) >> 8 * (WORD_BYTES - 1 - widths);
    struct body_shape *shape = &memo->shapes[start * GOLDEN_RATIO >> (64 - SHAPE_BITS)];
    if (shape->start != start || shape->wanted != wanted)
        find_shape(shape, start, encoded, wanted, dataset);
    *body = (struct body){encoded, shape, false};
    return shape->is_quick && shape->tails_at <= encoded.len;
}

struct read_number {
    int64_t number;
    bool is_sound;
};

/* Takes and gives values, so that a caller's body can stay in registers. */
OUT_OF_LINE static struct read_number
read_any_number(struct bytes encoded, const struct body_shape *shape, unsigned field)
{
    const struct dataset *dataset = shape->dataset;
    struct unpacker in = {encoded.data, shape->tails_at, encoded.len,
                          encoded.data + shape->heads_at, 0};
    uint64_t number = take_number(&in, shape->fields[field].at - shape->heads_at, true);
    return (struct read_number){field_set_has(&dataset->dates, field) ? unzigzag(number)
                                                                      : (int64_t)number,
                                in.at <= in.end && number <= dataset->largest_stored[field]};
}

int64_t codec_body_number(struct body *body, unsigned field, int64_t absent)
{
    const struct shape_field *place = &body->shape->fields[field];
    if (!place->at)
        return absent;
    unsigned head = body->encoded.data[place->at];
    if (head < place->plain_below)
        return head;
    struct read_number read = read_any_number(body->encoded, body->shape, field);
    body->is_malformed |= !read.is_sound;
    return read.number;
}

bool codec_decode_body(struct codec_memo *memo, struct bytes encoded,
                       const struct field_set *wanted, struct record *record)
{
    struct body body;
    if (!codec_open_body(memo, record->dataset, encoded, wanted, &body))
        return codec_decode(encoded, PART_BODY, wanted, record);
    struct field_set taken = body.shape->taken;
    record->present.words[0] |= taken.words[0];
    record->present.words[1] |= taken.words[1];
    for (unsigned field; field_set_take(&taken, &field);)
        record->values[field].number = codec_body_number(&body, field, 0);
    return !body.is_malformed;
}

void codec_memo_free(struct codec_memo *memo)
{
    free(memo->shapes);
}

void codec_encode_document(const struct record *record, struct buffer *out)
{
    int64_t type = record->values[FIELD_ID_TYPE].number;
    buffer_add_byte(out, (uint8_t)(id_type_is_resident(type) ? ID_RESIDENT_CARD : type));
    if (type == ID_LOCAL)
        buffer_add_sized(out, record_text(record, FIELD_ID_ISSUER));
    buffer_add(out, record_text(record, FIELD_ID_NUMBER));
}
