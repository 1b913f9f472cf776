#include "base/bytes.h"

#include <xxhash.h>
#ifdef __x86_64__
#include <xxh_x86dispatch.h> /* picks the widest vector unit at run time */
#endif

static const char hex_digits[] = "0123456789abcdef";

void hex_encode(char *out, struct bytes b)
{
    for (size_t i = 0; i < b.len; i++) {
        out[2 * i] = hex_digits[b.data[i] >> 4];
        out[2 * i + 1] = hex_digits[b.data[i] & 15];
    }
}

static int hex_value(uint8_t digit)
{
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    digit |= 0x20;
    return digit >= 'a' && digit <= 'f' ? digit - 'a' + 10 : -1;
}

bool hex_decode(uint8_t *out, size_t size, struct bytes text)
{
    if (text.len != 2 * size)
        return false;
    for (size_t i = 0; i < size; i++) {
        int high = hex_value(text.data[2 * i]);
        int low = hex_value(text.data[2 * i + 1]);
        if (high < 0 || low < 0)
            return false;
        out[i] = (uint8_t)(high << 4 | low);
    }
    return true;
}

uint64_t bytes_hash(struct bytes b, uint64_t seed)
{
    return XXH3_64bits_withSeed(b.data, b.len, seed);
}
