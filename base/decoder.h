/* decoder.h: bounds-checked reading of stored bytes.
 *
 * Failure sticks: after a read past the end, `failed` is set and every read gives zero or nothing.
 * Read all the parts, then check once.
 */
#ifndef BASE_DECODER_H
#define BASE_DECODER_H
#include "base/bytes.h"

struct decoder {
    const uint8_t *at;
    size_t left;
    bool failed;
};

static inline struct decoder decoder_of(struct bytes b)
{
    return (struct decoder){b.data, b.len, false};
}

static inline struct bytes decode_bytes(struct decoder *in, size_t count)
{
    if (count > in->left) {
        in->failed = true;
        in->left = 0;
        return BYTES_NONE;
    }
    struct bytes b = {in->at, count};
    if (count) {
        in->at += count;
        in->left -= count;
    }
    return b;
}

static inline struct bytes decode_rest(struct decoder *in)
{
    return decode_bytes(in, in->left);
}

/* Copies `size` bytes to `out`, or zeroes it on failure. */
static inline void decode_into(struct decoder *in, void *out, size_t size)
{
    struct bytes b = decode_bytes(in, size);
    if (b.len)
        memcpy(out, b.data, size);
    else
        memset(out, 0, size);
}

static inline uint64_t decode_be(struct decoder *in, size_t width)
{
    struct bytes b = decode_bytes(in, width);
    return b.len ? be_get(b.data, width) : 0;
}

static inline uint64_t decode_varint(struct decoder *in)
{
    uint64_t number = 0;
    for (unsigned shift = 0; in->left && shift < 64; shift += 7) {
        uint8_t byte = *in->at++;
        in->left--;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
    }
    in->failed = true;
    in->left = 0;
    return 0;
}

/* A varint, which fails the decoder unless it is below `limit`. */
static inline uint64_t decode_below(struct decoder *in, uint64_t limit)
{
    uint64_t number = decode_varint(in);
    in->failed |= number >= limit;
    return in->failed ? 0 : number;
}

static inline struct bytes decode_sized(struct decoder *in)
{
    return decode_bytes(in, decode_varint(in));
}
#endif
