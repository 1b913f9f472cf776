#include "ingest/readers/excel/number_formats.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "base/calendar.h"

enum {
    SERIAL_OF_1970 = 25569,
    SERIAL_OF_LEAP_DAY = 60, /* 29 February 1900, which exists only in spreadsheets */
    SERIAL_LIMIT = 2950000,  /* short of the year 10000 in either system */
    PADDING_LIMIT = 32,
};

/* 27 to 36 and 50 to 58 are the East Asian formats, as in 2024年3月5日 and 上午8时30分. */
struct number_style spreadsheet_builtin_style(unsigned id)
{
    bool time = (id >= 18 && id <= 22) || (id >= 32 && id <= 35) || (id >= 45 && id <= 47) ||
                id == 55 || id == 56;
    bool date = (id >= 14 && id <= 17) || (id >= 27 && id <= 36) || (id >= 50 && id <= 58);
    return (struct number_style){
        .date = id == 22 || (date && !time), .time = time, .milliseconds = id == 47};
}

/* The last character of the literal, colour or locale that begins at `at`; else `at` itself. */
static const char *skip_literal(const char *at)
{
    const char *end = NULL;
    if (*at == '"' || *at == '[')
        end = strchr(at + 1, *at == '"' ? '"' : ']');
    else if (strchr("\\_*", *at) && at[1])
        end = at + 1;
    return end ? end : at;
}

struct number_style spreadsheet_style_of(const char *code)
{
    struct number_style style = {0};
    bool month_or_minute = false;
    size_t zeros = strspn(code, "0");
    if (zeros <= PADDING_LIMIT && (!code[zeros] || code[zeros] == '_' || code[zeros] == ';'))
        return (struct number_style){.least_digits = (uint8_t)zeros};

    for (const char *at = code; *at && *at != ';'; at = skip_literal(at) + 1) {
        int letter = tolower((uint8_t)*at);
        /* Digit places mark a number, whatever letters follow them: 0.0 mmHg. */
        if (strchr("0#?", letter) && !style.time)
            return (struct number_style){0};
        style.milliseconds |= letter == '0';
        style.date |= letter == 'y' || letter == 'd';
        style.time |= letter == 'h' || letter == 's';
        month_or_minute |= letter == 'm';
    }
    style.date |= month_or_minute && !style.time;
    return style;
}

static void add_digits(struct buffer *out, char before, int number, size_t width)
{
    if (before)
        buffer_add_byte(out, (uint8_t)before);
    uint8_t *digits = buffer_extend(out, width);
    for (; width; number /= 10)
        digits[--width] = (uint8_t)('0' + number % 10);
}

static void show_serial(double serial, struct number_style style, bool from_1904,
                        struct buffer *out)
{
    /* A serial is a binary fraction of a day, and so a hair off the time that was typed. */
    int64_t step_ms = style.milliseconds ? 1 : 1000;
    int64_t ms = llround(serial * (double)MS_PER_DAY / (double)step_ms) * step_ms;
    int64_t day = ms / MS_PER_DAY;
    int of_day_ms = (int)(ms % MS_PER_DAY);
    bool dated = style.date || day;
    if (dated) {
        /* Serial 0 is an empty date in either system. */
        if (day)
            day += from_1904 ? SPREADSHEET_SERIAL_OF_1904 : day < SERIAL_OF_LEAP_DAY;
        calendar_write_date(out, (int32_t)(day - SERIAL_OF_1970));
    }
    if (!of_day_ms && !style.time)
        return;
    add_digits(out, dated ? 'T' : 0, of_day_ms / 3600000, 2);
    add_digits(out, ':', of_day_ms / 60000 % 60, 2);
    add_digits(out, ':', of_day_ms / 1000 % 60, 2);
    if (of_day_ms % 1000)
        add_digits(out, '.', of_day_ms % 1000, 3);
}

static void pad_with_zeros(struct buffer *text, size_t start, size_t least_digits)
{
    size_t len = text->len - start;
    if (len >= least_digits || strspn(buffer_text(text) + start, "0123456789") != len)
        return;
    uint8_t *digits = buffer_extend(text, least_digits - len) - len;
    memmove(digits + least_digits - len, digits, len);
    memset(digits, '0', least_digits - len);
}

/* A spreadsheet shows 15 digits but saves 17, so that 70.55 is saved as 70.549999999999997, which
 * would round the other way. */
static void round_as_shown(struct buffer *text, size_t start)
{
    const char *digits = buffer_text(text) + start;
    char *end;
    double number = strtod(digits, &end);
    if (*end || !strchr(digits, '.') || !(fabs(number) < 1e15))
        return;
    text->len = start;
    buffer_printf(text, "%.15g", number);
}

enum raw_kind spreadsheet_show_number(struct number_style style, bool from_1904,
                                      struct buffer *text, size_t start)
{
    if (style.date || style.time) {
        const char *digits = buffer_text(text) + start;
        char *end;
        double serial = strtod(digits, &end);
        if (end != digits && !*end && serial >= 0 && serial < SERIAL_LIMIT) {
            text->len = start;
            show_serial(serial, style, from_1904, text);
            return RAW_DATE;
        }
    }
    if (text->len - start > 16)
        round_as_shown(text, start);
    pad_with_zeros(text, start, style.least_digits);
    return RAW_NUMBER;
}

enum status spreadsheet_refuse_damage(const char *cause, struct error *err)
{
    error_set(err, ST_BAD_REQUEST, "the workbook is damaged or cut short (%s)", cause);
    return error_hint(err, "Copy or download it again, or open it in a spreadsheet program and "
                           "save it anew.");
}
