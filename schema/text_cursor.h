/* text_cursor.h: small steps for reading text from the front. One that fails takes nothing. */
#ifndef SCHEMA_TEXT_CURSOR_H
#define SCHEMA_TEXT_CURSOR_H
#include "base/bytes.h"

static inline bool text_starts_with_digit(struct bytes in)
{
    return in.len && (unsigned)(in.data[0] - '0') <= 9;
}

static inline bool text_starts_with_letter(struct bytes in)
{
    return in.len && (unsigned)((in.data[0] | 0x20) - 'a') < 26;
}

/* Always inlined, so that comparing with a literal costs an instruction or two. */
__attribute__((always_inline)) static inline bool text_take_word(struct bytes *in, const char *word)
{
    size_t length = strlen(word);
    if (in->len < length || memcmp(in->data, word, length) != 0)
        return false;
    in->data += length;
    in->len -= length;
    return true;
}

static inline bool text_ends_with(struct bytes text, const char *end)
{
    return text.len >= strlen(end) && bytes_is(bytes_skip(text, text.len - strlen(end)), end);
}

/* `word` is in lower case. */
static inline bool text_take_word_any_case(struct bytes *in, const char *word)
{
    size_t at = 0;
    for (; word[at]; at++) {
        if (at == in->len)
            return false;
        uint8_t byte = in->data[at];
        if ((byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte) != (uint8_t)word[at])
            return false;
    }
    *in = bytes_skip(*in, at);
    return true;
}

static inline void text_take_spaces(struct bytes *in)
{
    while (text_take_word(in, " ") || text_take_word(in, "\u00a0"))
        continue;
}

/* Takes up to `limit` digits, at most 9, and returns how many. */
static inline int text_take_digits(struct bytes *in, int limit, int *number)
{
    int count = 0;
    for (*number = 0; count < limit && text_starts_with_digit(*in); count++) {
        *number = *number * 10 + in->data[0] - '0';
        *in = bytes_skip(*in, 1);
    }
    return count;
}

/* The number in `count` bytes, at most 9, or -1 unless all are digits. */
static inline int text_fixed_number(const uint8_t *digits, size_t count)
{
    int number = 0;
    for (size_t i = 0; i < count; i++) {
        if ((unsigned)(digits[i] - '0') > 9)
            return -1;
        number = number * 10 + digits[i] - '0';
    }
    return number;
}

/* One Chinese numeral, from one to ten. */
static inline bool text_take_numeral(struct bytes *in, int *number)
{
    static const char numerals[] = "两一二三四五六七八九十";
    for (size_t i = 0; in->len >= 3 && i <= 10; i++) {
        if (!memcmp(in->data, numerals + 3 * i, 3)) {
            *number = i ? (int)i : 2;
            *in = bytes_skip(*in, 3);
            return true;
        }
    }
    return false;
}
#endif
