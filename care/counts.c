#include "care/counts.h"

#include "base/decoder.h"

struct hospital_counts counts_of_width(size_t width)
{
    return (struct hospital_counts){.width = width, .rows.value_size = width * sizeof(uint64_t)};
}

void counts_free(struct hospital_counts *tally)
{
    map_free(&tally->rows);
}

uint64_t *counts_row(struct hospital_counts *tally, const struct hospital_key *hospital)
{
    uint64_t key = be_get(hospital->bytes, HOSPITAL_BYTES);
    struct recent_row *recent = &tally->recent[key % COUNT_OF(tally->recent)];
    if (!recent->counts || recent->key != key)
        *recent = (struct recent_row){key, map_add(&tally->rows, KEY_BYTES(hospital), NULL)};
    return recent->counts;
}

void counts_encode(const struct hospital_counts *tally, struct buffer *out)
{
    buffer_add_varint(out, tally->width);
    buffer_add_varint(out, tally->rows.count);
    for (size_t i = 0; i < tally->rows.count; i++) {
        const uint64_t *counts = tally->rows.entries[i].value;
        buffer_add(out, tally->rows.entries[i].key);
        for (size_t n = 0; n < tally->width; n++)
            buffer_add_varint(out, counts[n]);
    }
}

bool counts_merge(struct hospital_counts *tally, struct bytes encoded)
{
    struct decoder in = decoder_of(encoded);
    if (decode_varint(&in) != tally->width)
        return false;
    for (uint64_t rows = decode_varint(&in); rows && !in.failed; rows--) {
        struct hospital_key hospital;
        decode_into(&in, &hospital, sizeof hospital);
        uint64_t *counts = counts_row(tally, &hospital);
        for (size_t n = 0; n < tally->width; n++)
            counts[n] += decode_varint(&in);
    }
    return !in.failed && !in.left;
}
