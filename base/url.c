#include "base/url.h"

#include <ctype.h>

#include "base/text.h"

enum status url_decode(struct bytes *text, uint8_t plus, struct arena *arena, struct error *err)
{
    uint8_t *decoded = arena_alloc(arena, text->len + 1);
    size_t len = 0;
    for (size_t i = 0; i < text->len; i++, len++) {
        decoded[len] = text->data[i] == '+' ? plus : text->data[i];
        if (text->data[i] != '%')
            continue;
        if (text->len - i < 3 || !hex_decode(&decoded[len], 1, bytes_at(text->data + i + 1, 2)) ||
            !decoded[len]) {
            error_set(err, ST_BAD_REQUEST, "the URL has a bad percent escape");
            return error_hint(err, "Write a percent sign as %%25.");
        }
        i += 2;
    }
    decoded[len] = '\0';
    *text = bytes_at(decoded, len);
    return text_is_utf8(*text) ? ST_OK : error_set(err, ST_BAD_REQUEST, "the URL is not UTF-8");
}

void url_encode(struct buffer *out, struct bytes text)
{
    for (size_t i = 0; i < text.len; i++) {
        uint8_t byte = text.data[i];
        if (byte && byte < 0x80 && (isalnum(byte) || strchr("-._~", byte)))
            buffer_add_byte(out, byte);
        else
            buffer_printf(out, "%%%02X", byte);
    }
}
