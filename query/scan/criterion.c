#include "query/scan/criterion.h"

#include <stdlib.h>

#include "base/calendar.h"
#include "base/text.h"
#include "schema/dataset_file.h"
#include "schema/group.h"

bool comma_list_next(struct bytes *list, struct bytes *member)
{
    if (!list->data)
        return false;
    const uint8_t *comma = memchr(list->data, ',', list->len);
    size_t len = comma ? (size_t)(comma - list->data) : list->len;
    *member = text_trim(bytes_at(list->data, len));
    *list = comma ? bytes_skip(*list, len + 1) : BYTES_NONE;
    return true;
}

/* It is read finely, so that systolic.gt=139.5 is not rounded to 140. A number that falls between
 * two that the field can hold gives `least` above `most`. */
static enum status read_number(const struct rules *rules, const struct field *field,
                               struct bytes text, struct arena *arena, struct interval *interval,
                               struct error *err)
{
    struct field fine = *field;
    int64_t step = 1;
    for (; fine.decimals < DECIMALS_LIMIT; fine.decimals++)
        step *= 10;
    fine.small_unit = fine.mistaken_unit = NULL;
    fine.zero_is_missing = false;
    union value value = {0};
    enum status st = normalise_value(rules, &fine, text, arena, &value, err);
    int64_t rest = value.number % step;
    *interval =
        (struct interval){value.number / step + (rest > 0), value.number / step - (rest < 0)};
    return st;
}

/* The stored values that `text` stands for. */
static enum status read_interval(const struct rules *rules, const struct field *field,
                                 struct bytes text, struct arena *arena, struct interval *interval,
                                 struct error *err)
{
    if (field->type == TYPE_NUMBER)
        return read_number(rules, field, text, arena, interval, err);
    if (field->type == TYPE_TIME || field->type == TYPE_DATE) {
        if (normalise_span(rules, text, &interval->least, &interval->most, err) != ST_OK)
            return error_prefix(err, "%s", field->name);
        if (field->type == TYPE_DATE)
            *interval =
                (struct interval){calendar_local_day(interval->least, rules->utc_offset_minutes),
                                  calendar_local_day(interval->most, rules->utc_offset_minutes)};
        return ST_OK;
    }
    union value value = {0};
    const struct dataset *item = field->type == TYPE_ITEM ? schema_find(rules->schema, text) : NULL;
    if (item)
        value.number = item->number;
    else if (normalise_value(rules, field, text, arena, &value, err) != ST_OK)
        return err->status;
    *interval = (struct interval){value.number, value.number};
    return ST_OK;
}

static struct interval apply_operator(enum scan_operator op, struct interval value)
{
    switch (op) {
    case SCAN_GT:
        return (struct interval){value.most + 1, INT64_MAX};
    case SCAN_GTE:
        return (struct interval){value.least, INT64_MAX};
    case SCAN_LT:
        return (struct interval){INT64_MIN, value.least - 1};
    case SCAN_LTE:
        return (struct interval){INT64_MIN, value.most};
    default:
        return value;
    }
}

static int compare_intervals(const void *a, const void *b)
{
    int64_t left = ((const struct interval *)a)->least;
    int64_t right = ((const struct interval *)b)->least;
    return (left > right) - (left < right);
}

static void tidy_intervals(struct criterion *criterion)
{
    struct interval *intervals = criterion->intervals;
    qsort(intervals, criterion->count, sizeof *intervals, compare_intervals);
    size_t kept = 0;
    for (size_t i = 0; i < criterion->count; i++) {
        if (kept && intervals[i].least <= intervals[kept - 1].most)
            intervals[kept - 1].most = MAX(intervals[kept - 1].most, intervals[i].most);
        else if (intervals[i].least <= intervals[i].most)
            intervals[kept++] = intervals[i];
    }
    criterion->count = kept;
}

/* Turns the `i`th of `texts` from what was typed into what is compared. */
static enum status read_value(const struct rules *rules, struct criterion *criterion, size_t i,
                              struct arena *arena, struct error *err)
{
    const struct field *field = criterion->column.field;
    struct bytes *text = &criterion->texts[i];
    if (criterion->kind == CRITERION_INTERVALS) {
        struct interval interval = {0};
        enum status st = read_interval(rules, field, *text, arena, &interval, err);
        criterion->intervals[i] = apply_operator(criterion->op, interval);
        return st;
    }
    if (criterion->kind == CRITERION_ANY_TEXT || criterion->kind == CRITERION_ANY_CODE) {
        union value value;
        if (normalise_value(rules, field, *text, arena, &value, err) != ST_OK)
            return err->status;
        if (criterion->kind == CRITERION_ANY_CODE)
            criterion->codes |= value.number;
        else
            *text = value.text;
    }
    if (criterion->kind == CRITERION_CONTAINS ||
        (criterion->kind == CRITERION_ANY_TEXT && column_in_identity(&criterion->column)))
        *text = text_search_key(*text, arena);
    return ST_OK;
}

static enum status choose_kind(struct criterion *criterion, struct bytes value, struct error *err)
{
    const struct field *field = criterion->column.field;
    bool contains = criterion->op == SCAN_CONTAINS;
    bool equates =
        criterion->op == SCAN_EQUAL || criterion->op == SCAN_IN || criterion->op == SCAN_UNDER;
    if (criterion->op == SCAN_BLANK) {
        if (!bytes_is(value, "true") && !bytes_is(value, "false"))
            return error_set(err, ST_BAD_REQUEST, "%s.blank must be true or false", field->name);
        criterion->kind = bytes_is(value, "true") ? CRITERION_BLANK : CRITERION_PRESENT;
    } else if (field->type == TYPE_CODES && (contains || equates)) {
        criterion->kind = CRITERION_ANY_CODE;
    } else if (field_holds_text(field) && contains) {
        criterion->kind = CRITERION_CONTAINS;
    } else if (field->type == TYPE_TEXT) {
        criterion->kind = equates ? CRITERION_ANY_TEXT : CRITERION_TEXT_BOUND;
    } else if (field_holds_text(field) || field->type == TYPE_CODES) {
        error_set(err, ST_BAD_REQUEST, "%s is a list, and cannot be compared", field->name);
        return error_hint(err, "Use %s.contains.", field->name);
    } else if (contains) {
        return error_set(err, ST_BAD_REQUEST, "%s is not text, so contains does not apply",
                         field->name);
    }
    return ST_OK;
}

static enum status split_values(struct criterion *criterion, struct bytes value,
                                struct arena *arena, struct error *err)
{
    const char *name = criterion->column.field->name;
    criterion->count = 1;
    for (size_t i = 0; criterion->op == SCAN_IN && i < value.len; i++)
        criterion->count += value.data[i] == ',';
    if (criterion->count > SCAN_MAX_CHOICES)
        return error_set(err, ST_BAD_REQUEST, "%s.in takes at most %d values", name,
                         SCAN_MAX_CHOICES);
    criterion->texts = arena_alloc(arena, criterion->count * sizeof *criterion->texts);
    criterion->intervals = arena_alloc(arena, criterion->count * sizeof *criterion->intervals);
    criterion->texts[0] = text_trim(value);
    for (size_t i = 0; i < criterion->count; i++) {
        if (criterion->op == SCAN_IN)
            comma_list_next(&value, &criterion->texts[i]);
        if (!criterion->texts[i].len) {
            error_set(err, ST_BAD_REQUEST, "the filter on %s has no value", name);
            return error_hint(err, "To find the records that lack it, use %s.blank=true.", name);
        }
    }
    return ST_OK;
}

enum status criterion_read(const struct rules *rules, const struct column *column,
                           const struct scan_condition *condition, struct arena *arena,
                           struct criterion *criterion, struct error *err)
{
    *criterion = (struct criterion){.column = *column, .op = condition->op};
    if (!text_is_utf8(condition->value))
        return error_set(err, ST_BAD_REQUEST, "the filter on %s is not UTF-8", column->field->name);
    enum status st = choose_kind(criterion, condition->value, err);
    if (st == ST_OK && condition->op != SCAN_BLANK)
        st = split_values(criterion, condition->value, arena, err);
    for (size_t i = 0; st == ST_OK && i < criterion->count; i++)
        st = read_value(rules, criterion, i, arena, err);
    if (st == ST_OK && criterion->kind == CRITERION_INTERVALS)
        tidy_intervals(criterion);
    return st;
}

static bool text_holds(struct bytes text, struct bytes part, struct arena *scratch)
{
    struct bytes key = text_search_key(text, scratch);
    return key.len && memmem(key.data, key.len, part.data, part.len);
}

static bool value_holds(const struct field *field, struct bytes value, struct bytes part,
                        struct arena *scratch)
{
    struct decoder in = decoder_of(value);
    for (struct bytes name, text; field->type == TYPE_EXTRA && extra_next(&in, &name, &text);)
        if (text_holds(text, part, scratch))
            return true;
    for (struct group_entry entry; field->type == TYPE_GROUP && group_next(field, &in, &entry);)
        for (unsigned i = 0; i < field->member_count; i++)
            if (field->members[i].type == TYPE_TEXT && group_entry_has(&entry, i) &&
                text_holds(entry.values[i].text, part, scratch))
                return true;
    return field->type == TYPE_TEXT && text_holds(value, part, scratch);
}

bool criterion_passes_text(const struct criterion *criterion, struct bytes text,
                           struct arena *scratch)
{
    if (criterion->kind == CRITERION_CONTAINS)
        return value_holds(criterion->column.field, text, criterion->texts[0], scratch);
    if (criterion->kind == CRITERION_TEXT_BOUND) {
        struct interval allowed = apply_operator(criterion->op, (struct interval){0});
        int order = bytes_compare(text, criterion->texts[0]);
        return allowed.least <= order && order <= allowed.most;
    }
    if (column_in_identity(&criterion->column))
        text = text_search_key(text, scratch);
    for (size_t i = 0; i < criterion->count; i++)
        if (bytes_equal(text, criterion->texts[i]))
            return true;
    return false;
}
