#include "schema/normalise.h"

#include "base/calendar.h"
#include "base/text.h"
#include "schema/record_draft.h"
#include "schema/resident_id.h"
#include "schema/tabular.h"
#include "schema/text_cursor.h"

struct bytes draft_shown_name(struct bytes name)
{
    enum { SHOWN_LIMIT_BYTES = 100 };
    return name.len <= SHOWN_LIMIT_BYTES ? name : bytes_of("(a long name)");
}

bool draft_name_is_exported(struct bytes name)
{
    return bytes_is(name, "id") || bytes_is(name, "patient") || bytes_is(name, "version");
}

void draft_refuse_item(struct record_draft *draft)
{
    const char *message = "must be one of:";
    for (const struct dataset *item = NULL; (item = schema_next(draft->rules->schema, item));)
        message = arena_printf(draft->arena, "%s %s", message, item->name);
    draft_refuse(draft, "item", "unknown_item", message);
}

/* NULL if the object names an item that does not exist. */
static const struct dataset *item_of(const struct rules *rules, const struct raw *object,
                                     struct arena *arena)
{
    const struct dataset *usual = draft_default_item(rules);
    for (size_t i = 0; i < object->item_count; i++) {
        const struct raw *member = &object->items[i];
        if (!rules->mapping && !bytes_is(member->name, "item") &&
            dataset_field(usual, member->name))
            continue;
        const struct field *field =
            draft_source(rules, usual, BYTES_NONE, member->name, arena).heading.field;
        bool is_blank = member->kind < RAW_ERROR && !text_trim(member->text).len;
        if (field && field->type == TYPE_ITEM && !is_blank)
            return draft_find_item(rules, member->text);
    }
    return usual;
}

static void take_member(struct record_draft *draft, const struct raw *member)
{
    const struct rules *rules = draft->rules;
    struct value_source source =
        draft_source(rules, draft->dataset, BYTES_NONE, member->name, draft->arena);
    if (heading_is_read(&source.heading) && source.heading.rank < HEADING_RANK_PARTIAL) {
        draft_take(draft, &source, member, &draft->unwatched);
    } else if (source.mapped && bytes_is(source.mapped->field, "extra")) {
        draft_keep_extra(draft, member->name, member);
    } else if (!draft_name_is_exported(member->name) && !table_heading_is_rejected(member->name)) {
        draft_refuse(draft, arena_text(draft->arena, draft_shown_name(member->name)),
                     "unknown_field",
                     arena_printf(draft->arena, "is not a field of %s; did you mean %s?",
                                  draft->dataset->name,
                                  dataset_nearest_field(draft->dataset, member->name)->name));
    }
}

bool normalise_object(const struct rules *rules, const struct raw *object, struct arena *arena,
                      struct record *record, struct findings *findings)
{
    bool is_object = object->kind == RAW_OBJECT && object->item_count <= TABLE_COLUMN_LIMIT;
    const struct dataset *item = is_object ? item_of(rules, object, arena) : NULL;
    struct record_draft draft;
    draft_start(&draft, rules, item ? item : draft_default_item(rules), arena, record, findings);
    if (!is_object)
        draft_refuse(&draft, "", "wrong_type",
                     "a record must be a JSON object of at most 1,024 members");
    else if (!item)
        draft_refuse_item(&draft);
    if (!item)
        return false;

    for (size_t i = 0; i < object->item_count && findings->error_count < FINDING_ERROR_LIMIT; i++)
        take_member(&draft, &object->items[i]);
    draft_close_entries(&draft);
    const struct raw *value = NULL;
    for (size_t i = 0; (value = draft_default(rules, i)); i++)
        draft_take_default(&draft, dataset_field(item, value->name), value);
    return draft_finish(&draft);
}

static void take_members(struct record_draft *draft, const struct raw *members, size_t count)
{
    const struct dataset *dataset = draft->record->dataset;
    for (size_t i = 0; i < count; i++)
        draft_take_default(draft, dataset_field(dataset, members[i].name), &members[i]);
}

bool normalise_fields(const struct rules *rules, const struct raw *members, size_t count,
                      struct arena *arena, struct record *record, struct findings *findings)
{
    struct record_draft draft;
    draft_start(&draft, rules, schema_dataset(rules->schema, DATASET_DEFAULT), arena, record,
                findings);
    take_members(&draft, members, count);
    return !findings->error_count;
}

bool normalise_patient(const struct rules *rules, const struct raw *members, size_t count,
                       struct arena *arena, struct record *patient, struct findings *findings)
{
    const struct dataset *common = schema_dataset(rules->schema, DATASET_DEFAULT);
    struct record_draft draft;
    draft_start(&draft, rules, common, arena, patient, findings);
    take_members(&draft, members, count);
    draft_settle_identity(&draft);
    if (!record_has(patient, FIELD_ID_NUMBER))
        draft_refuse_field(&draft, common->fields[FIELD_ID_NUMBER], "required", "is required");
    if (!record_has(patient, FIELD_SEX))
        record_set_number(patient, FIELD_SEX, SEX_UNKNOWN);
    return !findings->error_count;
}

static enum status explain(const char *name, const struct finding *problem, struct error *err)
{
    return error_set(err, ST_BAD_REQUEST, "%s %s", name, problem->message);
}

static enum value_result read_exact_number(struct record_draft *draft, const struct field *field,
                                           const struct raw *raw, int64_t *number)
{
    bool has_unit = false;
    enum value_result outcome = value_read_amount(draft, field, raw, number, &has_unit);
    if (outcome != VALUE_READ)
        return outcome;
    /* Rounding would turn "over 139.5" into "over 140". */
    if (*number % value_step(field))
        return draft_bad(draft, "too_precise",
                         arena_printf(draft->arena, "has at most %u decimals", field->decimals));
    *number /= value_step(field);
    return VALUE_READ;
}

static enum value_result read_filter(struct record_draft *draft, const struct field *field,
                                     const struct raw *raw, union value *value)
{
    if (!text_is_utf8(raw->text))
        return draft_bad(draft, "misdecoded", "is not UTF-8");
    if (field->type == TYPE_GROUP || field->type == TYPE_EXTRA)
        return draft_bad(draft, "wrong_type", "does not hold one value");
    if (field->type == TYPE_NUMBER)
        return read_exact_number(draft, field, raw, &value->number);
    if (field->type == TYPE_ITEM) {
        const struct dataset *item = draft_find_item(draft->rules, raw->text);
        value->number = item ? item->number : 0;
        return item ? VALUE_READ : draft_bad(draft, "unknown_item", "is not a known item");
    }
    if (field->type == TYPE_CODES) {
        struct value_source source = {.heading = {.kind = HEADING_VALUE, .field = field}};
        draft_take(draft, &source, raw, &draft->unwatched);
        if (draft->findings->error_count)
            return VALUE_BAD;
        *value = draft->record->values[field->number];
        return record_has(draft->record, field->number) ? VALUE_READ : VALUE_ABSENT;
    }
    enum value_result outcome = value_read(draft, field, raw, value);
    struct resident_id id;
    if (outcome == VALUE_READ && !strcmp(field->name, "id_number") &&
        resident_id_read(value->text, draft->arena, &id) == RESIDENT_ID_VALID)
        value->text = id.number;
    return outcome;
}

enum status normalise_value(const struct rules *rules, const struct field *field, struct bytes text,
                            struct arena *arena, union value *value, struct error *err)
{
    struct record record;
    struct findings findings;
    struct record_draft draft;
    draft_start(&draft, rules, draft_default_item(rules), arena, &record, &findings);
    enum value_result outcome =
        read_filter(&draft, field, &(struct raw){.kind = RAW_TEXT, .text = text}, value);
    if (outcome == VALUE_ABSENT)
        return error_set(err, ST_BAD_REQUEST, "%s needs a value", field->name);
    return outcome == VALUE_READ ? ST_OK : explain(field->name, &draft.problem, err);
}

/* The first day and the length in months of "2024" or "2024-03". */
static bool read_period(struct bytes text, int32_t *day, int *months)
{
    struct date date = {.month = 1, .day = 1};
    *months = text.len == 4 ? 12 : 1;
    if (text_take_digits(&text, 4, &date.year) != 4 ||
        (text_take_word(&text, "-") && text_take_digits(&text, 2, &date.month) != 2) || text.len ||
        !calendar_is_valid(date))
        return false;
    *day = calendar_day(date);
    return true;
}

enum status normalise_span(const struct rules *rules, struct bytes text, int64_t *first_ms,
                           int64_t *last_ms, struct error *err)
{
    int zone = rules->utc_offset_minutes;
    struct written_moment moment = {0};
    int months = 0;
    if (read_period(text, &moment.day, &months)) {
        *first_ms = calendar_midnight_ms(moment.day, zone);
        *last_ms = calendar_midnight_ms(calendar_add_months(moment.day, months), zone) - 1;
        return ST_OK;
    }
    struct arena arena = {0};
    enum moment_result result = MOMENT_MALFORMED;
    if (text_is_utf8(text))
        result = moment_read(text_narrow(text_trim(text), &arena), rules->date_order, rules->now_ms,
                             &moment);
    arena_free(&arena);
    /* As a bound, 1900-01-01 is meant as it stands. */
    if (result != MOMENT_EMPTY && (result != MOMENT_READ || !moment.has_date))
        return error_set(err, ST_BAD_REQUEST,
                         "not a date or time such as 2024-03-05 or 2024-03-05T08:30:00+08:00");
    *first_ms = moment_ms(&moment, zone);
    *last_ms = *first_ms + (moment.has_clock ? 0 : MS_PER_DAY - 1);
    return ST_OK;
}

enum status normalise_resident_id(const struct rules *rules, struct bytes text, struct arena *arena,
                                  struct record *record, struct error *err)
{
    struct findings findings;
    struct record_draft draft;
    draft_start(&draft, rules, draft_default_item(rules), arena, record, &findings);
    if (text_is_utf8(text))
        draft_take_default(&draft, draft.dataset->fields[FIELD_ID_NUMBER],
                           &(struct raw){.kind = RAW_TEXT, .text = text});
    draft_settle_identity(&draft);
    if (findings.error_count)
        return explain("the ID number", &findings.errors[0], err);
    return record_has(record, FIELD_ID_NUMBER)
               ? ST_OK
               : error_set(err, ST_BAD_REQUEST, "that is not a resident ID number");
}

enum status normalise_date_order(struct bytes text, enum date_order *order, struct error *err)
{
    static const char *const names[] = {
        [DATE_ORDER_DMY] = "dmy", [DATE_ORDER_MDY] = "mdy", [DATE_ORDER_YMD] = "ymd"};
    for (*order = DATE_ORDER_YMD; *order; --*order)
        if (bytes_is(text, names[*order]))
            return ST_OK;
    return error_set(err, ST_BAD_REQUEST, "the date order must be dmy, mdy or ymd");
}
