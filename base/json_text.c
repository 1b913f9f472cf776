#include "base/json_text.h"

#include <assert.h>

#include "base/calendar.h"

#define EACH_BYTE(byte) (0x0101010101010101U * (byte))

/* Whether any of the eight bytes is a control character, a quote or a backslash. */
static inline bool word_needs_escapes(uint64_t word)
{
    uint64_t borrows = (word - EACH_BYTE(' ')) | ((word ^ EACH_BYTE('"')) - EACH_BYTE(1)) |
                       ((word ^ EACH_BYTE('\\')) - EACH_BYTE(1));
    return borrows & ~word & EACH_BYTE(0x80);
}

/* Copies `size` bytes, at most a word's, and returns them. */
static inline uint64_t copy_piece(uint8_t *out, const uint8_t *text, size_t size)
{
    uint64_t piece = 0;
    memcpy(&piece, text, size);
    memcpy(out, &piece, size);
    return piece;
}

/* Copies a text of half a word or more, in pieces that may overlap. False if it must be escaped
 * instead. */
static inline bool copy_plain(uint8_t *out, struct bytes text)
{
    enum { WORD = sizeof(uint64_t), HALF = WORD / 2 };
    if (text.len < HALF)
        return false;
    if (text.len < WORD) {
        uint64_t start = copy_piece(out, text.data, HALF);
        uint64_t end = copy_piece(out + text.len - HALF, text.data + text.len - HALF, HALF);
        return !word_needs_escapes(le64toh(start) | le64toh(end) << 8 * HALF);
    }
    size_t last = text.len - WORD;
    bool escapes = word_needs_escapes(copy_piece(out + last, text.data + last, WORD));
    for (size_t i = 0; i < last; i += WORD)
        escapes |= word_needs_escapes(copy_piece(out + i, text.data + i, WORD));
    return !escapes;
}

static inline uint8_t *put_escaped(uint8_t *at, struct bytes text)
{
    for (size_t i = 0; i < text.len; i++) {
        uint8_t byte = text.data[i];
        if (byte < ' ') {
            at = bytes_put(at, bytes_of("\\u00"));
            hex_encode((char *)at, bytes_at(&text.data[i], 1));
            at += 2;
            continue;
        }
        if (byte == '"' || byte == '\\')
            *at++ = '\\';
        *at++ = byte;
    }
    return at;
}

uint8_t *json_text_put_string(uint8_t *at, struct bytes text)
{
    *at++ = '"';
    at = copy_plain(at, text) ? at + text.len : put_escaped(at, text);
    *at++ = '"';
    return at;
}

void json_text_string(struct buffer *out, struct bytes text)
{
    uint8_t *start = buffer_reserve(out, 6 * text.len + 2);
    out->len += (size_t)(json_text_put_string(start, text) - start);
}

/* Dividing 128 bits is slow, and only a sum needs it. */
static unsigned take_last_digit(unsigned __int128 *number)
{
    unsigned __int128 tens = *number >> 64 ? *number / 10 : (uint64_t)*number / 10;
    unsigned digit = (unsigned)(*number - tens * 10);
    *number = tens;
    return digit;
}

void json_text_decimal(struct buffer *out, __int128 scaled, unsigned decimals)
{
    assert(decimals < 19);
    unsigned __int128 rest = scaled < 0 ? -(unsigned __int128)scaled : (unsigned __int128)scaled;
    uint8_t digits[48];
    uint8_t *end = digits + sizeof digits;
    uint8_t *at = end;
    for (unsigned place = 0; rest || place <= decimals; place++) {
        unsigned digit = take_last_digit(&rest);
        if (place == decimals && at < end)
            *--at = '.';
        if (digit || at < end || place >= decimals)
            *--at = (uint8_t)('0' + digit);
    }
    if (scaled < 0)
        *--at = '-';
    buffer_add(out, bytes_at(at, (size_t)(end - at)));
}

static void add_comma(struct buffer *out)
{
    uint8_t last = out->len ? out->data[out->len - 1] : '\n';
    if (last != '{' && last != '[' && last != ':' && last != ',' && last != '\n')
        buffer_add_byte(out, ',');
}

void json_put_key(struct buffer *out, struct bytes name)
{
    add_comma(out);
    json_text_string(out, name);
    buffer_add_byte(out, ':');
}

struct buffer *json_put_name(struct buffer *out, const char *name)
{
    if (name)
        json_put_key(out, bytes_of(name));
    else
        add_comma(out);
    return out;
}

void json_put_object(struct buffer *out, const char *name)
{
    buffer_add_byte(json_put_name(out, name), '{');
}

void json_end_object(struct buffer *out)
{
    buffer_add_byte(out, '}');
}

void json_put_array(struct buffer *out, const char *name)
{
    buffer_add_byte(json_put_name(out, name), '[');
}

void json_end_array(struct buffer *out)
{
    buffer_add_byte(out, ']');
}

void json_put_null(struct buffer *out, const char *name)
{
    buffer_add_text(json_put_name(out, name), "null");
}

void json_put_bool(struct buffer *out, const char *name, bool value)
{
    buffer_add_text(json_put_name(out, name), value ? "true" : "false");
}

void json_put_number(struct buffer *out, const char *name, __int128 number)
{
    json_text_decimal(json_put_name(out, name), number, 0);
}

void json_put_string(struct buffer *out, const char *name, struct bytes text)
{
    json_text_string(json_put_name(out, name), text);
}

void json_put_text(struct buffer *out, const char *name, const char *text)
{
    if (text)
        json_put_string(out, name, bytes_of(text));
    else
        json_put_null(out, name);
}

void json_put_hex(struct buffer *out, const char *name, struct bytes bytes)
{
    buffer_add_byte(json_put_name(out, name), '"');
    buffer_add_hex(out, bytes);
    buffer_add_byte(out, '"');
}

void json_put_time(struct buffer *out, const char *name, int64_t time_ms, int utc_offset_minutes)
{
    buffer_add_byte(json_put_name(out, name), '"');
    calendar_write_time(out, time_ms, utc_offset_minutes);
    buffer_add_byte(out, '"');
}
