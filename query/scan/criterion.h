/* criterion.h: one condition, read for one column and ready to try on records. */
#ifndef QUERY_SCAN_CRITERION_H
#define QUERY_SCAN_CRITERION_H
#include "query/scan/scan.h"
#include "schema/normalise.h"

struct interval {
    int64_t least, most;
};

struct criterion {
    struct column column;
    enum criterion_kind {
        CRITERION_INTERVALS, /* the number lies in one of them; they rise, and do not overlap */
        CRITERION_ANY_CODE,
        CRITERION_ANY_TEXT, /* of an identity, by search key */
        CRITERION_TEXT_BOUND,
        CRITERION_CONTAINS, /* by search key */
        CRITERION_BLANK,
        CRITERION_PRESENT,
    } kind;
    enum scan_operator op;
    size_t count; /* of intervals or texts */
    struct interval *intervals;
    struct bytes *texts;
    int64_t codes;
};

/* Its parts are held by `arena`. ST_BAD_REQUEST names the column, and never quotes the value. */
MUST_CHECK enum status criterion_read(const struct rules *rules, const struct column *column,
                                      const struct scan_condition *condition, struct arena *arena,
                                      struct criterion *criterion, struct error *err);

bool criterion_passes_text(const struct criterion *criterion, struct bytes text,
                           struct arena *scratch);

/* `scratch` may be used, and can be reset afterwards. */
static inline bool criterion_passes(const struct criterion *criterion, const struct record *record,
                                    struct arena *scratch)
{
    union value value;
    if (!column_value(&criterion->column, record, &value))
        return criterion->kind == CRITERION_BLANK;
    switch (criterion->kind) {
    case CRITERION_INTERVALS:
        for (size_t i = 0; i < criterion->count; i++)
            if (value.number <= criterion->intervals[i].most)
                return value.number >= criterion->intervals[i].least;
        return false;
    case CRITERION_ANY_CODE:
        return value.number & criterion->codes;
    case CRITERION_BLANK:
    case CRITERION_PRESENT:
        return criterion->kind == CRITERION_PRESENT;
    default:
        return criterion_passes_text(criterion, value.text, scratch);
    }
}

/* Takes the first member, trimmed, off a list with commas between them. False after the last. */
bool comma_list_next(struct bytes *list, struct bytes *member);
#endif
