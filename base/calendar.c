#include "base/calendar.h"

#include <stdlib.h>

/* The arithmetic counts from 1 March of year 0, which puts each leap day at the end of its year. */
enum { DAYS_BEFORE_1970 = 719468, DAYS_IN_400_YEARS = 146097, DAYS_IN_4_YEARS = 1461 };

enum { DATE_BYTES = 10 };

static int days_in_month(int year, int month)
{
    static const uint8_t days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    bool leap_day = month == 2 && year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    return days[month - 1] + leap_day;
}

bool calendar_is_valid(struct date date)
{
    return date.year >= 1 && date.year <= 9999 && date.month >= 1 && date.month <= 12 &&
           date.day >= 1 && date.day <= days_in_month(date.year, date.month);
}

int32_t calendar_day(struct date date)
{
    unsigned year = (unsigned)date.year - (date.month <= 2);
    unsigned month = (unsigned)(date.month <= 2 ? date.month + 9 : date.month - 3);
    unsigned days = year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5;
    return (int32_t)days + date.day - 1 - DAYS_BEFORE_1970;
}

struct date calendar_date(int32_t day)
{
    unsigned quarters = 4 * ((unsigned)day + DAYS_BEFORE_1970) + 3;
    unsigned in_century = quarters % DAYS_IN_400_YEARS | 3;
    unsigned year = quarters / DAYS_IN_400_YEARS * 100 + in_century / DAYS_IN_4_YEARS;
    unsigned fifths = in_century % DAYS_IN_4_YEARS / 4 * 5 + 2;
    int month = (int)(fifths / 153);
    return (struct date){(int)year + (month >= 10), month < 10 ? month + 3 : month - 9,
                         (int)(fifths % 153 / 5) + 1};
}

int32_t calendar_add_months(int32_t day, int months)
{
    struct date date = calendar_date(day);
    int count = date.year * 12 + date.month - 1 + months;
    date.year = count / 12;
    date.month = count % 12 + 1;
    date.day = MIN(date.day, days_in_month(date.year, date.month));
    return calendar_day(date);
}

int calendar_age(int32_t birth_day, int32_t day)
{
    struct date born = calendar_date(birth_day);
    struct date now = calendar_date(day);
    return now.year - born.year - (now.month * 32 + now.day < born.month * 32 + born.day);
}

static void put_two_digits(uint8_t *at, unsigned number)
{
    at[0] = (uint8_t)('0' + number / 10);
    at[1] = (uint8_t)('0' + number % 10);
}

static void add_part(struct buffer *out, uint8_t mark, unsigned number)
{
    uint8_t *at = buffer_extend(out, 3);
    at[0] = mark;
    put_two_digits(at + 1, number);
}

uint8_t *calendar_put_date(uint8_t *at, int32_t day)
{
    struct date date = calendar_date(day);
    put_two_digits(at, (unsigned)date.year / 100);
    put_two_digits(at + 2, (unsigned)date.year % 100);
    put_two_digits(at + 5, (unsigned)date.month);
    put_two_digits(at + 8, (unsigned)date.day);
    at[4] = at[7] = '-';
    return at + DATE_BYTES;
}

void calendar_write_date(struct buffer *out, int32_t day)
{
    calendar_put_date(buffer_extend(out, DATE_BYTES), day);
}

void calendar_write_time(struct buffer *out, int64_t time_ms, int utc_offset_minutes)
{
    int32_t day = calendar_local_day(time_ms, utc_offset_minutes);
    unsigned ms = (unsigned)(time_ms - calendar_midnight_ms(day, utc_offset_minutes));
    calendar_write_date(out, day);
    add_part(out, 'T', ms / 3600000);
    add_part(out, ':', ms / 60000 % 60);
    add_part(out, ':', ms / 1000 % 60);
    if (ms % 1000) {
        add_part(out, '.', ms % 1000 / 10);
        buffer_add_byte(out, (uint8_t)('0' + ms % 10));
    }
    unsigned offset = (unsigned)abs(utc_offset_minutes);
    add_part(out, utc_offset_minutes < 0 ? '-' : '+', offset / 60);
    add_part(out, ':', offset % 60);
}

bool calendar_read_offset(struct bytes text, int *utc_offset_minutes)
{
    if (bytes_is(text, "Z") || bytes_is(text, "z")) {
        *utc_offset_minutes = 0;
        return true;
    }
    if (text.len < 2 || text.len > 6 || (text.data[0] != '+' && text.data[0] != '-'))
        return false;
    int number = 0;
    for (size_t i = 1; i < text.len; i++) {
        if (text.data[i] >= '0' && text.data[i] <= '9')
            number = number * 10 + text.data[i] - '0';
        else if (text.data[i] != ':' || i == 1 || i + 3 != text.len)
            return false;
    }
    int hours = text.len <= 3 ? number : number / 100;
    int minutes = text.len <= 3 ? 0 : number % 100;
    *utc_offset_minutes = (text.data[0] == '-' ? -1 : 1) * (hours * 60 + minutes);
    return hours <= 14 && minutes < 60;
}
