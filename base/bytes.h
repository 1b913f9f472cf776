/* bytes.h: a borrowed run of bytes, and integers in their stored form. */
#ifndef BASE_BYTES_H
#define BASE_BYTES_H
#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/macros.h"

/* Not NUL-terminated. `data` may be NULL when `len` is 0. */
struct bytes {
    const uint8_t *data;
    size_t len;
};

#define BYTES_NONE ((struct bytes){NULL, 0})
/* The arguments for "%.*s". */
#define BYTES_ARGS(b) (int)(b).len, (b).len ? (const char *)(b).data : ""

enum { VARINT_MAX_BYTES = 10 };

static inline struct bytes bytes_at(const void *data, size_t len)
{
    return (struct bytes){data, len};
}

static inline struct bytes bytes_of(const char *text)
{
    return bytes_at(text, text ? strlen(text) : 0);
}

/* All but the first `count` bytes, which must exist. */
static inline struct bytes bytes_skip(struct bytes b, size_t count)
{
    return count ? bytes_at(b.data + count, b.len - count) : b;
}

static inline bool bytes_starts_with(struct bytes b, struct bytes prefix)
{
    return b.len >= prefix.len && (!prefix.len || !memcmp(b.data, prefix.data, prefix.len));
}

static inline bool bytes_equal(struct bytes a, struct bytes b)
{
    return a.len == b.len && bytes_starts_with(a, b);
}

static inline bool bytes_is(struct bytes b, const char *text)
{
    return bytes_equal(b, bytes_of(text));
}

/* Bytewise, a prefix first: the order of stored keys. */
static inline int bytes_compare(struct bytes a, struct bytes b)
{
    size_t shorter = MIN(a.len, b.len);
    int order = shorter ? memcmp(a.data, b.data, shorter) : 0;
    return order ? order : (a.len > b.len) - (a.len < b.len);
}

/* Copies `b` to `out`, and returns the byte after it. */
static inline uint8_t *bytes_put(uint8_t *out, struct bytes b)
{
    if (b.len)
        memcpy(out, b.data, b.len);
    return out + b.len;
}

/* Returns what precedes the first `separator`, and leaves in `rest` what follows it. */
struct bytes bytes_take_until(struct bytes *rest, char separator);

/* Big-endian integers of 1 to 8 bytes. */
static inline void be_put(uint8_t *out, uint64_t number, size_t width)
{
    uint64_t big = htobe64(number << (64 - 8 * width));
    memcpy(out, &big, width);
}

static inline uint64_t be_get(const uint8_t *in, size_t width)
{
    /* Times and hospitals. Copied as six bytes they would go through memory, which stalls a scan.
     */
    if (width == 6) {
        uint32_t high;
        uint16_t low;
        memcpy(&high, in, sizeof high);
        memcpy(&low, in + sizeof high, sizeof low);
        return (uint64_t)be32toh(high) << 16 | be16toh(low);
    }
    uint64_t big = 0;
    memcpy(&big, in, width);
    return be64toh(big) >> (64 - 8 * width);
}

/* Seven bits a byte, lowest first. Returns the byte after it. */
static inline uint8_t *varint_put(uint8_t *out, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *out++ = (uint8_t)(number | 0x80);
    *out++ = (uint8_t)number;
    return out;
}

/* Keeps small negative numbers short as varints. */
static inline uint64_t zigzag(int64_t number)
{
    return ((uint64_t)number << 1) ^ (number < 0 ? UINT64_MAX : 0);
}

static inline int64_t unzigzag(uint64_t number)
{
    return (int64_t)(number >> 1) ^ -(int64_t)(number & 1);
}

/* Writes 2 × `b.len` lower-case digits and no NUL. */
void hex_encode(char *out, struct bytes b);
/* False unless `text` is exactly 2 × `size` hexadecimal digits. */
MUST_CHECK bool hex_decode(uint8_t *out, size_t size, struct bytes text);

/* XXH3: for checksums and hash tables. It keeps no secret. */
uint64_t bytes_hash(struct bytes b, uint64_t seed);

#define GOLDEN_RATIO 0x9e3779b97f4a7c15U /* spreads numbers over a product's top bits */
#endif
