#include "base/bytes.h"

#include <xxhash.h>
#ifdef __x86_64__
#include <xxh_x86dispatch.h> /* picks the widest vector unit at run time */
#endif

#define HEX_PAIRS(high)                                                                            \
    high "0" high "1" high "2" high "3" high "4" high "5" high "6" high "7" high "8" high "9" high \
         "a" high "b" high "c" high "d" high "e" high "f"

struct bytes bytes_take_until(struct bytes *rest, char separator)
{
    const uint8_t *found = rest->len ? memchr(rest->data, separator, rest->len) : NULL;
    struct bytes taken = bytes_at(rest->data, found ? (size_t)(found - rest->data) : rest->len);
    *rest = bytes_skip(*rest, taken.len + (found != NULL));
    return taken;
}

void hex_encode(char *out, struct bytes b)
{
    /* clang-format off */
    static const char pairs[] =
        HEX_PAIRS("0") HEX_PAIRS("1") HEX_PAIRS("2") HEX_PAIRS("3") HEX_PAIRS("4") HEX_PAIRS("5")
        HEX_PAIRS("6") HEX_PAIRS("7") HEX_PAIRS("8") HEX_PAIRS("9") HEX_PAIRS("a") HEX_PAIRS("b")
        HEX_PAIRS("c") HEX_PAIRS("d") HEX_PAIRS("e") HEX_PAIRS("f");
    /* clang-format on */
#pragma GCC unroll 4
    for (size_t i = 0; i < b.len; i++)
        memcpy(out + 2 * i, pairs + 2 * (size_t)b.data[i], 2);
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
