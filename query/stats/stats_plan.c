#include "query/stats/stats_plan.h"

#include <ctype.h>

#include "base/text.h"
#include "base/words.h"
#include "query/scan/criterion.h"

/* In the order of enum grouping_kind, and of enum measure_kind from MEASURE_COUNT. */
#define GROUPING_WORDS "item hospital child patient time day month quarter year age_band grade"
#define FUNCTION_WORDS "count sum min max avg median"

struct ranked_code {
    uint32_t rank;
    struct bytes meaning;
};

static void bind_source(struct stats_plan *plan, struct stats_input *input,
                        struct stats_source *source)
{
    const struct field *field = source->column.field;
    source->factor = power_of_ten(input->decimals - field->decimals);
    if (!field->codes)
        return;
    uint32_t *ranks = arena_zeroed(&plan->arena, field->codes->count, sizeof *ranks);
    for (size_t i = 0; i < field->codes->count; i++) {
        bool added;
        const struct code *code = &field->codes->codes[i];
        struct bytes meaning = code->text[plan->labels == LABELS_EN ? LABELS_EN : LABELS_ZH];
        struct ranked_code *ranked = map_add(&input->codes, code->json[plan->labels], &added);
        if (added)
            *ranked = (struct ranked_code){(uint32_t)input->codes.count - 1, meaning};
        input->codes_clash |= !bytes_equal(ranked->meaning, meaning);
        ranks[i] = ranked->rank;
    }
    source->ranks = ranks;
}

static enum status find_input(struct stats_plan *plan, struct bytes name, size_t *position,
                              struct error *err)
{
    for (*position = 0; *position < plan->input_count; ++*position)
        if (bytes_is(name, plan->inputs[*position].field->name))
            return ST_OK;

    struct stats_input *input = &plan->inputs[plan->input_count++];
    input->codes.value_size = sizeof(struct ranked_code);
    const struct dataset *first = NULL;
    for (size_t i = 0; i < DATASET_LIMIT; i++) {
        struct stats_item *item = plan->items[i];
        struct column column;
        if (item && !first)
            first = item->dataset;
        if (!item || !indexes_find_column(plan->db, item->dataset, name, &column))
            continue;
        if (input->field && input->field->type != column.field->type) {
            error_set(err, ST_BAD_REQUEST, "%s has different types in different items",
                      column.field->name);
            return error_hint(err, "Choose one with item=.");
        }
        item->sources[*position].column = column;
        input->item_count++;
        input->field = input->field ? input->field : column.field;
        input->decimals = MAX(input->decimals, column.field->decimals);
    }
    if (!input->field)
        return column_unknown(first, name, err);

    for (size_t i = 0; i < DATASET_LIMIT; i++)
        if (plan->items[i] && plan->items[i]->sources[*position].column.field)
            bind_source(plan, input, &plan->items[i]->sources[*position]);
    buffer_printf(&plan->fields, ",%s", input->field->name);
    return ST_OK;
}

static enum status group_by_field(struct stats_plan *plan, struct stats_grouping *grouping,
                                  struct error *err)
{
    if (find_input(plan, grouping->name, &grouping->input, err) != ST_OK)
        return err->status;
    const struct field *field = plan->inputs[grouping->input].field;
    if (field->type == TYPE_EXTRA)
        return error_set(err, ST_BAD_REQUEST, "cannot group by %s", field->name);
    grouping->kind = field->type == TYPE_TEXT    ? BY_TEXT
                     : field->type == TYPE_CODE  ? BY_CODE
                     : field->type == TYPE_CODES ? BY_EACH_CODE
                     : field->type == TYPE_GROUP ? BY_EACH_ENTRY
                                                 : BY_NUMBER;
    return ST_OK;
}

static enum status add_grouping(struct stats_plan *plan, struct bytes name, struct error *err)
{
    for (size_t i = 0; i < plan->grouping_count; i++)
        if (bytes_equal(plan->groupings[i].name, name))
            return ST_OK;
    if (plan->grouping_count == STATS_MAX_ASKED_GROUPINGS)
        return error_set(err, ST_BAD_REQUEST, "there are more than %d", STATS_MAX_ASKED_GROUPINGS);
    struct stats_grouping *grouping = &plan->groupings[plan->grouping_count++];
    grouping->name = name;
    unsigned kind;
    const struct field *field = plan->item ? dataset_field(plan->item, name) : NULL;
    if ((field && field->number >= FIELD_FIRST_OWN) || !words_find(GROUPING_WORDS, name, &kind))
        return group_by_field(plan, grouping, err);
    grouping->kind = kind;
    if (kind == BY_AGE_BAND)
        return find_input(plan, bytes_of(age_field.name), &grouping->input, err);
    if (kind == BY_GRADE &&
        (find_input(plan, bytes_of("systolic"), &grouping->input, err) != ST_OK ||
         find_input(plan, bytes_of("diastolic"), &grouping->diastolic_input, err) != ST_OK ||
         plan->inputs[grouping->input].field->type != TYPE_NUMBER ||
         plan->inputs[grouping->diastolic_input].field->type != TYPE_NUMBER))
        return error_set(err, ST_BAD_REQUEST, "grade needs an item with both pressures");
    return ST_OK;
}

/* p0 to p100, with at most one decimal. */
static bool read_percentile(struct bytes word, unsigned *per_mille)
{
    if (word.len < 2 || word.len > 5 || word.data[0] != 'p' || !isdigit(word.data[1]))
        return false;
    bool has_decimal = word.data[word.len - 2] == '.';
    unsigned number = 0;
    for (size_t i = 1; i < word.len; i++) {
        if (isdigit(word.data[i]))
            number = 10 * number + (word.data[i] - '0');
        else if (!has_decimal || i != word.len - 2)
            return false;
    }
    *per_mille = has_decimal ? number : 10 * number;
    return *per_mille <= 1000;
}

static bool can_measure(enum measure_kind kind, enum field_type type)
{
    if (kind == MEASURE_COUNT || type == TYPE_NUMBER)
        return true;
    if (kind == MEASURE_MIN || kind == MEASURE_MAX)
        return type == TYPE_DATE || type == TYPE_TIME;
    return type == TYPE_BOOLEAN && kind != MEASURE_PERCENTILE;
}

static enum status measure_field(struct stats_plan *plan, struct stats_measure *measure,
                                 struct bytes function, struct bytes name, struct error *err)
{
    size_t input;
    if (find_input(plan, name, &input, err) != ST_OK)
        return err->status;
    const struct field *field = plan->inputs[input].field;
    if (!can_measure(measure->kind, field->type)) {
        error_set(err, ST_BAD_REQUEST, "cannot take the %.*s of %s, which is not a number",
                  BYTES_ARGS(function), field->name);
        return error_hint(err, "Count it, or group by it.");
    }
    while (measure->summary < plan->summary_count &&
           plan->summaries[measure->summary].input != input)
        measure->summary++;
    plan->summary_count = MAX(plan->summary_count, measure->summary + 1);
    struct stats_summary *summary = &plan->summaries[measure->summary];
    summary->input = input;
    summary->is_text = field_holds_text(field);
    summary->tallies |= measure->kind == MEASURE_PERCENTILE;
    return ST_OK;
}

static enum status add_measure(struct stats_plan *plan, struct bytes name, struct error *err)
{
    for (size_t i = 0; i < plan->measure_count; i++)
        if (bytes_equal(plan->measures[i].name, name))
            return ST_OK;
    if (plan->measure_count == STATS_MAX_MEASURES)
        return error_set(err, ST_BAD_REQUEST, "there are more than %d", STATS_MAX_MEASURES);
    struct stats_measure *measure = &plan->measures[plan->measure_count++];
    *measure = (struct stats_measure){.name = name, .per_mille = 500};
    if (bytes_is(name, "count") || bytes_is(name, "count(*)") || bytes_is(name, "patients")) {
        measure->kind = bytes_is(name, "patients") ? MEASURE_PATIENTS : MEASURE_RECORDS;
        return ST_OK;
    }

    const uint8_t *open = name.len ? memchr(name.data, '(', name.len) : NULL;
    struct bytes function = bytes_at(name.data, open ? (size_t)(open - name.data) : 0);
    unsigned position = MEASURE_PERCENTILE - MEASURE_COUNT;
    if (!open || name.data[name.len - 1] != ')' ||
        !(words_find(FUNCTION_WORDS, function, &position) ||
          read_percentile(function, &measure->per_mille))) {
        error_set(err, ST_BAD_REQUEST, "there is no such measure");
        return error_hint(err, "Use count, patients, or one of count, sum, min, max, avg, median "
                               "and p0 to p100 with a field, as in avg(systolic).");
    }
    measure->kind = MEASURE_COUNT + position;
    return measure_field(plan, measure, function,
                         text_trim(bytes_at(open + 1, name.len - function.len - 2)), err);
}

static enum status add_each(struct stats_plan *plan, const char *parameter, struct bytes list,
                            enum status (*add)(struct stats_plan *, struct bytes, struct error *),
                            struct error *err)
{
    for (struct bytes name; list.len && comma_list_next(&list, &name);)
        if (add(plan, name, err) != ST_OK)
            return error_prefix(err, "in %s", parameter);
    return ST_OK;
}

enum status stats_plan_make(struct stats_plan *plan, struct database *db,
                            const struct dataset *item, const struct stats_question *question,
                            struct error *err)
{
    plan->db = db;
    plan->item = item;
    plan->labels = question->labels;
    plan->top = question->top;
    plan->utc_offset_minutes = store_utc_offset_minutes(db->store);
    buffer_add_text(&plan->fields, "time");
    for (const struct dataset *dataset = NULL; (dataset = schema_next(db->schema, dataset));) {
        if (item && item->number != dataset->number)
            continue;
        plan->items[dataset->number] = arena_zeroed(&plan->arena, 1, sizeof(struct stats_item));
        plan->items[dataset->number]->dataset = dataset;
    }
    struct bytes measures = question->measures.len ? question->measures : bytes_of("count");
    if (add_each(plan, "group_by", question->group_by, add_grouping, err) != ST_OK)
        return err->status;
    return add_each(plan, "measures", measures, add_measure, err);
}

void stats_plan_separate_items(struct stats_plan *plan)
{
    bool pools = false;
    for (size_t i = 0; i < plan->input_count; i++)
        pools |= plan->inputs[i].codes_clash;
    for (size_t i = 0; i < plan->summary_count; i++)
        pools |= plan->inputs[plan->summaries[i].input].item_count > 1;
    for (size_t i = 0; i < plan->grouping_count; i++)
        pools &= plan->groupings[i].kind != BY_ITEM;
    if (pools)
        plan->groupings[plan->grouping_count++] =
            (struct stats_grouping){.name = bytes_of("item"), .kind = BY_ITEM};
}

void stats_plan_free(struct stats_plan *plan)
{
    for (size_t i = 0; i < plan->input_count; i++)
        map_free(&plan->inputs[i].codes);
    buffer_free(&plan->fields);
    arena_free(&plan->arena);
}
