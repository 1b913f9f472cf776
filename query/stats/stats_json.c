#include "query/stats/stats_json.h"

#include <stdlib.h>

#include "base/calendar.h"
#include "base/json_text.h"
#include "base/sort.h"
#include "query/stats/grade.h"
#include "records/hospitals.h"
#include "schema/render.h"

enum { AVERAGE_DECIMALS = 6, PER_MILLE_DECIMALS = 3 };

/* One grouping's value in a key. Where there is a text, groups sort by it. */
struct group_value {
    int64_t word;
    struct bytes text;
};

static enum status read_key(const struct stats_plan *plan, struct bytes key,
                            struct group_value *values, struct error *err)
{
    struct bytes texts = bytes_skip(key, 8 * plan->grouping_count);
    for (size_t i = 0; i < plan->grouping_count; i++) {
        const struct stats_grouping *grouping = &plan->groupings[i];
        struct group_value *value = &values[i];
        *value = (struct group_value){.word = (int64_t)be_get(key.data + 8 * i, 8)};
        if (value->word == STATS_BLANK)
            continue;
        if (grouping_is_text(grouping)) {
            value->text = bytes_at(texts.data, (size_t)value->word);
            texts = bytes_skip(texts, value->text.len);
        } else if (grouping->kind == BY_ITEM) {
            value->text = bytes_of(plan->items[value->word]->dataset->name);
        } else if (grouping->kind == BY_HOSPITAL || grouping->kind == BY_CHILD) {
            struct hospital_key hospital;
            be_put(hospital.bytes, (uint64_t)value->word, HOSPITAL_BYTES);
            if (hospitals_text(plan->db->hierarchy, &hospital, &value->text, err) != ST_OK)
                return err->status;
        }
    }
    return ST_OK;
}

/* A number, a boolean, a date or a time. A bare date and its midnight are one time. */
static void write_number(const struct stats_plan *plan, enum field_type type, unsigned decimals,
                         int64_t number, struct buffer *out)
{
    if (type == TYPE_TIME) {
        int32_t day = calendar_local_day(number, plan->utc_offset_minutes);
        if (number == calendar_midnight_ms(day, plan->utc_offset_minutes)) {
            type = TYPE_DATE;
            number = day;
        }
    }
    struct render_options options = {.utc_offset_minutes = plan->utc_offset_minutes};
    render_value_json(out, &(struct field){.type = type, .decimals = decimals},
                      (union value){.number = number}, &options);
}

static void write_group_value(const struct stats_plan *plan, const struct stats_grouping *grouping,
                              struct group_value value, struct buffer *out)
{
    const struct stats_input *input = &plan->inputs[grouping->input];
    int word = (int)value.word;
    switch (grouping->kind) {
    case BY_PATIENT:
        json_put_hex(out, NULL, value.text);
        break;
    case BY_TIME:
    case BY_DAY:
        write_number(plan, grouping->kind == BY_DAY ? TYPE_DATE : TYPE_TIME, 0, value.word, out);
        break;
    case BY_MONTH:
        buffer_printf(out, "\"%04d-%02d\"", word / 12, word % 12 + 1);
        break;
    case BY_QUARTER:
        buffer_printf(out, "\"%04d-Q%d\"", word / 12, word % 12 / 3 + 1);
        break;
    case BY_YEAR:
        buffer_printf(out, "\"%04d\"", word / 12);
        break;
    case BY_AGE_BAND:
        if (word == AGE_BAND_LAST)
            buffer_printf(out, "\"%d+\"", word);
        else
            buffer_printf(out, "\"%d-%d\"", word,
                          (word ? word + AGE_BAND_YEARS : AGE_BAND_FIRST) - 1);
        break;
    case BY_GRADE:
        json_text_string(out, bytes_of(grade_names[word][plan->labels]));
        break;
    case BY_NUMBER:
        write_number(plan, input->field->type, input->decimals, value.word, out);
        break;
    case BY_CODE:
    case BY_EACH_CODE:
        buffer_add(out, input->codes.entries[word].key);
        break;
    default:
        json_text_string(out, value.text);
    }
}

/* Rounded half away from zero. */
static void write_average(const struct running_summary *summary, unsigned decimals,
                          struct buffer *out)
{
    unsigned places = MAX(decimals, AVERAGE_DECIMALS);
    wide_sum twice = 2 * summary->sum * power_of_ten(places - decimals) / summary->count;
    json_text_decimal(out, (twice + (twice < 0 ? -1 : 1)) / 2, places);
}

static int compare_tallies(const void *left, const void *right)
{
    const struct value_tally *a = left;
    const struct value_tally *b = right;
    return (a->value > b->value) - (a->value < b->value);
}

/* Interpolates between the two nearest values, as SQL's percentile_cont does. */
static void write_percentile(const struct running_summary *summary, unsigned per_mille,
                             unsigned decimals, struct buffer *out)
{
    struct value_tally *sorted = mem_resize(NULL, summary->tally_count, sizeof *sorted);
    size_t count = 0;
    for (size_t i = 0; i < summary->tally_slots; i++)
        if (summary->tallies[i].count)
            sorted[count++] = summary->tallies[i];
    qsort(sorted, count, sizeof *sorted, compare_tallies);

    uint64_t position = (summary->count - 1) * per_mille;
    uint64_t rank = position / 1000;
    const struct value_tally *low = sorted;
    for (; rank >= low->count; low++)
        rank -= low->count;
    wide_sum scaled = (wide_sum)low->value * 1000;
    if (position % 1000 && rank + 1 == low->count)
        scaled += ((wide_sum)low[1].value - low->value) * (position % 1000);
    json_text_decimal(out, scaled, decimals + PER_MILLE_DECIMALS);
    free(sorted);
}

static void write_measure(const struct stats_part *part, const struct stats_measure *measure,
                          uint64_t *group, struct buffer *out)
{
    if (measure->kind == MEASURE_RECORDS || measure->kind == MEASURE_PATIENTS) {
        json_put_number(out, NULL,
                        group[measure->kind == MEASURE_RECORDS ? GROUP_RECORDS : GROUP_PATIENTS]);
        return;
    }
    const struct stats_plan *plan = part->plan;
    const struct running_summary *summary =
        &groups_summaries(&part->groups, group)[measure->summary];
    const struct stats_input *input = &plan->inputs[plan->summaries[measure->summary].input];
    if (measure->kind == MEASURE_COUNT)
        json_text_decimal(out, (int64_t)summary->count, 0);
    else if (!summary->count)
        json_put_null(out, NULL);
    else if (measure->kind == MEASURE_SUM)
        json_text_decimal(out, summary->sum, input->decimals);
    else if (measure->kind == MEASURE_AVG)
        write_average(summary, input->decimals, out);
    else if (measure->kind == MEASURE_PERCENTILE)
        write_percentile(summary, measure->per_mille, input->decimals, out);
    else
        write_number(plan, input->field->type, input->decimals,
                     measure->kind == MEASURE_MIN ? summary->min : summary->max, out);
}

static void write_group(const struct stats_part *part, const struct group_value *values,
                        uint64_t *group, struct buffer *out)
{
    const struct stats_plan *plan = part->plan;
    json_put_object(out, NULL);
    for (size_t i = 0; i < plan->grouping_count; i++) {
        json_put_key(out, plan->groupings[i].name);
        if (values[i].word == STATS_BLANK)
            json_put_null(out, NULL);
        else
            write_group_value(plan, &plan->groupings[i], values[i], out);
    }
    for (size_t i = 0; i < plan->measure_count; i++) {
        json_put_key(out, plan->measures[i].name);
        write_measure(part, &plan->measures[i], group, out);
    }
    json_end_object(out);
}

/* Bytes that sort as the values do, blanks last. */
static void write_sort_key(const struct stats_plan *plan, const struct group_value *values,
                           struct buffer *out)
{
    for (size_t i = 0; i < plan->grouping_count; i++) {
        if (values[i].text.data) {
            buffer_add_byte(out, 0);
            buffer_add(out, values[i].text);
            buffer_add_byte(out, 0);
        } else {
            const int64_t *number = values[i].word == STATS_BLANK ? NULL : &values[i].word;
            sortable_put(buffer_extend(out, SORTABLE_BYTES), number, false);
        }
    }
}

enum status stats_json_write(const struct stats_part *part, struct buffer *out, struct error *err)
{
    const struct stats_plan *plan = part->plan;
    size_t count = part->groups.rows.count;
    struct arena arena = {0};
    struct buffer sort_key = {0};
    struct sort_item *order = arena_zeroed(&arena, count, sizeof *order);
    struct group_value *values = arena_zeroed(&arena, count * plan->grouping_count, sizeof *values);
    enum status st = ST_OK;
    for (uint32_t i = 0; i < count; i++) {
        struct group_value *own = values + i * plan->grouping_count;
        st = read_key(plan, part->groups.rows.entries[i].key, own, err);
        if (st != ST_OK)
            goto out;
        sort_key.len = 0;
        write_sort_key(plan, own, &sort_key);
        struct bytes key = arena_copy(&arena, buffer_bytes(&sort_key));
        order[i] = (struct sort_item){.key = key.data, .len = (uint32_t)key.len, .tag = i};
    }
    sort_items(order, count);

    json_put_array(out, NULL);
    for (size_t i = 0; i < count; i++)
        write_group(part, values + order[i].tag * plan->grouping_count,
                    part->groups.rows.entries[order[i].tag].value, out);
    json_end_array(out);
out:
    buffer_free(&sort_key);
    arena_free(&arena);
    return st;
}
