#include "query/stats/stats_part.h"

#include "base/calendar.h"
#include "query/stats/grade.h"
#include "schema/group.h"
#include "schema/render.h"

/* One row on its way into its groups. */
struct row_placing {
    struct stats_part *part;
    const struct scan_row *row;
    const struct stats_source *sources;
};

void stats_part_start(struct stats_part *part, const struct stats_plan *plan)
{
    *part = (struct stats_part){
        .plan = plan,
        .hierarchy = hierarchy_now(plan->db->hierarchy),
        .groups = groups_of(plan->grouping_count, GROUP_COUNTS, plan->summary_count),
        .patient = 1};
    for (size_t i = 0; i < plan->summary_count; i++)
        part->groups.tallied |= (uint32_t)plan->summaries[i].tallies << i;
    buffer_extend(&part->key, 8 * plan->grouping_count);
}

void stats_part_free(struct stats_part *part)
{
    groups_free(&part->groups);
    buffer_free(&part->key);
    buffer_free(&part->member);
}

static enum status check_size(const struct stats_part *part, struct error *err)
{
    if (part->groups.rows.count > STATS_MAX_GROUPS)
        error_set(err, ST_TOO_LARGE, "there are more than %d groups", STATS_MAX_GROUPS);
    else if (part->groups.tally_count > STATS_MAX_TALLIES)
        error_set(err, ST_TOO_LARGE, "the percentiles range over more than %d different values",
                  STATS_MAX_TALLIES);
    else
        return ST_OK;
    return error_hint(err, "Group by less, or narrow the filters.");
}

static inline bool source_value(const struct row_placing *placing, size_t input, union value *value)
{
    const struct column *column = &placing->sources[input].column;
    return column->field && column_value(column, &placing->row->record, value);
}

static inline void count_in_group(const struct row_placing *placing)
{
    struct stats_part *part = placing->part;
    const struct stats_plan *plan = part->plan;
    uint64_t *group = groups_row(&part->groups, buffer_bytes(&part->key));
    uint64_t *last_patient = &group[GROUP_COUNTS];
    group[GROUP_RECORDS]++;
    group[GROUP_PATIENTS] += *last_patient != part->patient;
    *last_patient = part->patient;
    for (size_t i = 0; i < plan->summary_count; i++) {
        const struct stats_summary *wanted = &plan->summaries[i];
        union value value;
        if (!source_value(placing, wanted->input, &value))
            continue;
        int64_t number =
            wanted->is_text ? 0 : value.number * placing->sources[wanted->input].factor;
        groups_summarise(&part->groups, group, i, number);
    }
}

/* A day, or the months since the year 0 at which a longer period starts. */
static int64_t period_word(const struct row_placing *placing, enum grouping_kind kind)
{
    int32_t day = calendar_local_day(key_get_time(placing->row->key.time),
                                     placing->part->plan->utc_offset_minutes);
    if (kind == BY_DAY)
        return day;
    struct date date = calendar_date(day);
    int month = date.month - 1;
    return 12 * date.year + (kind == BY_MONTH ? month : kind == BY_QUARTER ? month / 3 * 3 : 0);
}

static int64_t whole_units(const struct row_placing *placing, size_t input, union value value)
{
    unsigned decimals = placing->sources[input].column.field->decimals;
    return decimals ? value.number / power_of_ten(decimals) : value.number;
}

/* The word of a grouping that gives each row one number. */
static int64_t number_word(const struct row_placing *placing, const struct stats_grouping *grouping)
{
    const struct rowkey *key = &placing->row->key;
    switch (grouping->kind) {
    case BY_ITEM:
        return rowkey_item(key);
    case BY_HOSPITAL:
        return (int64_t)be_get(hierarchy_join_root(placing->part->hierarchy, &key->hospital)->bytes,
                               HOSPITAL_BYTES);
    case BY_CHILD:
        return (int64_t)be_get(
            hierarchy_branch(placing->part->hierarchy, &placing->part->plan->top, &key->hospital)
                ->bytes,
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

static void place_from(const struct row_placing *placing, size_t first);

/* Gives one grouping its value, and goes on to the next. */
static void place_under(const struct row_placing *placing, size_t grouping, int64_t word,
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
static void place_entries(const struct row_placing *placing, size_t grouping,
                          const struct field *list, struct bytes entries)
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
OUT_OF_LINE static void place_each(const struct row_placing *placing, size_t at)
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

static void place_from(const struct row_placing *placing, size_t first)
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
    if (placing->part->groups.rows.count <= STATS_MAX_GROUPS)
        count_in_group(placing);
}

enum status stats_part_add(struct stats_part *part, const struct scan_row *row, struct error *err)
{
    const struct stats_item *item = part->plan->items[row->record.dataset->number];
    if (!item || item->dataset != row->record.dataset)
        return error_set(err, ST_BUSY, "could not finish, because a dataset has just changed");
    place_from(&(struct row_placing){part, row, item->sources}, 0);
    return check_size(part, err);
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
    const struct map *rows = &part->groups.rows;
    size_t checked = rows->count;
    if (groups_merge(&part->groups, written, err) != ST_OK)
        return err->status;
    for (; checked < rows->count; checked++)
        if (!key_is_sound(part->plan, rows->entries[checked].key))
            return error_set(err, ST_DAMAGED, "a partial result is malformed");
    return check_size(part, err);
}
