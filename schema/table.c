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

bool table_normalise(const struct table *table, const struct raw *cells, size_t count,
                     struct evidence *evidence, struct arena *arena, struct record *record,
                     struct findings *findings)
{
    const struct table_plan *plan = table->plan;
    const struct binding *binding = binding_of(plan, cells, count);
    struct reading reading;
    reading_start(&reading, &plan->rules, (binding ? binding : plan->bindings)->dataset, arena,
                  record, findings);
    if (!binding) {
        reading_refuse_item(&reading);
        return false;
    }
    reading.in_table = true;
    for (size_t i = 0; i < MIN(count, table->column_count); i++) {
        const struct source *source = &binding->sources[i];
        if (!cells[i].text.len && cells[i].kind < RAW_ERROR)
            continue;
        if (source->heading.kind && source->heading.kind != HEADING_AMBIGUOUS) {
            reading_take(&reading, source, &cells[i], &evidence->seen[i]);
        } else if (table->columns[i].use != COLUMN_IGNORED) {
            reading_keep_extra(&reading, table->columns[i].extra_name, &cells[i]);
            if (!evidence->seen[i] && text_trim(cells[i].text).len)
                evidence->seen[i] = SEEN_EXTRA;
        }
    }
    for (size_t i = table->column_count; i < count; i++) {
        if (text_trim(cells[i].text).len) {
            reading_refuse(&reading, "", "too_many_cells",
                           "the row has more cells than the header; is a separator inside a value "
                           "not quoted?");
            break;
        }
    }
    reading_close_entries(&reading);
    for (size_t i = 0; i < plan->default_count; i++)
        reading_take_default(&reading, binding->default_fields[i],
                             reading_default(&plan->rules, i));
    return reading_finish(&reading);
}

void evidence_merge(struct evidence *into, const struct evidence *from)
{
    for (size_t i = 0; i < TABLE_COLUMN_LIMIT; i++)
        into->seen[i] |= from->seen[i];
}

/* The column as the first item that reads it has it, or NULL. */
static const struct source *source_of(const struct table_plan *plan, size_t column)
{
    for (size_t i = 0; i < plan->binding_count; i++)
        if (plan->bindings[i].sources[column].heading.kind &&
            plan->bindings[i].sources[column].heading.field)
            return &plan->bindings[i].sources[column];
    return NULL;
}

static const struct field *field_of(const struct source *source)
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
        const struct source *source = source_of(plan, column);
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
    }
    return read_again;
}

static struct bytes resolve_digits(struct reading *reading, const struct field *field,
                                   const struct raw *cell)
{
    struct bytes text = value_unwrap(text_narrow(cell->text, reading->arena));
    struct resident_id id;
    bool lost = cell->kind == RAW_NUMBER && text.len > KEPT_DIGITS &&
                scan_fixed(text.data, 8) >= 0 && scan_fixed(text.data + 8, 8) >= 0;
    if (field->number == FIELD_ID_NUMBER && reading->source->verdict & SEEN_ZEROS_FAIL &&
        text.len >= RESIDENT_ID_LENGTH &&
        resident_id_read(text, reading->arena, &id) != RESIDENT_ID_MALFORMED &&
        !memcmp(id.number.data + KEPT_DIGITS, "000", 3)) {
        text = id.number;
        lost = true;
    }
    if (!lost)
        return cell->text;
    uint8_t *starred = arena_alloc(reading->arena, text.len);
    memset(bytes_put(starred, bytes_at(text.data, KEPT_DIGITS)), '*', text.len - KEPT_DIGITS);
    return bytes_at(starred, text.len);
}

static struct bytes resolve_date(struct reading *reading, const struct raw *cell)
{
    struct moment moment;
    if (value_read_moment(reading, cell, &moment) != VALUE_READ || !moment.orders)
        return cell->text;
    struct buffer out = {0};
    if (moment.has_clock)
        calendar_write_time(&out, moment_ms(&moment, 0), moment.utc_offset_minutes);
    else
        calendar_write_date(&out, moment.day);
    if (moment.has_clock && !moment.has_offset)
        out.len -= strlen("+00:00");
    struct bytes text = arena_copy(reading->arena, buffer_bytes(&out));
    buffer_free(&out);
    return text;
}

static struct bytes resolve_digit(struct reading *reading, const struct field *field,
                                  const struct raw *cell)
{
    union value yes;
    enum outcome outcome = value_read(reading, field, cell, &yes);
    if (!*reading->seen)
        return cell->text;
    if (outcome == VALUE_READ)
        return bytes_of(yes.number ? "有" : "无");
    return bytes_of(arena_printf(reading->arena, "%.*s?", BYTES_ARGS(cell->text)));
}

struct bytes table_resolve_cell(const struct table *table, size_t column, const struct raw *cell,
                                struct arena *arena)
{
    const struct table_plan *plan = table->plan;
    const struct source *source = column < table->column_count ? source_of(plan, column) : NULL;
    if (!source || !cell->text.len)
        return cell->text;
    struct record record;
    struct findings findings;
    struct reading reading;
    reading_start(&reading, &plan->rules, plan->bindings[0].dataset, arena, &record, &findings);
    reading.in_table = true;
    reading.source = source;

    const struct field *field = field_of(source);
    if (field->syntax == SYNTAX_IDENTIFIER)
        return resolve_digits(&reading, field, cell);
    if (field->type == TYPE_DATE || field->type == TYPE_TIME)
        return resolve_date(&reading, cell);
    return field->type == TYPE_BOOLEAN ? resolve_digit(&reading, field, cell) : cell->text;
}
