#include "query/stats/stats_part.h"

#include <stdlib.h>

#include "base/calendar.h"
#include "query/stats/grade.h"
#include "schema/group.h"
#include "schema/render.h"

enum { PART_FORMAT = 1, TALLY_FIRST_SLOTS = 4, RECENT_BITS = 10 };

struct recent_group {
    struct stats_group *group; /* or NULL */
    uint64_t words[STATS_MAX_GROUPINGS];
};

/* One row on its way into its groups. */
struct placing {
    struct stats_part *part;
    const struct scan_row *row;
    const struct stats_source *sources;
};

void stats_part_start(struct stats_part *part, const struct stats_plan *plan)
{
    size_t group_bytes =
        sizeof(struct stats_group) + plan->summary_count * sizeof(struct running_summary);
    *part = (struct stats_part){.plan = plan,
                                .joins = joins_now(plan->db->joins),
                                .groups.value_size = group_bytes,
                                .patient = 1};
    part->recent = mem_zeroed(1 << RECENT_BITS, sizeof *part->recent);
    buffer_extend(&part->key, 8 * plan->grouping_count);
}

void stats_part_free(struct stats_part *part)
{
    for (size_t i = 0; i < part->groups.count; i++) {
        struct stats_group *group = part->groups.entries[i].value;
        for (size_t j = 0; j < part->plan->summary_count; j++)
            free(group->summaries[j].tallies);
    }
    map_free(&part->groups);
    free(part->recent);
    buffer_free(&part->key);
    buffer_free(&part->member);
}

static enum status check_size(const struct stats_part *part, struct error *err)
{
    if (part->groups.count > STATS_MAX_GROUPS)
        error_set(err, ST_TOO_LARGE, "there are more than %d groups", STATS_MAX_GROUPS);
    else if (part->tally_count > STATS_MAX_TALLIES)
        error_set(err, ST_TOO_LARGE, "the percentiles range over more than %d different values",
                  STATS_MAX_TALLIES);
    else
        return ST_OK;
    return error_hint(err, "Group by less, or narrow the filters.");
}

/* The slot that holds `value`, or the free one where it belongs. */
static struct value_tally *tally_slot(struct value_tally *tallies, size_t slots, int64_t value)
{
    for (size_t at = ((uint64_t)value * GOLDEN_RATIO) >> 40;; at++) {
        struct value_tally *tally = &tallies[at & (slots - 1)];
        if (!tally->count || tally->value == value)
            return tally;
    }
}

static void add_tally(struct stats_part *part, struct running_summary *summary, int64_t value,
                      uint64_t count)
{
    if (2 * summary->tally_count >= summary->tally_slots) {
        uint32_t slots = MAX(2 * summary->tally_slots, TALLY_FIRST_SLOTS);
        struct value_tally *tallies = mem_zeroed(slots, sizeof *tallies);
        for (size_t i = 0; i < summary->tally_slots; i++)
            if (summary->tallies[i].count)
                *tally_slot(tallies, slots, summary->tallies[i].value) = summary->tallies[i];
        free(summary->tallies);
        summary->tallies = tallies;
        summary->tally_slots = slots;
    }
    struct value_tally *tally = tally_slot(summary->tallies, summary->tally_slots, value);
    if (!tally->count) {
        summary->tally_count++;
        part->tally_count++;
    }
    tally->value = value;
    tally->count += count;
}

static void add_numbers(struct running_summary *summary, uint64_t count, wide_sum sum, int64_t min,
                        int64_t max)
{
    summary->min = summary->count ? MIN(summary->min, min) : min;
    summary->max = summary->count ? MAX(summary->max, max) : max;
    summary->count += count;
    summary->sum += sum;
}

static inline bool source_value(const struct placing *placing, size_t input, union value *value)
{
    const struct column *column = &placing->sources[input].column;
    return column->field && column_value(column, &placing->row->record, value);
}

/* Most keys are a few words, whose group is found here in a fraction of the map's time. */
static inline struct stats_group *find_group(struct stats_part *part)
{
    struct bytes key = buffer_bytes(&part->key);
    if (key.len != 8 * part->plan->grouping_count)
        return map_add(&part->groups, key, NULL);
    uint64_t hash = 0;
    for (size_t at = 0; at < key.len; at += 8)
        hash = (hash + be_get(key.data + at, 8)) * GOLDEN_RATIO;
    struct recent_group *recent = &part->recent[hash >> (64 - RECENT_BITS)];
    uint64_t differing = !recent->group;
    for (size_t i = 0; i < key.len / 8; i++)
        differing |= recent->words[i] ^ be_get(key.data + 8 * i, 8);
    if (differing) {
        recent->group = map_add(&part->groups, key, NULL);
        for (size_t i = 0; i < key.len / 8; i++)
            recent->words[i] = be_get(key.data + 8 * i, 8);
    }
    return recent->group;
}

static inline void count_in_group(const struct placing *placing)
{
    struct stats_part *part = placing->part;
    const struct stats_plan *plan = part->plan;
    struct stats_group *group = find_group(part);
    group->records++;
    group->patients += group->last_patient != part->patient;
    group->last_patient = part->patient;
    for (size_t i = 0; i < plan->summary_count; i++) {
        const struct stats_summary *wanted = &plan->summaries[i];
        union value value;
        if (!source_value(placing, wanted->input, &value))
            continue;
        int64_t number =
            wanted->is_text ? 0 : value.number * placing->sources[wanted->input].factor;
        add_numbers(&group->summaries[i], 1, number, number, number);
        if (wanted->tallies)
            add_tally(part, &group->summaries[i], number, 1);
    }
}

/* A day, or the months since the year 0 at which a longer period starts. */
static int64_t period_word(const struct placing *placing, enum grouping_kind kind)
{
    int32_t day = calendar_local_day(key_get_time(placing->row->key.time),
                                     placing->part->plan->utc_offset_minutes);
    if (kind == BY_DAY)
        return day;
    struct date date = calendar_date(day);
    int month = date.month - 1;
    return 12 * date.year + (kind == BY_MONTH ? month : kind == BY_QUARTER ? month / 3 * 3 : 0);
}

static int64_t whole_units(const struct placing *placing, size_t input, union value value)
{
    unsigned decimals = placing->sources[input].column.field->decimals;
    return decimals ? value.number / power_of_ten(decimals) : value.number;
}

/* The word of a grouping that gives each row one number. */
static int64_t number_word(const struct placing *placing, const struct stats_grouping *grouping)
{
    const struct rowkey *key = &placing->row->key;
    switch (grouping->kind) {
    case BY_ITEM:
        return rowkey_item(key);
    case BY_HOSPITAL:
        return (int64_t)be_get(joins_root(placing->part->joins, &key->hospital)->bytes,
                               HOSPITAL_BYTES);
    case BY_TIME:
        return key_get_time(key->time);
    case BY_DAY:
    case BY_MONTH:
    case BY_QUARTER:
    case BY_YEAR:
        return period_word(placing, grouping->kind);
    default:
        break;
    }
    union value value;
    union value diastolic;
    if (!source_value(placing, grouping->input, &value))
        return STATS_BLANK;
    switch (grouping->kind) {
    case BY_AGE_BAND: /* its first year */
        if (value.number < AGE_BAND_FIRST)
            return 0;
        return MIN(value.number - (value.number - AGE_BAND_FIRST) % AGE_BAND_YEARS, AGE_BAND_LAST);
    case BY_GRADE:
        if (!source_value(placing, grouping->diastolic_input, &diastolic))
            return STATS_BLANK;
        return grade_of(whole_units(placing, grouping->input, value),
                        whole_units(placing, grouping->diastolic_input, diastolic));
    case BY_CODE:
        return placing->sources[grouping->input].ranks[value.number];
    default:
        return value.number * placing->sources[grouping->input].factor;
    }
}

static void place_from(const struct placing *placing, size_t first);

/* Gives one grouping its value, and goes on to the next. */
static void place_under(const struct placing *placing, size_t grouping, int64_t word,
                        struct bytes text)
{
    struct buffer *key = &placing->part->key;
    be_put(key->data + 8 * grouping, (uint64_t)word, 8);
    buffer_add(key, text);
    place_from(placing, grouping + 1);
    key->len -= text.len;
}

/* Borrowed until the next call; nothing if the entry lacks its first member. */
static struct bytes entry_text(struct stats_part *part, const struct field *list,
                               const struct group_entry *entry)
{
    struct render_options options = {.labels = part->plan->labels};
    part->member.len = 0;
    if (group_entry_has(entry, 0))
        render_value_text(&part->member, &list->members[0], entry->values[0], &options);
    return buffer_bytes(&part->member);
}

static bool same_first_member(const struct field *list, const struct group_entry *a,
                              const struct group_entry *b)
{
    if (!group_entry_has(a, 0) || !group_entry_has(b, 0))
        return group_entry_has(a, 0) == group_entry_has(b, 0);
    return field_holds_text(&list->members[0]) ? bytes_equal(a->values[0].text, b->values[0].text)
                                               : a->values[0].number == b->values[0].number;
}

/* A drug that is listed twice counts once, at its last entry. */
static void place_entries(const struct placing *placing, size_t grouping, const struct field *list,
                          struct bytes entries)
{
    struct decoder in = decoder_of(entries);
    for (struct group_entry entry; group_next(list, &in, &entry);) {
        struct decoder rest = in;
        bool repeats = false;
        for (struct group_entry later; !repeats && group_next(list, &rest, &later);)
            repeats = same_first_member(list, &entry, &later);
        struct bytes text = entry_text(placing->part, list, &entry);
        if (!repeats)
            place_under(placing, grouping, text.len ? (int64_t)text.len : STATS_BLANK, text);
    }
}

/* For a grouping that gives a text, or several values. */
__attribute__((noinline)) static void place_each(const struct placing *placing, size_t at)
{
    const struct stats_grouping *grouping = &placing->part->plan->groupings[at];
    const struct stats_source *source = &placing->sources[grouping->input];
    union value value;
    if (grouping->kind == BY_PATIENT)
        place_under(placing, at, PATIENT_BYTES, KEY_BYTES(&placing->row->key.patient));
    else if (!source_value(placing, grouping->input, &value))
        place_under(placing, at, STATS_BLANK, BYTES_NONE);
    else if (grouping->kind == BY_TEXT)
        place_under(placing, at, (int64_t)value.text.len, value.text);
    else if (grouping->kind == BY_EACH_ENTRY)
        place_entries(placing, at, source->column.field, value.text);
    else
        for (uint64_t codes = (uint64_t)value.number; codes; codes &= codes - 1)
            place_under(placing, at, source->ranks[__builtin_ctzll(codes)], BYTES_NONE);
}

static void place_from(const struct placing *placing, size_t first)
{
    const struct stats_plan *plan = placing->part->plan;
    for (size_t i = first; i < plan->grouping_count; i++) {
        const struct stats_grouping *grouping = &plan->groupings[i];
        if (grouping_is_text(grouping) || grouping->kind == BY_EACH_CODE) {
            place_each(placing, i);
            return;
        }
        be_put(placing->part->key.data + 8 * i, (uint64_t)number_word(placing, grouping), 8);
    }
    /* Lists multiply one row's groups, so the limit cannot wait for the row's end. */
    if (placing->part->groups.count <= STATS_MAX_GROUPS)
        count_in_group(placing);
}

enum status stats_part_add(struct stats_part *part, const struct scan_row *row, struct error *err)
{
    const struct stats_item *item = part->plan->items[row->record.dataset->number];
    if (!item || item->dataset != row->record.dataset)
        return error_set(err, ST_BUSY, "could not finish, because a dataset has just changed");
    place_from(&(struct placing){part, row, item->sources}, 0);
    return check_size(part, err);
}

static void write_summary(const struct running_summary *summary, struct buffer *out)
{
    buffer_add_varint(out, summary->count);
    buffer_add_varint(out, zigzag((int64_t)(summary->sum >> 64)));
    buffer_add_varint(out, (uint64_t)summary->sum);
    buffer_add_varint(out, zigzag(summary->min));
    buffer_add_varint(out, zigzag(summary->max));
    buffer_add_varint(out, summary->tally_count);
    for (size_t i = 0; i < summary->tally_slots; i++) {
        if (!summary->tallies[i].count)
            continue;
        buffer_add_varint(out, zigzag(summary->tallies[i].value));
        buffer_add_varint(out, summary->tallies[i].count);
    }
}

void stats_part_write(const struct stats_part *part, struct buffer *out)
{
    buffer_add_byte(out, PART_FORMAT);
    for (size_t i = 0; i < part->groups.count; i++) {
        const struct stats_group *group = part->groups.entries[i].value;
        buffer_add_sized(out, part->groups.entries[i].key);
        buffer_add_varint(out, group->records);
        buffer_add_varint(out, group->patients);
        for (size_t j = 0; j < part->plan->summary_count; j++)
            write_summary(&group->summaries[j], out);
    }
}

static void merge_summary(struct stats_part *part, struct running_summary *summary, bool tallies,
                          struct decoder *in)
{
    uint64_t count = decode_varint(in);
    wide_sum sum = unzigzag(decode_varint(in)) * ((wide_sum)1 << 64);
    sum += decode_varint(in);
    int64_t min = unzigzag(decode_varint(in));
    int64_t max = unzigzag(decode_varint(in));
    if (count)
        add_numbers(summary, count, sum, min, max);
    uint64_t tallied = 0;
    for (uint64_t left = decode_varint(in); left && !in->failed; left--) {
        int64_t value = unzigzag(decode_varint(in));
        uint64_t times = decode_varint(in);
        add_tally(part, summary, value, times);
        tallied += times;
    }
    in->failed |= tallied != (tallies ? count : 0);
}

/* Whether rendering `key` would stay within it, and within the plan's tables. */
static bool key_is_sound(const struct stats_plan *plan, struct bytes key)
{
    struct decoder words = decoder_of(key);
    struct decoder in = words;
    decode_bytes(&in, 8 * plan->grouping_count);
    for (size_t i = 0; i < plan->grouping_count && !in.failed; i++) {
        const struct stats_grouping *grouping = &plan->groupings[i];
        uint64_t word = decode_be(&words, 8);
        if (word == STATS_BLANK)
            continue;
        if (grouping_is_text(grouping))
            decode_bytes(&in, word);
        else if (grouping->kind == BY_CODE || grouping->kind == BY_EACH_CODE)
            in.failed = word >= plan->inputs[grouping->input].codes.count;
        else if (grouping->kind == BY_GRADE)
            in.failed = word >= GRADE_COUNT;
        else if (grouping->kind == BY_ITEM)
            in.failed = word >= DATASET_LIMIT || !plan->items[word];
    }
    return !in.failed && !in.left;
}

enum status stats_part_merge(struct stats_part *part, struct bytes written, struct error *err)
{
    const struct stats_plan *plan = part->plan;
    struct decoder in = decoder_of(written);
    if (decode_be(&in, 1) > PART_FORMAT)
        return error_set(err, ST_NEWER_FORMAT, "a partial result has a newer format");
    while (in.left && !in.failed) {
        struct bytes key = decode_sized(&in);
        in.failed |= !key_is_sound(plan, key);
        struct stats_group *group = map_add(&part->groups, key, NULL);
        group->records += decode_varint(&in);
        group->patients += decode_varint(&in);
        for (size_t i = 0; i < plan->summary_count; i++)
            merge_summary(part, &group->summaries[i], plan->summaries[i].tallies, &in);
        if (check_size(part, err) != ST_OK)
            return err->status;
    }
    return in.failed ? error_set(err, ST_DAMAGED, "a partial result is malformed") : ST_OK;
}
