#include "base/json_text.h"

#include <assert.h>

void json_text_string(struct buffer *out, struct bytes text)
{
    uint8_t *start = buffer_reserve(out, 6 * text.len + 2);
    uint8_t *at = start;
    *at++ = '"';
    for (size_t i = 0; i < text.len; i++) {
        uint8_t byte = text.data[i];
        if (byte < 0x20) {
            at = bytes_put(at, bytes_of("\\u00"));
            hex_encode((char *)at, bytes_at(&byte, 1));
            at += 2;
            continue;
        }
        if (byte == '"' || byte == '\\')
            *at++ = '\\';
        *at++ = byte;
    }
    *at++ = '"';
    out->len += (size_t)(at - start);
}

void json_text_decimal(struct buffer *out, int64_t scaled, unsigned decimals)
{
    assert(decimals < 19);
    uint64_t rest = scaled < 0 ? -(uint64_t)scaled : (uint64_t)scaled;
    for (; decimals && rest % 10 == 0; decimals--)
        rest /= 10;

    uint8_t digits[24];
    uint8_t *end = digits + sizeof digits;
    uint8_t *at = end;
    for (unsigned place = 0; rest || place <= decimals; place++, rest /= 10) {
        if (place && place == decimals)
            *--at = '.';
        *--at = (uint8_t)('0' + rest % 10);
    }
    if (scaled < 0)
        *--at = '-';
    buffer_add(out, bytes_at(at, (size_t)(end - at)));
}
