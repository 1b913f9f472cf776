/* moment.h: dates and times in every spelling that people and their programs use. */
#ifndef SCHEMA_MOMENT_H
#define SCHEMA_MOMENT_H
#include "schema/normalise.h"

struct written_moment {
    bool has_date, has_clock, has_offset;
    bool is_serial;         /* a spreadsheet's count of days */
    bool names_part_of_day; /* such as 早, with no clock */
    int32_t day;
    int32_t clock_ms; /* since midnight */
    int utc_offset_minutes;
    /* For a date whose year is not plainly first: a bit for each date_order that can read it. */
    unsigned orders;
};

enum moment_result {
    MOMENT_READ,
    MOMENT_EMPTY, /* a date that programs write for "none" */
    MOMENT_AMBIGUOUS,
    MOMENT_MALFORMED,
};

/* `text` is trimmed and narrowed. `order` decides between readings that differ; `now_ms` gives a
 * two-digit year its century. */
enum moment_result moment_read(struct bytes text, enum date_order order, int64_t now_ms,
                               struct written_moment *moment);

/* The direct path: false unless `text` is a day from 1901 on, written as 2024-03-05. */
MUST_CHECK bool moment_read_iso_date(struct bytes text, int32_t *day);

/* An offset, alone or after UTC or GMT. */
MUST_CHECK bool moment_read_zone(struct bytes text, int *utc_offset_minutes);

/* `utc_offset_minutes` is the zone of a moment that has no offset of its own. */
int64_t moment_ms(const struct written_moment *moment, int utc_offset_minutes);
#endif
