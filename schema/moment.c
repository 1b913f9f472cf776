#include "schema/moment.h"

#include "base/calendar.h"
#include "schema/text_cursor.h"

enum {
    SERIAL_OF_1970 = 25569,
    SERIAL_LIMIT = 73051,    /* 1 January 2100 */
    LAST_EMPTY_DAY = -25567, /* 1 January 1900 */
    FIRST_REAL_YEAR = 1800,
};

static void skip_gaps(struct bytes *in)
{
    while (text_take_word(in, " ") || text_take_word(in, ",") || text_take_word(in, "\u202f"))
        continue;
}

static bool take_separator(struct bytes *in)
{
    bool found = text_take_word(in, "-") || text_take_word(in, "/") || text_take_word(in, ".") ||
                 text_take_word(in, "。") || text_take_word(in, "—") || text_take_word(in, "–") ||
                 text_take_word(in, "、") || text_take_word(in, "\\");
    text_take_spaces(in);
    return found;
}

static bool set_date(struct written_moment *moment, struct date date)
{
    moment->has_date = calendar_is_valid(date);
    moment->day = moment->has_date ? calendar_day(date) : 0;
    return moment->has_date;
}

/* The latest year with these two digits that is at most a few years ahead. */
static int full_year(int year, int digits, int64_t now_ms)
{
    if (digits != 2)
        return digits == 4 ? year : 0;
    int latest = calendar_date(calendar_local_day(now_ms, 0)).year + 2;
    return latest - (latest - year) % 100;
}

static bool take_month_name(struct bytes *in, int *month)
{
    static const char *const names[][2] = {{"jan", "uary"}, {"feb", "ruary"}, {"mar", "ch"},
                                           {"apr", "il"},   {"may", ""},      {"jun", "e"},
                                           {"jul", "y"},    {"aug", "ust"},   {"sep", "tember"},
                                           {"oct", "ober"}, {"nov", "ember"}, {"dec", "ember"}};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (text_take_word_any_case(in, names[i][0])) {
            (void)(text_take_word_any_case(in, names[i][1]) || (i == 8 && text_take_word(in, "t")));
            take_separator(in);
            *month = (int)i + 1;
            return true;
        }
    }
    return false;
}

/* "Mar 5, 2024" or "5-Mar-24". */
static bool take_named_date(struct bytes *in, int64_t now_ms, struct date *date)
{
    struct bytes rest = *in;
    if (text_take_digits(&rest, 2, &date->day)) {
        take_separator(&rest);
        if (!take_month_name(&rest, &date->month))
            return false;
    } else if (!take_month_name(&rest, &date->month) || !text_take_digits(&rest, 2, &date->day) ||
               text_starts_with_digit(rest)) {
        return false;
    }
    take_separator(&rest);
    skip_gaps(&rest);
    int digits = text_take_digits(&rest, 4, &date->year);
    date->year = full_year(date->year, digits, now_ms);
    *in = rest;
    return true;
}

static enum moment_result choose_order(const int parts[3], const int digits[3],
                                       enum date_order order, int64_t now_ms,
                                       struct written_moment *moment)
{
    int last_year = full_year(parts[2], digits[2], now_ms);
    const struct date readings[] = {
        [DATE_ORDER_DMY] = {last_year, parts[1], parts[0]},
        [DATE_ORDER_MDY] = {last_year, parts[0], parts[1]},
        [DATE_ORDER_YMD] = {full_year(parts[0], digits[0], now_ms), parts[1], parts[2]},
    };
    bool differ = false;
    for (unsigned i = DATE_ORDER_DMY; i <= DATE_ORDER_YMD; i++) {
        if (!calendar_is_valid(readings[i]))
            continue;
        differ |= moment->has_date && moment->day != calendar_day(readings[i]);
        moment->orders |= 1U << i;
        set_date(moment, readings[i]);
    }
    if (moment->orders >> order & 1)
        set_date(moment, readings[order]);
    else if (differ)
        return MOMENT_AMBIGUOUS;
    return moment->has_date ? MOMENT_READ : MOMENT_MALFORMED;
}

/* A spreadsheet's count of days, with the time of day as its fraction. */
static bool take_serial(struct bytes *in, int serial, struct written_moment *moment)
{
    moment->has_date = moment->is_serial = true;
    moment->day = serial - SERIAL_OF_1970;
    if (text_take_word(in, ".")) {
        double seconds = 0, place = 8640;
        for (int digit = 0; text_take_digits(in, 1, &digit);) {
            seconds += digit * place;
            place /= 10;
        }
        int whole = (int)(seconds + 0.5);
        moment->day += whole / 86400;
        moment->clock_ms = whole % 86400 * 1000;
        moment->has_clock = moment->clock_ms != 0;
    }
    return !in->len && serial >= 10000 && serial < SERIAL_LIMIT;
}

static enum moment_result take_date(struct bytes *in, enum date_order order, int64_t now_ms,
                                    struct written_moment *moment)
{
    struct date date = {0};
    int parts[3] = {0}, digits[3] = {0};
    if (take_named_date(in, now_ms, &date))
        return set_date(moment, date) ? MOMENT_READ : MOMENT_MALFORMED;
    digits[0] = text_take_digits(in, 8, &parts[0]);
    if (digits[0] == 5)
        return take_serial(in, parts[0], moment) ? MOMENT_READ : MOMENT_MALFORMED;
    if (digits[0] == 8) {
        date = (struct date){parts[0] / 10000, parts[0] / 100 % 100, parts[0] % 100};
        return set_date(moment, date) ? MOMENT_READ : MOMENT_MALFORMED;
    }

    text_take_spaces(in);
    bool in_chinese = text_take_word(in, "年");
    if (!take_separator(in) && !in_chinese)
        return MOMENT_MALFORMED;
    digits[1] = text_take_digits(in, 2, &parts[1]);
    text_take_spaces(in);
    if (!(in_chinese ? text_take_word(in, "月") : take_separator(in)))
        return MOMENT_MALFORMED;
    text_take_spaces(in);
    digits[2] = text_take_digits(in, 4, &parts[2]);
    if (text_starts_with_digit(*in))
        return MOMENT_MALFORMED;
    if (!in_chinese && digits[0] != 4)
        return choose_order(parts, digits, order, now_ms, moment);
    text_take_spaces(in);
    (void)(text_take_word(in, "日") || text_take_word(in, "号"));
    date = (struct date){full_year(parts[0], digits[0], now_ms), parts[1], parts[2]};
    if (digits[0] == 4 && !date.year && !date.month && !date.day)
        date = (struct date){1, 1, 1};
    return digits[2] <= 2 && set_date(moment, date) ? MOMENT_READ : MOMENT_MALFORMED;
}

/* A word for a part of the day, and the hours that it can mean. 晚上12点 and 晚上1点 are in no such
 * range, since they do not say on which side of midnight the date is. */
struct day_part {
    const char *word;
    int first_hour, last_hour;
};

static const struct day_part *take_day_part(struct bytes *in)
{
    static const struct day_part parts[] = {
        {"am", 0, 11},    {"pm", 12, 23},   {"上午", 0, 11},  {"下午", 12, 23}, {"凌晨", 0, 6},
        {"清晨", 3, 9},   {"早上", 0, 11},  {"早晨", 0, 11},  {"早", 0, 11},    {"晨起", 3, 11},
        {"中午", 11, 14}, {"傍晚", 16, 20}, {"晚上", 17, 23}, {"晚间", 17, 23}, {"晚", 17, 23},
        {"夜里", 19, 23}, {"睡前", 19, 23}};
    const struct day_part *found = NULL;
    skip_gaps(in);
    for (size_t i = 0; !found && in->len && !text_starts_with_digit(*in) && i < COUNT_OF(parts);
         i++)
        found = text_take_word_any_case(in, parts[i].word) ? &parts[i] : NULL;
    skip_gaps(in);
    return found;
}

/* 星期二 or (周二) after a date says nothing more. */
static void skip_weekday(struct bytes *in)
{
    struct bytes rest = *in;
    int day = 0;
    skip_gaps(&rest);
    bool in_brackets = text_take_word(&rest, "(");
    if ((text_take_word(&rest, "星期") || text_take_word(&rest, "周")) &&
        (text_take_numeral(&rest, &day) || text_take_word(&rest, "日") ||
         text_take_word(&rest, "天")) &&
        (!in_brackets || text_take_word(&rest, ")")))
        *in = rest;
}

/* Unix time in seconds or milliseconds, from 2001 to 2033. */
static bool read_epoch(struct bytes text, struct written_moment *moment)
{
    if ((text.len != 10 && text.len != 13) || text.data[0] != '1')
        return false;
    int seconds = text_fixed_number(text.data + 1, 9);
    int ms = text_fixed_number(text.data + 10, text.len - 10);
    if (seconds < 0 || ms < 0)
        return false;
    seconds += 1000000000;
    moment->day = seconds / 86400;
    moment->clock_ms = seconds % 86400 * 1000 + ms;
    return moment->has_date = moment->has_clock = moment->has_offset = true;
}

static bool take_clock_digits(struct bytes *in, int *hour, int *minute, int *second)
{
    int digits = text_take_digits(in, 6, hour);
    if (digits == 6 || digits == 4) {
        int packed = digits == 4 ? *hour * 100 : *hour;
        *hour = packed / 10000;
        *minute = packed / 100 % 100;
        *second = packed % 100;
        return true;
    }
    if (digits != 1 && digits != 2)
        return false;
    if (text_take_word(in, "时") || text_take_word(in, "点")) {
        if (text_take_word(in, "半"))
            *minute = 30;
        else if (text_take_digits(in, 2, minute) && text_take_word(in, "分") &&
                 text_take_digits(in, 2, second))
            return text_take_word(in, "秒");
        return true;
    }
    return text_take_word(in, ":") && text_take_digits(in, 2, minute) &&
           (!text_take_word(in, ":") || text_take_digits(in, 2, second));
}

static bool read_clock(struct bytes in, struct written_moment *moment)
{
    int hour = 0, minute = 0, second = 0, ms = 0;
    const struct day_part *part = take_day_part(&in);
    if (part && !in.len)
        return moment->names_part_of_day = true;
    if (!take_clock_digits(&in, &hour, &minute, &second))
        return false;
    if (text_take_word(&in, "."))
        for (int digit = 0, place = 100; text_take_digits(&in, 1, &digit); place /= 10)
            ms += digit * place;
    size_t before_gap = in.len;
    if (!part)
        part = take_day_part(&in);
    if (part && hour <= 12)
        hour = hour % 12 + (hour % 12 < part->first_hour ? 12 : 0);
    if (part && (hour < part->first_hour || hour > part->last_hour))
        return false;
    moment->has_clock = true;
    moment->clock_ms = ((hour * 60 + minute) * 60 + second) * 1000 + ms;
    moment->has_offset = in.len != 0;

    /* In a URL the plus of an offset turns into a space. */
    uint8_t restored[] = "+00:00";
    if (!part && before_gap == 6 && in.len == 5 && text_starts_with_digit(in))
        in = bytes_at(restored, (size_t)(bytes_put(restored + 1, in) - restored));
    return hour < 24 && minute < 60 && second < 60 &&
           (!in.len || moment_read_zone(in, &moment->utc_offset_minutes));
}

bool moment_read_zone(struct bytes text, int *utc_offset_minutes)
{
    *utc_offset_minutes = 0;
    if ((text_take_word(&text, "UTC") || text_take_word(&text, "GMT")) && !text.len)
        return true;
    return calendar_read_offset(text, utc_offset_minutes);
}

enum moment_result moment_read(struct bytes text, enum date_order order, int64_t now_ms,
                               struct written_moment *moment)
{
    *moment = (struct written_moment){0};
    struct bytes start = text;
    int number = 0;
    if (read_epoch(text, moment))
        return MOMENT_READ;
    bool has_part = take_day_part(&start);
    text_take_digits(&start, 2, &number);
    if (has_part || text_take_word(&start, ":") || text_take_word(&start, "时") ||
        text_take_word(&start, "点"))
        return read_clock(text, moment) ? MOMENT_READ : MOMENT_MALFORMED;

    enum moment_result result = take_date(&text, order, now_ms, moment);
    if (result != MOMENT_READ)
        return result;
    skip_weekday(&text);
    if (bytes_is(text, ".") || bytes_is(text, "。"))
        text.len = 0;
    (void)(text_take_word_any_case(&text, "t") || text_take_word(&text, " - "));
    if (text.len && !read_clock(text, moment))
        return MOMENT_MALFORMED;
    if (moment->day > LAST_EMPTY_DAY)
        return MOMENT_READ;
    int year = calendar_date(moment->day).year;
    if (moment->day >= LAST_EMPTY_DAY - 2 || year == 1) {
        /* A spreadsheet writes a time of day alone as a time on its day zero. */
        moment->has_date = false;
        return moment->clock_ms ? MOMENT_READ : MOMENT_EMPTY;
    }
    return year >= FIRST_REAL_YEAR ? MOMENT_READ : MOMENT_MALFORMED;
}

bool moment_read_iso_date(struct bytes text, int32_t *day)
{
    if (text.len != 10 || text.data[4] != '-' || text.data[7] != '-')
        return false;
    struct date date = {text_fixed_number(text.data, 4), text_fixed_number(text.data + 5, 2),
                        text_fixed_number(text.data + 8, 2)};
    if (date.year <= 1900 || !calendar_is_valid(date))
        return false;
    *day = calendar_day(date);
    return true;
}

int64_t moment_ms(const struct written_moment *moment, int utc_offset_minutes)
{
    int offset = moment->has_offset ? moment->utc_offset_minutes : utc_offset_minutes;
    return calendar_midnight_ms(moment->day, offset) + moment->clock_ms;
}
