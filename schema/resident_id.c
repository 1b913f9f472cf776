#include "schema/resident_id.h"

#include "base/calendar.h"
#include "base/text.h"
#include "schema/text_cursor.h"

enum { OLD_LENGTH = 15, BIRTH_AT = 6, SEX_AT = 16, CHECK_AT = 17 };

uint8_t resident_id_check_character(const uint8_t *digits)
{
    static const uint8_t weights[] = {7, 9, 10, 5, 8, 4, 2, 1, 6, 3, 7, 9, 10, 5, 8, 4, 2};
    unsigned sum = 0;
    bool all_digits = true;
    for (size_t i = 0; i < COUNT_OF(weights); i++) {
        uint8_t digit = (uint8_t)(digits[i] - '0');
        all_digits &= digit <= 9;
        sum += (unsigned)digit * weights[i];
    }
    return all_digits ? (uint8_t) "10X98765432"[sum % 11] : 0;
}

/* Nothing unless it comes to 18 characters. */
static struct bytes tidy(struct bytes text, struct arena *arena)
{
    uint8_t *number = arena_alloc(arena, RESIDENT_ID_LENGTH);
    size_t length = 0;
    while (text.len) {
        uint32_t point = text_next(&text);
        if (point == ' ')
            continue;
        if (point == 'x' || point == 0x2169 || point == 0x2179 || point == 0xd7)
            point = 'X';
        if (point >= 0xff10 && point <= 0xff19)
            point -= 0xff10 - '0';
        if (length == RESIDENT_ID_LENGTH || point >= 0x80)
            return BYTES_NONE;
        number[length++] = (uint8_t)point;
    }
    if (length == OLD_LENGTH) {
        memmove(number + BIRTH_AT + 2, number + BIRTH_AT, OLD_LENGTH - BIRTH_AT);
        bytes_put(number + BIRTH_AT, bytes_of("19"));
        number[CHECK_AT] = resident_id_check_character(number);
        length = RESIDENT_ID_LENGTH;
    }
    return length == RESIDENT_ID_LENGTH ? bytes_at(number, length) : BYTES_NONE;
}

enum resident_id_fault resident_id_read(struct bytes text, struct arena *arena,
                                        struct resident_id *id)
{
    uint8_t check = text.len == RESIDENT_ID_LENGTH ? resident_id_check_character(text.data) : 0;
    if (!check || check != text.data[CHECK_AT]) {
        text = tidy(text, arena);
        check = text.len ? resident_id_check_character(text.data) : 0;
        if (!check ||
            (text.data[CHECK_AT] != 'X' && text_fixed_number(text.data + CHECK_AT, 1) < 0))
            return RESIDENT_ID_MALFORMED;
    }
    id->number = text;
    const uint8_t *born = text.data + BIRTH_AT;
    struct date date = {text_fixed_number(born, 4), text_fixed_number(born + 4, 2),
                        text_fixed_number(born + 6, 2)};
    if (date.year < 1800 || !calendar_is_valid(date))
        return RESIDENT_ID_BAD_DATE;
    id->birth_day = calendar_day(date);
    id->male = text.data[SEX_AT] & 1;
    return check == text.data[CHECK_AT] ? RESIDENT_ID_VALID : RESIDENT_ID_BAD_CHECK;
}
