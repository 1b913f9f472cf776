/* Binding a header row to fields. */
#include "base/text.h"
#include "schema/drugs.h"
#include "schema/guard.h"
#include "schema/table_plan.h"
#include "schema/text_cursor.h"

enum {
    FIRST_UNNUMBERED_ENTRY = 1000,
    PERIOD_HEADING_BYTES = 100,
    BETTER_ITEM_LEAD = 2, /* one stray column, such as a note, says nothing about the item */
};

static struct value_source source_of(const struct rules *rules, const struct dataset *item,
                                     const struct raw *cell, struct arena *arena)
{
    return draft_source(rules, item, text_trim(cell->name), text_trim(cell->text), arena);
}

/* Ticks are left out: their headings are labels, which rows of data hold too. */
static size_t score(const struct rules *rules, const struct dataset *item, const struct raw *cells,
                    size_t count)
{
    struct arena arena = {0};
    struct field_set named = {0};
    size_t total = 0;
    for (size_t i = 0; i < MIN(count, (size_t)TABLE_COLUMN_LIMIT); i++) {
        if (!cells[i].text.len && !cells[i].name.len)
            continue;
        struct heading heading = source_of(rules, item, &cells[i], &arena).heading;
        struct sheet_period period;
        struct bytes rest = cells[i].text;
        if (!heading.kind && !text_starts_with_digit(rest) && rest.len <= PERIOD_HEADING_BYTES)
            rest = sheet_remove_period(rest, &period, &arena);
        if (rest.data != cells[i].text.data)
            heading = heading_find(item, BYTES_NONE, rest, &arena);
        if (!heading.kind) {
            struct bytes key = heading_key(rest, &arena);
            const char *meaning = sheet_word("columns", key);
            total += sheet_word("event_dates", key) ||
                     (meaning && (!strcmp(meaning, "measure") || !strcmp(meaning, "value")));
        }
        arena_reset(&arena);
        if (heading.kind != HEADING_VALUE)
            continue;
        total += heading.member || !field_set_has(&named, heading.field->number);
        field_set_add(&named, heading.field->number);
    }
    arena_free(&arena);
    return total;
}

static const struct dataset *best_item(const struct rules *rules, const struct raw *cells,
                                       size_t count, size_t *best_score)
{
    const struct dataset *best = draft_default_item(rules);
    *best_score = score(rules, best, cells, count);
    for (const struct dataset *item = NULL; (item = schema_next(rules->schema, item));) {
        size_t total = item == best ? 0 : score(rules, item, cells, count);
        if (total > *best_score) {
            *best_score = total;
            best = item;
        }
    }
    return best;
}

size_t table_score_header(const struct rules *rules, const struct raw *cells, size_t count)
{
    size_t total = 0;
    if (rules->item)
        return score(rules, rules->item, cells, count);
    best_item(rules, cells, count, &total);
    return total;
}

static bool is_single(const struct heading *heading)
{
    return heading->kind == HEADING_VALUE && heading->field->type != TYPE_GROUP;
}

/* A column that gives way keeps its field but loses its kind. */
static void drop_outranked(struct value_source *sources, size_t count)
{
    unsigned least[FIELD_LIMIT];
    memset(least, 0xff, sizeof least);
    for (size_t i = 0; i < count; i++) {
        const struct heading *heading = &sources[i].heading;
        if (is_single(heading))
            least[heading->field->number] = MIN(least[heading->field->number], heading->rank);
    }
    for (size_t i = 0; i < count; i++) {
        struct heading *heading = &sources[i].heading;
        if (!is_single(heading))
            continue;
        /* Mapping one half of a date and a time must not displace the other. */
        unsigned allowed =
            MAX(least[heading->field->number], heading->field->type == TYPE_TIME ? 1U : 0U);
        if (heading->rank > allowed)
            heading->kind = HEADING_UNKNOWN;
    }
}

/* Under "name, dose, name, dose" an entry ends where one of its members comes again. */
static void number_entries(struct value_source *sources, size_t count)
{
    unsigned next_entry = FIRST_UNNUMBERED_ENTRY;
    const struct heading *previous = NULL;
    uint32_t taken = 0;
    for (size_t i = 0; i < count; i++) {
        struct heading *heading = &sources[i].heading;
        bool is_part = heading->member || heading->kind == HEADING_USAGE;
        if (!is_part && !heading->entry)
            continue;
        uint32_t members = heading->member ? 1U << heading->member->number
                           : is_part       ? 1U << DRUG_TIMES
                                           : 1U << DRUG_NAME;
        bool continues = previous && previous->field == heading->field && !(taken & members);
        if (!heading->entry)
            heading->entry = continues ? previous->entry : next_entry++;
        taken = (continues && heading->entry == previous->entry ? taken : 0) | members;
        previous = heading;
    }
}

/* Whether the event takes the column as that field. Beside visits it leaves them what is theirs. */
static bool event_reads(const struct table_plan *plan, const struct column_plan *column,
                        const struct field *field, bool is_enrolment)
{
    if (!field || column->purpose == PURPOSE_PATIENT)
        return field;
    if ((column->purpose && column->purpose < PURPOSE_STATUS) || column->visit != NO_VISIT ||
        field->number < FIELD_FIRST_OWN || !strcmp(field->name, "event"))
        return false;
    if (!strcmp(field->name, "programme") || !strcmp(field->name, "note"))
        return !plan->visit_count || !is_enrolment || field->type != TYPE_TEXT;
    return is_enrolment == (strcmp(field->name, "reason") != 0);
}

/* With NO_VISIT it is an event's: the enrolment's if that is not bound yet. */
static const struct binding *add_binding(struct table *table, const struct dataset *item,
                                         size_t visit)
{
    struct table_plan *plan = table->plan;
    struct binding *binding = &plan->bindings[plan->binding_count++];
    binding->dataset = item;
    binding->sources = arena_zeroed(plan->arena, table->column_count, sizeof *binding->sources);
    for (size_t i = 0; i < table->column_count; i++) {
        const struct column_plan *column = &plan->columns[i];
        struct value_source source = source_of(&plan->rules, item, &column->heading, plan->arena);
        bool is_read = visit == NO_VISIT
                           ? event_reads(plan, column, source.heading.field, !plan->enrolment)
                           : column->purpose < PURPOSE_MEASURE &&
                                 (column->visit == visit ||
                                  (column->visit == NO_VISIT &&
                                   (column->purpose || !heading_is_read(&column->source.heading))));
        if (is_read)
            binding->sources[i] = source;
    }
    drop_outranked(binding->sources, table->column_count);
    number_entries(binding->sources, table->column_count);

    const struct field **fields =
        arena_zeroed(plan->arena, plan->default_count, sizeof(struct field *));
    for (size_t i = 0; i < plan->default_count; i++)
        fields[i] = dataset_field(item, draft_default(&plan->rules, i)->name);
    binding->default_fields = fields;
    return binding;
}

static const char *describe_target(const struct heading *heading, struct arena *arena)
{
    if (heading->kind == HEADING_ZONE)
        return "timezone";
    const char *name = heading->field->name;
    if (heading->kind == HEADING_TICK)
        return arena_printf(
            arena, "%s[%.*s]", name,
            BYTES_ARGS(heading->field->codes->codes[heading->code].text[LABELS_NONE]));
    if (heading->entry >= FIRST_UNNUMBERED_ENTRY)
        name = arena_printf(arena, "%s[]", name);
    else if (heading->entry)
        name = arena_printf(arena, "%s[%u]", name, heading->entry);
    if (heading->kind == HEADING_USAGE)
        return arena_printf(arena, "%s.usage", name);
    return heading->member ? arena_printf(arena, "%s.%s", name, heading->member->name) : name;
}

/* The name of a column that tells how to read its row, which a mapping may use too; or NULL. */
static const char *describe_purpose(const struct column_plan *column, struct arena *arena)
{
    if (column->purpose == PURPOSE_EVENT_DATE)
        return arena_printf(arena, "%s_date", column->meaning);
    if (column->purpose == PURPOSE_FLAG)
        return !strcmp(column->meaning, "deleted") ? "deleted"
                                                   : arena_printf(arena, "is_%s", column->meaning);
    return column->purpose >= PURPOSE_MEASURE && column->purpose != PURPOSE_REMARK ? column->meaning
                                                                                   : NULL;
}

static void describe_column(struct table *table, size_t index, bool is_export)
{
    const struct table_plan *plan = table->plan;
    struct table_column *column = &table->columns[index];
    column->mapped = plan->columns[index].source.mapped;
    size_t visit = plan->columns[index].visit;
    const struct field *field = plan->columns[index].source.heading.field;
    column->is_read_in_context =
        plan->columns[index].purpose == PURPOSE_REMARK ||
        (visit != NO_VISIT &&
         (plan->visits[visit].time_column == index || (field && field->not_before_time)) &&
         (plan->visit_count > 1 || plan->title.period.year || plan->visits->period.year));
    const struct heading *heading = &plan->bindings[0].sources[index].heading;
    for (const struct binding *other = plan->bindings + 1;
         !heading_is_read(heading) && other < plan->bindings + plan->binding_count; other++) {
        /* A remark beside visits is their unknown column, unless it happens to tell of an event. */
        bool is_rare = other == plan->ending ? plan->visit_count
                                             : other == plan->enrolment && !plan->has_enrolments;
        if (!is_rare && other->sources[index].heading.field &&
            (!heading->field || heading_is_read(&other->sources[index].heading)))
            heading = &other->sources[index].heading;
    }

    if ((column->field = describe_purpose(&plan->columns[index], plan->arena))) {
        column->use = COLUMN_FIELD;
        table->field_count++;
    } else if (heading_is_read(heading)) {
        column->use = COLUMN_FIELD;
        column->field = describe_target(heading, plan->arena);
        if (heading->unit && heading->unit->number != 1000000)
            column->note = arena_printf(plan->arena, "converted from %s", heading->unit->text);
        table->field_count++;
    } else if (table_heading_is_rejected(column->heading) ||
               (is_export && draft_name_is_exported(column->heading))) {
        column->use = COLUMN_IGNORED;
    } else if (heading->kind == HEADING_AMBIGUOUS) {
        column->use = COLUMN_AMBIGUOUS;
        column->note = "this heading has several meanings; say which with --map COLUMN=FIELD";
    } else if (heading->field) {
        column->use = COLUMN_DOUBLED;
        column->note = arena_printf(plan->arena, "another column gives %s", heading->field->name);
    } else {
        column->use = column->heading.len ? COLUMN_UNKNOWN : COLUMN_UNNAMED;
    }
}

/* Sets each column's heading, and a name for it under `extra` that no other column has. */
static void name_columns(struct table *table, const struct raw *headings)
{
    struct arena *arena = table->plan->arena;
    struct map used = {.value_size = 1};
    for (size_t i = 0; i < table->column_count; i++) {
        struct bytes upper = text_trim(headings[i].name);
        struct bytes lower = guard_remove(text_trim(headings[i].text));
        if (bytes_equal(upper, lower))
            upper = BYTES_NONE;
        struct bytes name =
            bytes_of(arena_printf(arena, "%.*s%s%.*s", BYTES_ARGS(upper),
                                  upper.len && lower.len ? " " : "", BYTES_ARGS(lower)));
        table->columns[i].heading = name;
        if (!name.len)
            name = bytes_of(arena_printf(arena, "column %zu", i + 1));
        while (map_find(&used, name))
            name = bytes_of(arena_printf(arena, "%.*s (column %zu)", BYTES_ARGS(name), i + 1));
        *(char *)map_add(&used, name, NULL) = 1;
        table->columns[i].extra_name = name;
    }
    map_free(&used);
}

static bool item_is_stated(const struct table_plan *plan)
{
    bool stated = plan->rules.item;
    for (size_t i = 0; i < plan->default_count; i++)
        stated |= bytes_is(draft_default(&plan->rules, i)->name, "item");
    return stated;
}

static bool has_column(const struct table *table, const struct dataset *item,
                       const struct raw *headings, unsigned number)
{
    struct table_plan *plan = table->plan;
    for (size_t i = 0; i < table->column_count; i++) {
        struct sheet_period period;
        struct bytes rest = sheet_remove_period(table->columns[i].heading, &period, plan->arena);
        if (source_of(&plan->rules, item, &headings[i], plan->arena).heading.field ==
                item->fields[number] ||
            heading_find(item, BYTES_NONE, rest, plan->arena).field == item->fields[number])
            return true;
    }
    return false;
}

/* Another item than the default is taken only if two things speak for it: the headings and the
 * title, or the headings and the default's lack of a date. With one, `better_item` asks. */
static const struct dataset *choose_item(struct table *table, const struct raw *headings)
{
    struct table_plan *plan = table->plan;
    const struct rules *rules = &plan->rules;
    const struct dataset *usual = draft_default_item(rules);
    size_t best_score = 0, count = table->column_count;
    size_t usual_score = score(rules, usual, headings, count);
    const struct dataset *titled = schema_find(rules->schema, bytes_of(plan->title.item));
    if (titled && titled != usual && has_column(table, titled, headings, FIELD_TIME)) {
        if (score(rules, titled, headings, count) + titled->device_clock > usual_score)
            return titled;
        plan->better_item = titled;
        return usual;
    }
    const struct dataset *best = best_item(rules, headings, count, &best_score);
    bool leads = best_score >= usual_score + BETTER_ITEM_LEAD;
    if (best == usual ||
        (best->number == DATASET_EVENT &&
         !has_column(table, best, headings, dataset_field(best, bytes_of("event"))->number)))
        return usual;
    bool only_it_is_dated = has_column(table, best, headings, FIELD_TIME) &&
                            !has_column(table, usual, headings, FIELD_TIME);
    if (leads && only_it_is_dated && has_column(table, best, headings, FIELD_ID_NUMBER))
        return best;
    if (leads || only_it_is_dated)
        plan->better_item = best;
    return usual;
}

static void add_bindings(struct table *table, const struct dataset *item)
{
    struct table_plan *plan = table->plan;
    for (size_t i = 0; i < plan->visit_count; i++)
        add_binding(table, item, i);
    for (const struct dataset *other = NULL;
         plan->item_column != SIZE_MAX && (other = schema_next(plan->rules.schema, other));)
        if (other->number != item->number)
            add_binding(table, other, 0);
    if (!plan->has_events)
        return;
    const struct dataset *events = schema_dataset(plan->rules.schema, DATASET_EVENT);
    plan->enrolment = add_binding(table, events, NO_VISIT);
    plan->ending = add_binding(table, events, NO_VISIT);
}

struct table *table_bind(const struct rules *rules, const struct raw *headings, size_t count,
                         struct arena *arena)
{
    return table_bind_titled(rules, BYTES_NONE, headings, count, arena);
}

struct table *table_bind_titled(const struct rules *rules, struct bytes title,
                                const struct raw *headings, size_t count, struct arena *arena)
{
    struct table_plan *plan = arena_alloc(arena, sizeof *plan);
    *plan = (struct table_plan){.rules = *rules, .arena = arena, .item_column = SIZE_MAX};
    plan->headings_given = count;
    while (plan->headings_given > TABLE_COLUMN_LIMIT &&
           !headings[plan->headings_given - 1].text.len)
        plan->headings_given--;
    count = MIN(count, (size_t)TABLE_COLUMN_LIMIT);
    while (draft_default(rules, plan->default_count))
        plan->default_count++;
    plan->bindings = arena_alloc(arena, DATASET_LIMIT * sizeof *plan->bindings);
    struct table *table = arena_alloc(arena, sizeof *table);
    *table = (struct table){.columns = arena_zeroed(arena, count, sizeof *table->columns),
                            .column_count = count,
                            .plan = plan};
    name_columns(table, headings);
    /* A vendor's own `id` or `patient` column is data, so it takes all three to mark an export. */
    size_t exported = 0;
    for (size_t i = 0; i < count; i++) {
        exported += draft_name_is_exported(table->columns[i].heading);
        if (bytes_starts_with(table->columns[i].heading, bytes_of(TABLE_REJECTED_TITLE)))
            title = table->columns[i].heading;
    }
    plan->title = sheet_read_title(title, arena);
    table->title = plan->title.summary;

    const struct dataset *item = draft_default_item(rules);
    bool is_stated = item_is_stated(plan) || has_column(table, item, headings, FIELD_ITEM);
    if (!is_stated)
        item = choose_item(table, headings);
    table_find_shape(table, item, headings, is_stated);
    if (plan->has_enrolments && table_column_for(table, PURPOSE_VILLAGE) == SIZE_MAX)
        plan->village = arena_copy(arena, sheet_read_village(title));
    if (plan->village.len)
        table->title = arena_printf(arena, "%s %.*s", table->title, BYTES_ARGS(plan->village));
    if (!plan->visit_count || (plan->has_lent_time && !plan->title.item))
        plan->better_item = NULL;
    add_bindings(table, item);
    for (size_t i = 0; i < count; i++)
        describe_column(table, i, exported >= 3);
    return table;
}

static bool supplies(const struct table *table, const struct binding *binding, unsigned number)
{
    const struct field *field = binding->dataset->fields[number];
    for (size_t i = 0; i < table->column_count; i++) {
        const struct heading *heading = &binding->sources[i].heading;
        if (heading->kind && heading->field &&
            (heading->field == field || heading->field->pair == field))
            return true;
    }
    for (size_t i = 0; i < table->plan->default_count; i++)
        if (binding->default_fields[i] == field)
            return true;
    return false;
}

/* The first required field that no column or default gives, or NULL. */
static const struct field *first_lacking(const struct table *table, const struct binding *binding)
{
    const struct dataset *item = binding->dataset;
    for (size_t i = 0; i < item->field_count; i++) {
        const struct field *field = item->listed[i];
        bool is_given = binding == table->plan->enrolment &&
                        (field->type == TYPE_TIME || field->number >= FIELD_FIRST_OWN);
        if (field->required && !is_given && !supplies(table, binding, field->number))
            return field;
    }
    return NULL;
}

enum status table_check(const struct table *table, struct error *err)
{
    const struct table_plan *plan = table->plan;
    if (plan->headings_given > TABLE_COLUMN_LIMIT)
        return error_set(err, ST_BAD_REQUEST, "the table has more than %d columns",
                         TABLE_COLUMN_LIMIT);
    if (plan->better_item) {
        const char *usual = plan->bindings[0].dataset->name;
        error_set(err, ST_BAD_REQUEST, "the table's headings suit %s better than %s",
                  plan->better_item->name, usual);
        return error_hint(err, "Say which it holds: --item %s or --item %s.",
                          plan->better_item->name, usual);
    }
    if (plan->problem.status != ST_OK)
        return (*err = plan->problem).status;
    for (size_t i = 0; i < (plan->item_column == SIZE_MAX ? 1 : plan->binding_count); i++)
        if (!first_lacking(table, &plan->bindings[i]))
            return ST_OK;

    const struct field *field = first_lacking(table, &plan->bindings[0]);
    error_set(err, ST_BAD_REQUEST, "the table has no column for %s (%s)", field->name,
              field->label_zh);
    if (field->type == TYPE_TIME && plan->has_events &&
        (plan->title.event || table_column_for(table, PURPOSE_EVENT_DATE) != SIZE_MAX))
        return error_hint(err, "If the rows are visits, name their date with --map COLUMN=time. If "
                               "they are a roster or a list of deaths, say --item care_event, and "
                               "map its date to enrolled_date or died_date.");
    return error_hint(
        err, "Name the column with --map COLUMN=%s, or give one value for every row %s.",
        field->name,
        field->number == FIELD_HOSPITAL ? "with --hospital" : "as a mapping file's constant");
}

bool table_heading_is_rejected(struct bytes heading)
{
    return bytes_starts_with(heading, bytes_of(TABLE_REJECTED_TITLE)) ||
           bytes_is(heading, TABLE_REJECTED_ROW) || bytes_is(heading, TABLE_REJECTED_REASON) ||
           bytes_is(heading, TABLE_REJECTED_ROW_ZH) || bytes_is(heading, TABLE_REJECTED_REASON_ZH);
}
