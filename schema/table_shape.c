/* What a table's rows hold: which columns are visits, and which tell of the patient's care. */
#include "base/text.h"
#include "base/words.h"
#include "schema/table_plan.h"
#include "schema/text_cursor.h"

size_t table_column_for(const struct table *table, enum purpose purpose)
{
    for (size_t i = 0; i < table->column_count; i++)
        if (table->plan->columns[i].purpose == purpose)
            return i;
    return SIZE_MAX;
}

static const struct field *field_read_by(const struct column_plan *column)
{
    return heading_is_read(&column->source.heading) ? column->source.heading.field : NULL;
}

static bool gives_time(const struct column_plan *column)
{
    return field_read_by(column) && field_read_by(column)->type == TYPE_TIME;
}

static void read_heading(struct table_plan *plan, const struct dataset *item,
                         struct column_plan *column, struct raw heading)
{
    const struct mapped_column *mapped = column->source.mapped;
    column->heading = heading;
    column->source = draft_source(&plan->rules, item, text_trim(heading.name),
                                  text_trim(heading.text), plan->arena);
    if (mapped)
        column->source.mapped = mapped;
}

static struct raw heading_of(struct bytes text)
{
    return (struct raw){.kind = RAW_TEXT, .text = text};
}

/* What the column is mapped to; or else its heading, less an upper one that adds nothing. */
static struct bytes key_of(const struct column_plan *column, struct arena *arena)
{
    if (column->source.mapped)
        return heading_key(column->source.mapped->field, arena);
    struct bytes text = column->heading.text;
    if (!heading_is_neutral(column->heading.name, arena))
        return heading_key(
            bytes_of(arena_printf(arena, "%.*s%.*s", BYTES_ARGS(column->heading.name),
                                  BYTES_ARGS(text))),
            arena);
    for (const uint8_t *space; text.len && (space = memchr(text.data, ' ', text.len));) {
        struct bytes upper = bytes_at(text.data, (size_t)(space - text.data));
        if (!heading_is_neutral(upper, arena) || text_starts_with_letter(upper))
            break;
        text = bytes_skip(text, upper.len + 1);
    }
    return heading_key(text, arena);
}

static enum purpose purpose_of(struct column_plan *column, struct bytes key)
{
    static const char names[] =
        "measure value unit township village - care_end_date - care_status remark";
    unsigned position = 0;
    if ((column->meaning = sheet_word("event_dates", key)))
        return PURPOSE_EVENT_DATE;
    if ((column->meaning = sheet_word("event_flags", key)))
        return PURPOSE_FLAG;
    column->meaning = sheet_word("columns", key);
    return column->meaning && words_find(names, bytes_of(column->meaning), &position)
               ? PURPOSE_MEASURE + position
               : PURPOSE_UNKNOWN;
}

static bool periods_equal(const struct sheet_period *a, const struct sheet_period *b)
{
    return a->year == b->year && a->first_month == b->first_month &&
           a->last_month == b->last_month && a->ordinal == b->ordinal;
}

static bool is_marked(const struct sheet_period *period)
{
    return !periods_equal(period, &(struct sheet_period){0});
}

static size_t visit_of(const struct table_plan *plan, const struct sheet_period *period)
{
    for (size_t i = 0; i < plan->visit_count; i++)
        if (periods_equal(&plan->visits[i].period, period))
            return i;
    return NO_VISIT;
}

/* How many of the first `end` columns have this one's heading. */
static int count_alike(const struct table *table, size_t column, size_t end)
{
    int count = 0;
    for (size_t i = 0; i < end; i++)
        count += bytes_equal(table->columns[i].heading, table->columns[column].heading);
    return count;
}

/* The column as it would be in a visit of its own, and the period that would set that apart. A
 * heading that comes as often as the date's is numbered by its turn. */
static struct column_plan within_period(struct table *table, const struct dataset *item,
                                        size_t index, int turns, struct sheet_period *period)
{
    struct table_plan *plan = table->plan;
    struct column_plan column = plan->columns[index];
    const struct heading *whole = &column.source.heading;
    struct bytes rest = sheet_remove_period(table->columns[index].heading, period, plan->arena);
    /* A number in a heading that is known as it stands is a drug's, or part of a vendor's name. */
    if (whole->kind && !column.source.mapped && whole->rank < HEADING_RANK_PARTIAL)
        *period = (struct sheet_period){0};
    if (is_marked(period) && !column.source.mapped)
        read_heading(plan, item, &column, heading_of(rest));
    else if (!is_marked(period) && turns > 1 &&
             count_alike(table, index, table->column_count) == turns &&
             count_alike(table, index, index))
        period->ordinal = count_alike(table, index, index + 1);
    return column;
}

static bool is_alone(const struct sheet_period *periods, size_t count, size_t index)
{
    size_t alike = 0;
    for (size_t i = 0; i < count; i++)
        alike += periods_equal(&periods[i], &periods[index]);
    return alike == 1;
}

/* A period is a visit if it has a date. Without one, 血压2 may be a second measurement; and beside
 * 随访日期, a lone 首次随访日期 only tells of another row. */
static void find_visits(struct table *table, const struct dataset *item)
{
    struct table_plan *plan = table->plan;
    size_t count = table->column_count;
    struct column_plan *within = arena_alloc(plan->arena, count * sizeof *within);
    struct sheet_period *periods = arena_alloc(plan->arena, count * sizeof *periods);
    int turns = 0;
    for (size_t i = 0; i < count && !turns; i++)
        turns = gives_time(&plan->columns[i]) ? count_alike(table, i, count) : 0;
    for (size_t i = 0; i < count; i++)
        within[i] = within_period(table, item, i, turns, &periods[i]);
    for (size_t i = 0; i < MIN(count, (size_t)TABLE_COLUMN_LIMIT - 1); i++) {
        if (!gives_time(&within[i]) || visit_of(plan, &periods[i]) != NO_VISIT ||
            (turns == 1 && is_marked(&periods[i]) && is_alone(periods, count, i)))
            continue;
        if (plan->visit_count < TABLE_VISIT_LIMIT)
            plan->visits[plan->visit_count++] = (struct visit_plan){periods[i], i};
        else
            error_set(&plan->problem, ST_BAD_REQUEST, "a row may hold at most %d visits",
                      TABLE_VISIT_LIMIT);
    }
    bool is_past_first = false;
    for (size_t i = 0; i < count; i++) {
        size_t visit = visit_of(plan, &periods[i]);
        if (is_marked(&periods[i]) && visit != NO_VISIT) {
            plan->columns[i] = within[i];
            plan->columns[i].visit = visit;
            is_past_first = true;
        } else if (!is_marked(&periods[i]) && (!is_past_first || gives_time(&within[i]))) {
            plan->columns[i].visit = visit;
        }
    }
}

static bool gives_entries(const struct column_plan *column)
{
    return field_read_by(column) && field_read_by(column)->type == TYPE_GROUP;
}

/* The 2 of 药物名称2 may count drugs or visits, so its place decides. If such columns begin between
 * the visits' dates, each is of the visit that it follows. */
static void place_entries(struct table *table)
{
    struct table_plan *plan = table->plan;
    size_t first = 0;
    while (first < table->column_count && !gives_entries(&plan->columns[first]))
        first++;
    if (plan->visit_count < 2 || first < plan->visits[0].time_column ||
        first > plan->visits[1].time_column)
        return;
    for (size_t i = first; i < table->column_count; i++)
        if (gives_entries(&plan->columns[i]) && plan->columns[i].visit == NO_VISIT)
            plan->columns[i].visit = plan->columns[i - 1].visit;
}

static void settle_purpose(struct table *table, size_t index, bool is_one_visit)
{
    struct table_plan *plan = table->plan;
    struct column_plan *column = &plan->columns[index];
    const struct field *field = field_read_by(column);
    bool is_in_period = column->visit != NO_VISIT && is_marked(&plan->visits[column->visit].period);
    struct bytes key = key_of(column, plan->arena);
    if (!heading_is_read(&column->source.heading)) {
        column->purpose =
            index + 1 < TABLE_COLUMN_LIMIT ? purpose_of(column, key) : PURPOSE_UNKNOWN;
        if ((column->purpose == PURPOSE_STATUS || bytes_is(key, "deleted")) &&
            sheet_word("valid_flags", heading_key(column->heading.text, plan->arena))) {
            column->purpose = PURPOSE_FLAG;
            column->meaning = "deleted";
            column->says_valid = true;
        }
        column->dates_first_visit = sheet_word("first_visit_dates", key);
        column->visit = is_in_period ? column->visit : NO_VISIT;
    } else if (field && field->number < FIELD_FIRST_OWN && field->type != TYPE_TIME) {
        column->purpose = is_in_period ? PURPOSE_VISIT : PURPOSE_PATIENT;
        column->visit = is_in_period ? column->visit : NO_VISIT;
    } else if (is_one_visit) {
        bool is_remark = plan->item->number == DATASET_EVENT && index + 1 < TABLE_COLUMN_LIMIT &&
                         purpose_of(column, key) >= PURPOSE_STATUS;
        column->purpose = is_remark ? purpose_of(column, key) : PURPOSE_VISIT;
        column->visit = 0;
    } else if (!is_in_period && (!field || sheet_word("every_visit", bytes_of(field->name)))) {
        column->purpose = PURPOSE_VISIT;
        column->visit = NO_VISIT;
    } else if (column->visit != NO_VISIT) {
        column->purpose = PURPOSE_VISIT;
    }
}

static void find_details(struct table *table)
{
    struct table_plan *plan = table->plan;
    plan->details = arena_alloc(plan->arena, table->column_count * sizeof *plan->details);
    for (size_t i = 0; i < MIN(table->column_count, (size_t)TABLE_COLUMN_LIMIT - 1); i++) {
        const struct field *field = field_read_by(&plan->columns[i]);
        if (field && (field->number == FIELD_NAME || field->number == FIELD_PHONE ||
                      field->number == FIELD_ADDRESS))
            plan->details[plan->detail_count++] = i;
    }
}

static void drop_purposes(struct table *table, enum purpose first, enum purpose last)
{
    for (struct column_plan *column = table->plan->columns;
         column < table->plan->columns + table->column_count; column++)
        if (column->purpose >= first && column->purpose <= last &&
            !(column->purpose == PURPOSE_FLAG && !strcmp(column->meaning, "deleted")))
            column->purpose = PURPOSE_UNKNOWN;
}

/* Some kinds of table use headings that would be too vague in any other. */
static void lend_headings(struct table *table, const struct dataset *item, const char *list)
{
    struct table_plan *plan = table->plan;
    for (size_t i = 0; i < table->column_count; i++) {
        struct column_plan *column = &plan->columns[i];
        const char *name = sheet_word(list, key_of(column, plan->arena));
        if (!name || column->source.heading.kind)
            continue;
        read_heading(plan, item, column, heading_of(bytes_of(name)));
        column->purpose = PURPOSE_PATIENT;
        plan->has_lent_time |= gives_time(column);
    }
}

static void settle_measures(struct table *table, const struct dataset *item)
{
    struct table_plan *plan = table->plan;
    table->has_one_value_a_row = table_column_for(table, PURPOSE_MEASURE) != SIZE_MAX &&
                                 table_column_for(table, PURPOSE_VALUE) != SIZE_MAX &&
                                 plan->visit_count <= 1 && plan->item_column == SIZE_MAX;
    for (size_t i = 0; i < table->column_count; i++) {
        const struct field *field = field_read_by(&plan->columns[i]);
        table->has_one_value_a_row &= !field || field->type != TYPE_NUMBER;
    }
    if (!table->has_one_value_a_row)
        drop_purposes(table, PURPOSE_MEASURE, PURPOSE_UNIT);
    else
        lend_headings(table, item, "beside_measures");
}

static bool has_column_for(const struct table *table, const char *event)
{
    for (size_t i = 0; i < table->column_count; i++) {
        const struct column_plan *column = &table->plan->columns[i];
        if (column->purpose >= PURPOSE_EVENT_DATE && !strcmp(column->meaning, event))
            return true;
    }
    return false;
}

static bool has_field(const struct table *table, const char *name)
{
    const struct raw *value = NULL;
    for (size_t i = 0; (value = draft_default(&table->plan->rules, i)); i++)
        if (bytes_is(value->name, name))
            return true;
    for (size_t i = 0; i < table->column_count; i++) {
        const struct field *field = field_read_by(&table->plan->columns[i]);
        if (field && !strcmp(field->name, name))
            return true;
    }
    return false;
}

static bool has_measurements(const struct table *table)
{
    for (size_t i = 0; i < table->column_count; i++) {
        const struct field *field = field_read_by(&table->plan->columns[i]);
        if (field && field->type == TYPE_NUMBER)
            return true;
    }
    return false;
}

/* Whether the event ends care, and no column could tell of it. */
static bool lacks_ending(const struct table *table, const char *event)
{
    return strcmp(event, "enrolled") != 0 && !has_column_for(table, event) &&
           table_column_for(table, PURPOSE_STATUS) == SIZE_MAX;
}

enum table_caption table_read_caption(const struct table *table, struct bytes text,
                                      struct arena *arena)
{
    const struct sheet_title *own = &table->plan->title, other = sheet_read_title(text, arena);
    if (table->plan->has_events && other.event &&
        (own->event ? strcmp(own->event, other.event) != 0 && !has_column_for(table, other.event)
                    : lacks_ending(table, other.event)))
        return CAPTION_OTHER_EVENT;
    return own->period.year && other.period.year && own->period.year != other.period.year
               ? CAPTION_OTHER_YEAR
               : CAPTION_NONE;
}

/* A roster with a column of ticks for each disease would have all its patients in one programme. */
static void check_programmes(struct table *table)
{
    struct table_plan *plan = table->plan;
    const char *first = NULL;
    for (size_t i = 0; plan->has_enrolments && i < table->column_count; i++) {
        struct bytes key = key_of(&plan->columns[i], plan->arena);
        text_take_word(&key, "是否");
        const char *item = sheet_word("titled_items", key);
        if (item && first && strcmp(item, first) != 0) {
            error_set(&plan->problem, ST_BAD_REQUEST, "the roster has a column for each disease");
            error_hint(&plan->problem, "Put in their place one column 病种 that says 高血压 or "
                                       "糖尿病, with two rows for a patient who has both.");
        }
        first = first ? first : item;
    }
}

/* Under a title that names an event, a plain 日期 is that event's. */
static void follow_title(struct table *table, const struct dataset *events, bool may_be_visits)
{
    struct table_plan *plan = table->plan;
    const char *event = plan->title.event;
    if (!event || has_column_for(table, event))
        return;
    if (plan->visit_count == 1 && !has_measurements(table)) {
        struct column_plan *date = &plan->columns[plan->visits->time_column];
        struct column_plan as_event = *date;
        read_heading(plan, events, &as_event, date->heading);
        if (gives_time(&as_event)) {
            date->purpose = PURPOSE_EVENT_DATE;
            date->meaning = event;
            plan->visit_count = 0;
            return;
        }
    }
    if (!may_be_visits || !lacks_ending(table, event))
        return;
    if (!plan->visit_count && has_column_for(table, "enrolled")) {
        error_set(&plan->problem, ST_BAD_REQUEST,
                  "the title says that care has ended, but no column says when");
        error_hint(&plan->problem, "Add a column such as 死亡日期 or 迁出日期. To enrol these "
                                   "patients without ending their care, say --item care_event.");
    } else if (plan->visit_count) {
        error_set(&plan->problem, ST_BAD_REQUEST,
                  "the title says that care has ended, but the headings are those of visits");
        error_hint(&plan->problem,
                   "If the rows are visits, say --item %s. If not, name the column of dates with "
                   "--map COLUMN=%s_date.",
                   draft_default_item(&plan->rules)->name, event);
    }
}

/* Measurements with no date may be a roster's, or visits whose date is under an unknown heading. */
static void settle_events(struct table *table, const struct dataset *item, bool item_is_stated)
{
    struct table_plan *plan = table->plan;
    const struct dataset *events = schema_dataset(plan->rules.schema, DATASET_EVENT);
    bool is_events = item == events;
    if (!events || plan->item_column != SIZE_MAX || table->has_one_value_a_row ||
        (is_events ? has_field(table, "event") : item->keeps_conflicts)) {
        drop_purposes(table, PURPOSE_TOWNSHIP, PURPOSE_REMARK);
        plan->visit_count = MAX(plan->visit_count, (size_t)1);
        return;
    }
    if (is_events || !item_is_stated)
        follow_title(table, events, !is_events);
    plan->has_events = true;
    plan->has_enrolments = has_column_for(table, "enrolled");
    bool is_dated = table_column_for(table, PURPOSE_EVENT_DATE) != SIZE_MAX ||
                    (table_column_for(table, PURPOSE_END_DATE) != SIZE_MAX &&
                     table_column_for(table, PURPOSE_STATUS) != SIZE_MAX);
    bool has_no_visits =
        is_dated && !plan->visit_count &&
        (is_events || plan->title.event || (!has_field(table, "time") && !has_measurements(table)));
    if (!has_no_visits)
        plan->visit_count = MAX(plan->visit_count, (size_t)1);
    for (size_t i = 0; has_no_visits && i < table->column_count; i++) {
        plan->columns[i].visit = NO_VISIT;
        if (plan->columns[i].purpose == PURPOSE_VISIT)
            plan->columns[i].purpose = PURPOSE_UNKNOWN;
    }
    if (!plan->has_enrolments)
        drop_purposes(table, PURPOSE_TOWNSHIP, PURPOSE_VILLAGE);
    size_t township = table_column_for(table, PURPOSE_TOWNSHIP);
    if (township != SIZE_MAX && !has_field(table, "hospital")) {
        read_heading(plan, item, &plan->columns[township], heading_of(bytes_of("hospital")));
        plan->columns[township].purpose = PURPOSE_PATIENT;
    }
}

/* A column that would give a field, were it not under that upper heading, is not dropped unasked
 * unless the heading is known to mean someone else or another time. */
static void check_upper_heading(struct table *table, const struct dataset *item, size_t index)
{
    struct table_plan *plan = table->plan;
    const struct column_plan *column = &plan->columns[index];
    struct bytes upper = text_trim(column->heading.name);
    if (!upper.len || column->source.heading.kind || column->source.mapped || column->purpose ||
        sheet_word_within("other_owners", heading_key(upper, plan->arena)))
        return;
    struct heading alone = heading_find(item, BYTES_NONE, column->heading.text, plan->arena);
    if (alone.kind != HEADING_VALUE || has_field(table, alone.field->name) ||
        (!plan->visit_count && alone.field->number >= FIELD_FIRST_OWN))
        return;
    struct bytes shown = draft_shown_name(table->columns[index].heading);
    error_set(&plan->problem, ST_BAD_REQUEST,
              "the upper heading of column %zu (%.*s) is not understood", index + 1,
              BYTES_ARGS(shown));
    error_hint(
        &plan->problem,
        "If it holds the patient's own value, say --map \"%.*s=%s\". If not, map it to extra.",
        BYTES_ARGS(shown), alone.field->name);
}

/* A record has one pressure, and only the user can say which arm's it is. */
static void check_arm(struct table *table, const struct dataset *item, size_t index)
{
    struct table_plan *plan = table->plan;
    const struct column_plan *column = &plan->columns[index];
    struct bytes path = table->columns[index].heading;
    const uint8_t *space = path.len ? memrchr(path.data, ' ', path.len) : NULL;
    if (!space || column->source.heading.kind || column->source.mapped || !plan->visit_count)
        return;
    struct sheet_period period;
    struct bytes upper = bytes_at(path.data, (size_t)(space - path.data));
    if (!sheet_word("arms", heading_key(bytes_skip(path, upper.len), plan->arena)))
        return;
    struct heading above = heading_find(
        item, BYTES_NONE, sheet_remove_period(upper, &period, plan->arena), plan->arena);
    if (above.kind != HEADING_VALUE || above.field->type != TYPE_NUMBER)
        return;
    for (size_t i = 0; i < table->column_count; i++)
        if (field_read_by(&plan->columns[i]) == above.field &&
            (plan->visit_count == 1 || plan->columns[i].visit == column->visit))
            return;
    struct bytes shown = draft_shown_name(path);
    error_set(&plan->problem, ST_BAD_REQUEST,
              "column %zu (%.*s) is for one arm, and a record keeps only one value", index + 1,
              BYTES_ARGS(shown));
    error_hint(&plan->problem,
               "Choose the arm to keep, as with --map \"%.*s=%s\". The other goes under extra.",
               BYTES_ARGS(shown), above.field->name);
}

void table_find_shape(struct table *table, const struct dataset *item, const struct raw *headings,
                      bool item_is_stated)
{
    static const struct field date = {.name = "time", .number = FIELD_TIME, .type = TYPE_TIME};
    static const struct field flag = {.name = "", .type = TYPE_BOOLEAN};
    struct table_plan *plan = table->plan;
    plan->columns = arena_zeroed(plan->arena, table->column_count, sizeof *plan->columns);
    plan->visits[0].time_column = SIZE_MAX;
    plan->item = item;
    for (size_t i = 0; i < table->column_count; i++) {
        plan->columns[i].visit = NO_VISIT;
        read_heading(plan, item, &plan->columns[i], headings[i]);
        if (field_read_by(&plan->columns[i]) == item->fields[FIELD_ITEM] && plan->item_column > i)
            plan->item_column = i;
    }
    for (size_t i = 0; i < table->column_count; i++)
        if (sheet_word("first_visit_dates", key_of(&plan->columns[i], plan->arena)))
            lend_headings(table, item, "beside_first_visits");
    if (plan->item_column == SIZE_MAX)
        find_visits(table, item);
    place_entries(table);
    bool is_one_visit = plan->visit_count <= 1 && !is_marked(&plan->visits->period);
    for (size_t i = 0; i < table->column_count; i++)
        settle_purpose(table, i, is_one_visit);
    settle_measures(table, item);
    settle_events(table, item, item_is_stated);
    check_programmes(table);
    find_details(table);
    for (size_t i = table->column_count; i--;) {
        check_upper_heading(table, item, i);
        check_arm(table, item, i);
    }

    plan->is_plain = is_one_visit && plan->visit_count && !table->has_one_value_a_row;
    plan->watched = arena_alloc(plan->arena, table->column_count * sizeof *plan->watched);
    for (struct column_plan *column = plan->columns; column < plan->columns + table->column_count;
         column++) {
        if (column->purpose >= PURPOSE_EVENT_DATE)
            plan->watched[plan->watched_count++] = (size_t)(column - plan->columns);
        if (column->purpose >= PURPOSE_EVENT_DATE && column->purpose <= PURPOSE_REMARK)
            column->source.heading = (struct heading){
                .kind = HEADING_VALUE, .field = column->purpose == PURPOSE_FLAG ? &flag : &date};
    }
}
