/* calendar.h: Gregorian dates as days since 1970-01-01, and times as milliseconds since then in
 * UTC. A zone is a fixed offset, so nothing here depends on the machine's settings. */
#ifndef BASE_CALENDAR_H
#define BASE_CALENDAR_H
#include "base/buffer.h"

#define MS_PER_MINUTE INT64_C(60000)
#define MS_PER_DAY INT64_C(86400000)

struct date {
    int year, month, day; /* years 1 to 9999; months and days from 1 */
};

bool calendar_is_valid(struct date date);
int32_t calendar_day(struct date date);
struct date calendar_date(int32_t day);

/* The day that it is at `time_ms` in that zone. */
static inline int32_t calendar_local_day(int64_t time_ms, int utc_offset_minutes)
{
    int64_t local_ms = time_ms + utc_offset_minutes * MS_PER_MINUTE;
    return (int32_t)(local_ms / MS_PER_DAY - (local_ms % MS_PER_DAY < 0));
}

static inline int64_t calendar_midnight_ms(int32_t day, int utc_offset_minutes)
{
    return day * MS_PER_DAY - utc_offset_minutes * MS_PER_MINUTE;
}

/* Stops at the end of a shorter month: 31 January and one month is the last of February. */
int32_t calendar_add_months(int32_t day, int months);

/* Whole years. Someone born on 29 February is a year older on 1 March of a common year. */
int calendar_age(int32_t birth_day, int32_t day);

/* Writes 2024-03-05 at `at`, and returns the end; or appends it. */
uint8_t *calendar_put_date(uint8_t *at, int32_t day);
void calendar_write_date(struct buffer *out, int32_t day);
/* Appends RFC 3339, as 2024-03-05T08:30:00+08:00, with milliseconds only if there are any. */
void calendar_write_time(struct buffer *out, int64_t time_ms, int utc_offset_minutes);

/* Reads "Z", "+08:00", "+0800" or "+8". */
MUST_CHECK bool calendar_read_offset(struct bytes text, int *utc_offset_minutes);
#endif
