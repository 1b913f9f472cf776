#include "query/scan/bounds.h"

#include <stdlib.h>

/* Guesses at how many different values a column has. */
enum { GUESS_HOSPITALS = 32, GUESS_NUMBERS = 200, GUESS_TEXTS = 1000000 };

static struct column_bounds *add_column(struct bounds *bounds, size_t width, double values)
{
    struct column_bounds *column = &bounds->columns[bounds->count++];
    *column = (struct column_bounds){.offset = bounds->key_bytes, .width = width, .values = values};
    bounds->key_bytes += width;
    return column;
}

static void make_room(struct column_bounds *column, size_t count, struct arena *arena)
{
    column->ranges = arena_zeroed(arena, count + 1, sizeof *column->ranges);
    column->count = count;
}

static void add_hospitals(struct bounds *bounds, const struct filter *filter, struct arena *arena)
{
    struct column_bounds *column = add_column(bounds, HOSPITAL_BYTES, GUESS_HOSPITALS);
    if (!filter->hospitals)
        return;
    bounds->by_hospital = true;
    make_room(column, filter->hospital_count, arena);
    column->values = (double)column->count;
    for (size_t i = 0; i < column->count; i++) {
        memcpy(column->ranges[i].low, &filter->hospitals[i], HOSPITAL_BYTES);
        memcpy(column->ranges[i].high, &filter->hospitals[i], HOSPITAL_BYTES);
    }
}

static void add_time(struct bounds *bounds, const struct filter *filter, struct arena *arena)
{
    struct column_bounds *time = add_column(bounds, TIME_BYTES, 0);
    make_room(time, 1, arena);
    be_put(time->ranges->low, filter->newest, TIME_BYTES);
    be_put(time->ranges->high, filter->oldest, TIME_BYTES);
    for (const struct column_bounds *at = bounds->columns; at <= time && at->ranges; at++)
        key_add(&bounds->start, bytes_at(at->ranges[0].low, at->width));
}

static int compare_ranges(const void *a, const void *b)
{
    return memcmp(a, b, ENTRY_COLUMN_MAX_BYTES);
}

/* Both lists rise. The result replaces `column`'s. */
static void intersect(struct column_bounds *column, const struct column_bounds *other,
                      struct arena *arena)
{
    struct column_bounds mine = *column;
    make_room(column, mine.count + other->count, arena);
    column->count = 0;
    for (size_t a = 0, b = 0; a < mine.count && b < other->count;) {
        const struct key_range *left = &mine.ranges[a];
        const struct key_range *right = &other->ranges[b];
        bool left_ends_first = compare_ranges(left->high, right->high) < 0;
        struct key_range *both = &column->ranges[column->count];
        *both = left_ends_first ? *left : *right;
        memcpy(both->low, compare_ranges(left->low, right->low) > 0 ? left->low : right->low,
               sizeof both->low);
        column->count += compare_ranges(both->low, both->high) <= 0;
        a += left_ends_first;
        b += !left_ends_first;
    }
}

struct narrowing {
    struct vault *vault;
    const struct index_column *by;
    struct arena *arena;
    struct column_bounds found;
};

/* NULL stands for a blank. */
static void add_range(struct narrowing *narrowing, const union value *least,
                      const union value *most)
{
    struct key_range *range = &narrowing->found.ranges[narrowing->found.count++];
    bool reversed = narrowing->by->descending;
    entry_put_column(narrowing->vault, narrowing->by, reversed ? most : least, narrowing->arena,
                     range->low);
    if (least == most)
        memcpy(range->high, range->low, sizeof range->high);
    else
        entry_put_column(narrowing->vault, narrowing->by, reversed ? least : most, narrowing->arena,
                         range->high);
}

/* False if keys cannot tell what passes. */
static bool find_ranges(struct narrowing *narrowing, const struct criterion *criterion)
{
    static const uint8_t above_utf8[] = {UINT8_MAX};
    const union value *texts[] = {&(union value){.text = BYTES_NONE},
                                  &(union value){.text = {above_utf8, 1}}};
    bool hashed = column_in_identity(&criterion->column);
    make_room(&narrowing->found, criterion->count, narrowing->arena);
    narrowing->found.count = 0;
    if (criterion->kind == CRITERION_BLANK) {
        add_range(narrowing, NULL, NULL);
        return true;
    }
    for (size_t i = 0; i < criterion->count; i++) {
        union value text = {.text = criterion->texts[i]};
        if (criterion->kind == CRITERION_ANY_TEXT) {
            add_range(narrowing, &text, &text);
        } else if (criterion->kind == CRITERION_TEXT_BOUND && !hashed) {
            bool is_upper = criterion->op == SCAN_LT || criterion->op == SCAN_LTE;
            add_range(narrowing, is_upper ? texts[0] : &text, is_upper ? &text : texts[1]);
        } else if (criterion->kind == CRITERION_INTERVALS &&
                   (!hashed || criterion->intervals[i].least == criterion->intervals[i].most)) {
            add_range(narrowing, &(union value){.number = criterion->intervals[i].least},
                      &(union value){.number = criterion->intervals[i].most});
        } else {
            return false;
        }
    }
    qsort(narrowing->found.ranges, narrowing->found.count, sizeof(struct key_range),
          compare_ranges);
    return criterion->kind != CRITERION_PRESENT;
}

/* Returns a bit for each of the criteria that narrowed the column. */
static uint32_t narrow(struct column_bounds *column, struct narrowing *narrowing,
                       const struct criterion *criteria, size_t count)
{
    uint32_t used = 0;
    for (size_t i = 0; i < count; i++) {
        if (!column_equal(&criteria[i].column, &narrowing->by->column) ||
            !find_ranges(narrowing, &criteria[i]))
            continue;
        if (column->ranges) {
            intersect(column, &narrowing->found, narrowing->arena);
        } else {
            column->ranges = narrowing->found.ranges;
            column->count = narrowing->found.count;
        }
        used |= (uint32_t)1 << i;
    }
    return used;
}

static double guess_values(const struct column_bounds *column, const struct index_column *by)
{
    const struct field *field = by->column.field;
    bool exact = entry_column_is_exact(by);
    double all = field->codes ? (double)field->codes->count : GUESS_NUMBERS;
    if (!exact || field->type == TYPE_TIME)
        all = GUESS_TEXTS;
    double within = column->ranges ? 0 : all;
    for (size_t i = 0; i < column->count; i++) {
        const struct key_range *range = &column->ranges[i];
        uint64_t width = be_get(range->high + 1, 8) - be_get(range->low + 1, 8);
        if (!compare_ranges(range->low, range->high))
            within += 1;
        else
            within += exact ? MIN((double)width + 1, all / 2) : all;
    }
    return within;
}

static uint32_t carried_criteria(const struct filter *filter, const struct selection *selection,
                                 const struct index *index)
{
    uint32_t carried = 0;
    for (size_t i = 0; i < selection->criterion_count; i++) {
        const struct column *column = &selection->criteria[i].column;
        struct field_set inputs = {0};
        column_add_inputs(column, &inputs);
        if (index_carries(index, &inputs) && !filter_may_replace(filter, selection, column))
            carried |= (uint32_t)1 << i;
    }
    return carried;
}

void bounds_of_index(const struct filter *filter, const struct selection *selection,
                     const struct index *index, struct arena *arena, struct bounds *bounds)
{
    *bounds = (struct bounds){.index = index,
                              .selection = selection,
                              .prefix_bytes = ENTRY_PREFIX_BYTES,
                              .key_bytes = ENTRY_PREFIX_BYTES};
    entry_prefix(&bounds->start, index);
    bounds->carried = carried_criteria(filter, selection, index);
    for (size_t i = 0; i < index->column_count; i++) {
        const struct index_column *by = &index->columns[i];
        if (column_is(&by->column, FIELD_HOSPITAL)) {
            add_hospitals(bounds, filter, arena);
            continue;
        }
        struct column_bounds *column = add_column(bounds, entry_column_bytes(by), 0);
        struct narrowing narrowing = {.vault = filter->vault, .by = by, .arena = arena};
        bounds->criteria |=
            narrow(column, &narrowing, selection->criteria, selection->criterion_count);
        /* An entry has its record's own spelling, where a list of patients asks about any, and
         * a survivor's records all answer to each of the patient's documents. */
        if (filter->order != SCAN_PATIENTS &&
            (by->column.field->number > FIELD_ID_NUMBER || !filter->has_merges))
            bounds->on_identity |=
                narrow(column, &narrowing, filter->on_identity, filter->identity_count);
        column->values = guess_values(column, by);
    }
    add_time(bounds, filter, arena);
    bounds->key_bytes +=
        PATIENT_BYTES + (index->table == TABLE_HOSPITAL_INDEX ? 0 : HOSPITAL_BYTES) + 1;
}

void bounds_of_patient(const struct filter *filter, struct arena *arena, struct bounds *bounds)
{
    *bounds = (struct bounds){0};
    bounds->key_bytes = bounds->prefix_bytes =
        key_of_patient(&bounds->start, &filter->id.patient).len;
    add_hospitals(bounds, filter, arena);
    struct column_bounds *items = add_column(bounds, ITEM_BYTES, 0);
    make_room(items, filter->selection_count, arena);
    for (size_t i = 0; i < items->count; i++) {
        be_put(items->ranges[i].low, filter->selections[i].dataset->number, ITEM_BYTES);
        be_put(items->ranges[i].high, filter->selections[i].dataset->number, ITEM_BYTES);
    }
    add_time(bounds, filter, arena);
    bounds->key_bytes += 1;
}

/* The first range that does not lie wholly below `value`, or the end. */
static const struct key_range *range_for(const struct column_bounds *column, const uint8_t *value)
{
    size_t low = 0;
    for (size_t high = column->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (memcmp(column->ranges[middle].high, value, column->width) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return &column->ranges[low];
}

bool bounds_end_at(const struct bounds *bounds, size_t columns, const uint8_t *key)
{
    for (const struct column_bounds *at = bounds->columns; at < bounds->columns + columns; at++)
        if (!at->ranges ||
            (at->count && memcmp(key + at->offset, at->ranges[at->count - 1].high, at->width) < 0))
            return false;
    return true;
}

bool bounds_settle(const struct bounds *bounds, struct iter *iter, struct bytes within)
{
    for (size_t i = 0; i ? iter->valid : iter_within(iter, within);) {
        if (iter->key.len != bounds->key_bytes)
            return view_damaged(iter->view, "a key");
        const struct column_bounds *column = &bounds->columns[i];
        const uint8_t *value = iter->key.data + column->offset;
        const struct key_range *range = column->ranges ? range_for(column, value) : NULL;
        if (range && range == column->ranges + column->count) {
            if (column->offset <= within.len || bounds_end_at(bounds, i, iter->key.data))
                return false;
            iter_seek_past(iter, bytes_at(iter->key.data, column->offset));
            i = 0;
        } else if (range && memcmp(value, range->low, column->width) < 0) {
            struct key target = {0};
            key_add(&target, bytes_at(iter->key.data, column->offset));
            key_add(&target, bytes_at(range->low, column->width));
            iter_seek(iter, key_bytes(&target));
            i = 0;
        } else if (++i == bounds->count) {
            return true;
        }
    }
    return false;
}

struct rowkey bounds_rowkey(const struct bounds *bounds, const uint8_t *key)
{
    struct bytes whole = bytes_at(key, bounds->key_bytes);
    return bounds->index ? entry_rowkey(bounds->index, whole) : *key_as_rowkey(whole);
}
