#include "base/text.h"

#include <assert.h>
#include <utf8proc.h>

enum { MIDDLE_DOT = 0xb7, DISTANCE_LIMIT_BYTES = 64 };

static bool is_continuation(uint8_t byte)
{
    return (byte & 0xc0) == 0x80;
}

/* Any two continuation bytes are valid after these leads, which cover the common Han characters. */
static bool starts_with_han(struct bytes text)
{
    return text.len >= 3 && text.data[0] >= 0xe4 && text.data[0] <= 0xe9 &&
           is_continuation(text.data[1]) && is_continuation(text.data[2]);
}

bool text_is_utf8(struct bytes text)
{
    for (size_t at = 0; at < text.len;) {
        utf8proc_int32_t code_point = 0;
        utf8proc_ssize_t size = 1;
        if (starts_with_han(bytes_skip(text, at))) {
            size = 3;
        } else if (text.data[at] >= 0x80) {
            size = utf8proc_iterate(text.data + at, (utf8proc_ssize_t)(text.len - at), &code_point);
        } else if (text.len - at >= 8) {
            uint64_t high_bits = be_get(text.data + at, 8) & 0x8080808080808080;
            size = high_bits ? __builtin_clzll(high_bits) / 8 : 8;
        }
        if (size < 0)
            return false;
        at += (size_t)size;
    }
    return true;
}

struct bytes text_valid_start(struct bytes text)
{
    while (!text_is_utf8(text))
        text.len--;
    return text;
}

bool text_is_ascii(struct bytes text)
{
    uint8_t all = 0;
    for (size_t i = 0; i < text.len; i++)
        all |= text.data[i];
    return all < 0x80;
}

size_t text_length(struct bytes text)
{
    size_t count = 0;
    for (size_t i = 0; i < text.len; i++)
        count += !is_continuation(text.data[i]);
    return count;
}

size_t text_width(struct bytes text)
{
    size_t columns = 0;
    while (text.len)
        columns += (size_t)utf8proc_charwidth((utf8proc_int32_t)text_next(&text));
    return columns;
}

uint32_t text_next(struct bytes *text)
{
    utf8proc_int32_t code_point = text->data[0];
    utf8proc_ssize_t size = 1;
    if (code_point >= 0x80)
        size = utf8proc_iterate(text->data, (utf8proc_ssize_t)text->len, &code_point);
    *text = bytes_skip(*text, size > 0 ? (size_t)size : 1);
    return size > 0 ? (uint32_t)code_point : 0xfffd;
}

uint8_t *text_put(uint8_t *out, uint32_t code_point)
{
    utf8proc_int32_t point = (utf8proc_int32_t)code_point;
    return utf8proc_codepoint_valid(point) ? out + utf8proc_encode_char(point, out) : out;
}

static bool is_blank(uint32_t code_point)
{
    if (code_point < 0x80)
        return code_point == ' ' || (code_point >= '\t' && code_point <= '\r');
    utf8proc_category_t category = utf8proc_category((utf8proc_int32_t)code_point);
    return category == UTF8PROC_CATEGORY_ZS || category == UTF8PROC_CATEGORY_ZL ||
           category == UTF8PROC_CATEGORY_ZP || category == UTF8PROC_CATEGORY_CF;
}

/* Whether `byte` starts one of U+5000 to U+9FFF, which most Han characters are among. */
static bool starts_han(uint8_t byte)
{
    return byte >= 0xe5 && byte <= 0xe9;
}

struct bytes text_trim(struct bytes text)
{
    for (struct bytes rest = text;
         rest.len && !starts_han(*rest.data) && is_blank(text_next(&rest));)
        text = rest;
    while (text.len) {
        size_t last = text.len - 1;
        while (last && is_continuation(text.data[last]))
            last--;
        struct bytes tail = bytes_skip(text, last);
        if (starts_han(*tail.data) || !is_blank(text_next(&tail)))
            break;
        text.len = last;
    }
    return text;
}

bool text_is_plain(struct bytes text)
{
    for (size_t at = 0; at < text.len;) {
        uint8_t byte = text.data[at];
        if (byte >= 0xe4 && byte <= 0xe9) /* U+4000 to U+9FFF */
            at += 3;
        else if (byte >= ' ' && byte < 0x7f)
            at++;
        else
            return false;
    }
    return !text.len || (text.data[0] != ' ' && text.data[text.len - 1] != ' ');
}

static struct bytes transform(struct bytes text, utf8proc_option_t options, struct arena *arena)
{
    utf8proc_ssize_t size = (utf8proc_ssize_t)text.len;
    utf8proc_ssize_t count = utf8proc_decompose(text.data, size, NULL, 0, options);
    if (count < 0)
        return text;
    utf8proc_int32_t *points = arena_alloc(arena, ((size_t)count + 1) * sizeof *points);
    count = utf8proc_decompose(text.data, size, points, count, options);
    size = utf8proc_reencode(points, count, options);
    assert(size >= 0);
    return bytes_at(points, (size_t)size);
}

struct bytes text_compose(struct bytes text, struct arena *arena)
{
    return text_is_plain(text) ? text : transform(text, UTF8PROC_STABLE | UTF8PROC_COMPOSE, arena);
}

struct bytes text_narrow(struct bytes text, struct arena *arena)
{
    if (text_is_plain(text))
        return text;
    uint8_t *start = arena_alloc(arena, text.len);
    uint8_t *at = start;
    while (text.len) {
        const uint8_t *from = text.data;
        uint32_t code_point = text_next(&text);
        if (code_point >= 0xff01 && code_point <= 0xff5e)
            *at++ = (uint8_t)(code_point - 0xff01 + '!');
        else if (code_point == 0x3000 || code_point == 0xa0 || code_point == 0x202f)
            *at++ = ' ';
        else
            at = bytes_put(at, bytes_at(from, (size_t)(text.data - from)));
    }
    return bytes_at(start, (size_t)(at - start));
}

static bool is_name_dot(uint32_t code_point)
{
    static const uint32_t dots[] = {'.', 0x2022, 0x2027, 0x2219, 0x22c5, 0x25cf, 0x2e31, 0x30fb};
    for (size_t i = 0; i < COUNT_OF(dots); i++)
        if (code_point == dots[i])
            return true;
    return false;
}

static bool is_all_han(struct bytes text)
{
    size_t at = 0;
    while (at < text.len && text.data[at] >= 0xe4 && text.data[at] <= 0xe9) /* U+4000 to U+9FFF */
        at += 3;
    return at && at == text.len;
}

struct bytes text_search_key(struct bytes text, struct arena *arena)
{
    if (is_all_han(text))
        return arena_copy(arena, text);
    if (!text_is_plain(text))
        text = transform(text,
                         UTF8PROC_STABLE | UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD |
                             UTF8PROC_IGNORE,
                         arena);
    uint8_t *start = arena_alloc(arena, 3 * text.len);
    uint8_t *at = start;
    while (text.len) {
        uint32_t code_point = text_next(&text);
        if (code_point >= 'A' && code_point <= 'Z')
            code_point += 'a' - 'A';
        else if (is_name_dot(code_point))
            code_point = MIDDLE_DOT;
        if (!is_blank(code_point))
            at += utf8proc_encode_char((utf8proc_int32_t)code_point, at);
    }
    return bytes_at(start, (size_t)(at - start));
}

enum text_class text_class_of(uint32_t code_point)
{
    utf8proc_category_t category = utf8proc_category((utf8proc_int32_t)code_point);
    if (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO)
        return TEXT_LETTER;
    if (category >= UTF8PROC_CATEGORY_MN && category <= UTF8PROC_CATEGORY_ME)
        return TEXT_MARK;
    if (category >= UTF8PROC_CATEGORY_SM && category <= UTF8PROC_CATEGORY_SO)
        return TEXT_SYMBOL;
    return category == UTF8PROC_CATEGORY_CC ? TEXT_CONTROL : TEXT_OTHER;
}

size_t text_distance(struct bytes a, struct bytes b)
{
    if (a.len > DISTANCE_LIMIT_BYTES || b.len > DISTANCE_LIMIT_BYTES)
        return MAX(a.len, b.len);
    size_t row[DISTANCE_LIMIT_BYTES + 1];
    for (size_t j = 0; j <= b.len; j++)
        row[j] = j;
    for (size_t i = 0; i < a.len; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < b.len; j++) {
            size_t changed = diagonal + (a.data[i] != b.data[j]);
            size_t added = MIN(row[j], row[j + 1]) + 1;
            diagonal = row[j + 1];
            row[j + 1] = MIN(changed, added);
        }
    }
    return row[b.len];
}
