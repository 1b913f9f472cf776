/* Rows under a bound header, and the verdicts on whole columns. */
#include "base/calendar.h"
#include "base/text.h"
#include "schema/resident_id.h"
#include "schema/table_plan.h"
#include "schema/text_cursor.h"

enum { KEPT_DIGITS = 15 };

/* NULL if the row names an item that does not exist. */
static const struct binding *binding_of(const struct table_plan *plan, const struct raw *cells,
                                        size_t count)
{
    struct bytes name =
        plan->item_column < count ? text_trim(cells[plan->item_column].text) : BYTES_NONE;
    for (size_t i = 0; i < plan->binding_count; i++) {
        const struct dataset *item = plan->bindings[i].dataset;
        if (!name.len || bytes_is(name, item->name) || bytes_is(name, item->label_zh))
            return &plan->bindings[i];
    }
    return NULL;
}

static bool normalise_cells(const struct table *table, const struct table_record *part,
                            const struct raw *cells, size_t count, struct evidence *evidence,
                            struct arena *arena, struct record *record, struct findings *findings)
{
    const struct table_plan *plan = table->plan;
    const struct binding *binding = part->binding;
    /* A record with a fault is refused for that, whichever item its cells name. */
    if (!binding || plan->item_column != SIZE_MAX)
        binding = binding_of(plan, cells, part->fault.code ? 0 : count);
    struct record_draft draft;
    draft_start(&draft, &plan->rules, (binding ? binding : plan->bindings)->dataset, arena, record,
                findings);
    if (!binding) {
        draft_refuse_item(&draft);
        return false;
    }
    if (part->fault.code) {
        draft_refuse(&draft, part->fault.field, part->fault.code, part->fault.message);
        return false;
    }
    findings_warn(findings, part->doubt);
    draft.in_table = true;
    for (size_t i = 0; i < MIN(count, table->column_count); i++) {
        const struct value_source *source = &binding->sources[i];
        if (!cells[i].text.len && cells[i].kind < RAW_ERROR)
            continue;
        if (heading_is_read(&source->heading)) {
            draft_take(&draft, source, &cells[i], &evidence->seen[i]);
        } else if (table->columns[i].use != COLUMN_IGNORED) {
            draft_keep_extra(&draft, table->columns[i].extra_name, &cells[i]);
            if (!evidence->seen[i] && text_trim(cells[i].text).len)
                evidence->seen[i] = SEEN_EXTRA;
        }
    }
    for (size_t i = table->column_count; i < count; i++) {
        if (text_trim(cells[i].text).len) {
            draft_refuse(&draft, "", "too_many_cells",
                         "the row has more cells than the header; is a separator inside a value "
                         "not quoted?");
            break;
        }
    }
    for (const struct given_value *given = part->given; given < part->given + part->given_count;
         given++)
        if (!record_has(record, given->source.heading.field->number))
            draft_take(&draft, &given->source, &given->value, &evidence->seen[given->column]);
    draft_close_entries(&draft);
    for (size_t i = 0; i < plan->default_count; i++)
        draft_take_default(&draft, binding->default_fields[i], draft_default(&plan->rules, i));
    return draft_finish(&draft);
}

bool table_normalise(const struct table *table, const struct raw *cells, size_t count,
                     struct evidence *evidence, struct arena *arena, struct record *record,
                     struct findings *findings)
{
    static const struct table_record whole_row;
    return normalise_cells(table, &whole_row, cells, count, evidence, arena, record, findings);
}

bool table_normalise_record(const struct table *table, const struct table_record *part,
                            struct evidence *evidence, struct arena *arena, struct record *record,
                            struct findings *findings)
{
    return normalise_cells(table, part, part->cells, part->cell_count, evidence, arena, record,
                           findings);
}

void evidence_merge(struct evidence *into, const struct evidence *from)
{
    for (size_t i = 0; i < TABLE_COLUMN_LIMIT; i++)
        into->seen[i] |= from->seen[i];
}

/* The column as the first item that reads it has it, or NULL. */
static const struct value_source *source_of(const struct table_plan *plan, size_t column)
{
    if (plan->columns[column].purpose >= PURPOSE_EVENT_DATE)
        return &plan->columns[column].source;
    for (size_t i = 0; i < plan->binding_count; i++)
        if (plan->bindings[i].sources[column].heading.kind &&
            plan->bindings[i].sources[column].heading.field)
            return &plan->bindings[i].sources[column];
    return NULL;
}

const struct table_column *table_column_giving(const struct table *table, unsigned part,
                                               const char *field)
{
    const struct table_plan *plan = table->plan;
    size_t visit = part ? plan->columns[part - 1].visit : NO_VISIT;
    if (part && !strcmp(field, "time") && plan->columns[part - 1].purpose <= PURPOSE_EVENT_DATE)
        return &table->columns[part - 1];
    /* Failing a column of its own, the field may be the second in a cell, as in 130/80. */
    const struct table_column *found[2] = {0};
    size_t counts[2] = {0};
    for (size_t i = 0; i < table->column_count; i++) {
        size_t own = plan->columns[i].visit;
        if (table->columns[i].use != COLUMN_FIELD ||
            (plan->visit_count > 1 && own != NO_VISIT && own != visit))
            continue;
        const struct field *first = plan->columns[i].source.heading.field;
        bool is_second = strcmp(table->columns[i].field, field) != 0;
        if (is_second && !(first && first->pair && !strcmp(first->pair->name, field)))
            continue;
        found[is_second] = &table->columns[i];
        counts[is_second]++;
    }
    return counts[!counts[0]] == 1 ? found[!counts[0]] : NULL;
}

static const struct field *field_of(const struct value_source *source)
{
    static const struct field tick = {.type = TYPE_BOOLEAN};
    if (source->heading.kind == HEADING_TICK)
        return &tick;
    return source->heading.member ? source->heading.member : source->heading.field;
}

/* Sets `*changes` if some row of the column reads differently under the verdict than without. */
static const char *judge_column(const struct field *field, uint16_t seen, bool *changes)
{
    static const char *const orders[] = {
        [DATE_ORDER_DMY] = "dates are read day first, as others in the column show",
        [DATE_ORDER_MDY] = "dates are read month first, as others in the column show",
        [DATE_ORDER_YMD] = "dates are read year first, as others in the column show"};
    *changes = true;
    if (seen & SEEN_AMBIGUOUS_DATE && value_order_shown(seen))
        return orders[value_order_shown(seen)];
    if (seen & SEEN_ZEROS_PASS && seen & SEEN_ZEROS_FAIL)
        return "ID numbers that end in 000 are refused: others in the column show that a "
               "spreadsheet cut off their last digits";
    if (seen & SEEN_1 && seen & SEEN_2 && (seen & SEEN_0 || !field->one_means_no))
        return "1 is refused: with the column's other digits it could mean yes or no";
    if (seen & SEEN_1 && seen & SEEN_0 && field->one_means_no)
        return "1 is read as yes, since the column also holds 0";
    *changes = false;
    if (seen & SEEN_1 && field->one_means_no)
        return "1 is read as no (无), as on the paper form";
    return NULL;
}

bool table_judge(struct table *table, const struct evidence *evidence)
{
    const struct table_plan *plan = table->plan;
    bool read_again = false;
    for (size_t column = 0; column < table->column_count; column++) {
        const struct value_source *source = source_of(plan, column);
        if (table->columns[column].use == COLUMN_UNNAMED && evidence->seen[column])
            table->columns[column].use = COLUMN_UNKNOWN;
        if (!source || source->verdict)
            continue;
        bool changes = false;
        const char *note = judge_column(field_of(source), evidence->seen[column], &changes);
        read_again |= changes;
        if (note)
            table->columns[column].note = note;
        for (size_t i = 0; i < plan->binding_count; i++)
            plan->bindings[i].sources[column].verdict = evidence->seen[column];
        plan->columns[column].source.verdict = evidence->seen[column];
    }
    return read_again;
}

static struct bytes resolve_digits(struct record_draft *draft, const struct field *field,
                                   const struct raw *cell)
{
    struct bytes text = value_unwrap(text_narrow(cell->text, draft->arena));
    struct resident_id id;
    bool lost = cell->kind == RAW_NUMBER && text.len > KEPT_DIGITS &&
                text_fixed_number(text.data, 8) >= 0 && text_fixed_number(text.data + 8, 8) >= 0;
    if (field->number == FIELD_ID_NUMBER && draft->source->verdict & SEEN_ZEROS_FAIL &&
        text.len >= RESIDENT_ID_LENGTH &&
        resident_id_read(text, draft->arena, &id) != RESIDENT_ID_MALFORMED &&
        !memcmp(id.number.data + KEPT_DIGITS, "000", 3)) {
        text = id.number;
        lost = true;
    }
    if (!lost)
        return cell->text;
    uint8_t *starred = arena_alloc(draft->arena, text.len);
    memset(bytes_put(starred, bytes_at(text.data, KEPT_DIGITS)), '*', text.len - KEPT_DIGITS);
    return bytes_at(starred, text.len);
}

static struct bytes resolve_date(struct record_draft *draft, const struct raw *cell)
{
    struct written_moment moment;
    if (value_read_moment(draft, cell, &moment) != VALUE_READ || !moment.orders)
        return cell->text;
    struct buffer out = {0};
    if (moment.has_clock)
        calendar_write_time(&out, moment_ms(&moment, 0), moment.utc_offset_minutes);
    else
        calendar_write_date(&out, moment.day);
    if (moment.has_clock && !moment.has_offset)
        out.len -= strlen("+00:00");
    struct bytes text = arena_copy(draft->arena, buffer_bytes(&out));
    buffer_free(&out);
    return text;
}

static struct bytes resolve_digit(struct record_draft *draft, const struct field *field,
                                  const struct raw *cell)
{
    union value yes;
    enum value_result outcome = value_read(draft, field, cell, &yes);
    if (!*draft->seen)
        return cell->text;
    if (outcome == VALUE_READ)
        return bytes_of(yes.number ? "有" : "无");
    return bytes_of(arena_printf(draft->arena, "%.*s?", BYTES_ARGS(cell->text)));
}

struct bytes table_resolve_cell(const struct table *table, size_t column, const struct raw *cell,
                                struct arena *arena)
{
    const struct table_plan *plan = table->plan;
    const struct value_source *source =
        column < table->column_count ? source_of(plan, column) : NULL;
    if (!source || !cell->text.len || plan->columns[column].purpose >= PURPOSE_STATUS)
        return cell->text;
    struct record record;
    struct findings findings;
    struct record_draft draft;
    draft_start(&draft, &plan->rules, plan->bindings[0].dataset, arena, &record, &findings);
    draft.in_table = true;
    draft.source = source;

    const struct field *field = field_of(source);
    if (field->syntax == SYNTAX_IDENTIFIER)
        return resolve_digits(&draft, field, cell);
    if (field->type == TYPE_DATE || field->type == TYPE_TIME)
        return resolve_date(&draft, cell);
    return field->type == TYPE_BOOLEAN ? resolve_digit(&draft, field, cell) : cell->text;
}
