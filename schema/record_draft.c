#include "schema/record_draft.h"

#include "base/calendar.h"
#include "base/text.h"
#include "schema/dataset_file.h"
#include "schema/text_cursor.h"

static const struct value_source no_source;

void draft_start(struct record_draft *draft, const struct rules *rules,
                 const struct dataset *dataset, struct arena *arena, struct record *record,
                 struct findings *findings)
{
    *draft = (struct record_draft){
        .rules = rules,
        .dataset = dataset,
        .arena = arena,
        .record = record,
        .findings = findings,
        .source = &no_source,
    };
    draft->seen = draft->id_seen = &draft->unwatched;
    findings->error_count = findings->warning_count = 0;
    record_start(record, dataset);
    record_set_number(record, FIELD_ITEM, dataset->number);
}

const struct raw *draft_default(const struct rules *rules, size_t index)
{
    if (index < rules->default_count)
        return &rules->defaults[index];
    struct raw constants = mapping_constants(rules->mapping);
    index -= rules->default_count;
    return index < constants.item_count ? &constants.items[index] : NULL;
}

const struct dataset *draft_find_item(const struct rules *rules, struct bytes name)
{
    name = text_trim(name);
    const struct dataset *item = schema_next(rules->schema, NULL);
    while (item && !bytes_is(name, item->name) && !bytes_is(name, item->label_zh))
        item = schema_next(rules->schema, item);
    return item;
}

const struct dataset *draft_default_item(const struct rules *rules)
{
    const struct dataset *item = rules->item;
    const struct raw *value = NULL;
    for (size_t i = 0; !item && (value = draft_default(rules, i)); i++)
        if (bytes_is(value->name, "item"))
            item = draft_find_item(rules, value->text);
    return item ? item : schema_dataset(rules->schema, DATASET_DEFAULT);
}

struct value_source draft_source(const struct rules *rules, const struct dataset *dataset,
                                 struct bytes upper, struct bytes name, struct arena *arena)
{
    struct value_source source = {.heading = {.kind = HEADING_VALUE}};
    if (rules->mapping) {
        const char *both = arena_printf(arena, "%.*s %.*s", BYTES_ARGS(upper), BYTES_ARGS(name));
        source.mapped = mapping_column(rules->mapping, heading_key(bytes_of(both), arena));
        if (!source.mapped && name.len)
            source.mapped = mapping_column(rules->mapping, heading_key(name, arena));
    }
    struct bytes mapped = source.mapped ? source.mapped->field : BYTES_NONE;
    source.heading.field = upper.len || mapped.len ? NULL : dataset_field(dataset, name);
    if (mapped.len)
        source.heading = heading_find(dataset, BYTES_NONE, mapped, arena);
    else if (!source.heading.field)
        source.heading = heading_find(dataset, upper, name, arena);
    /* What the user has mapped outranks what was recognised. */
    source.heading.rank = mapped.len ? 0 : source.heading.rank + 1;

    const struct field *field = source.heading.field, *member = source.heading.member;
    if (mapped.len && field && field->type == TYPE_EXTRA)
        source.heading = (struct heading){0};
    else if (rules->mapping && source.heading.kind == HEADING_ZONE)
        source.codes = mapping_codes(rules->mapping, "timezone");
    else if (rules->mapping && field && source.heading.kind == HEADING_VALUE)
        source.codes = mapping_codes(
            rules->mapping,
            member ? arena_printf(arena, "%s.%s", field->name, member->name) : field->name);
    return source;
}

void draft_refuse(struct record_draft *draft, const char *field, const char *code,
                  const char *message)
{
    struct findings *findings = draft->findings;
    if (findings->error_count < FINDING_ERROR_LIMIT)
        findings->errors[findings->error_count++] = (struct finding){field, code, message};
}

void draft_refuse_field(struct record_draft *draft, const struct field *field, const char *code,
                        const char *message)
{
    if (!field_set_has(&draft->refused, field->number))
        draft_refuse(draft, field->name, code, message);
    field_set_add(&draft->refused, field->number);
}

void draft_warn(struct record_draft *draft, const char *field, const char *code,
                const char *message)
{
    findings_warn(draft->findings, (struct finding){field, code, message});
}

static void refuse_doubled(struct record_draft *draft, const struct field *field)
{
    draft_refuse_field(draft, field, "doubled", "is given twice, with different values");
}

static void draft_store(struct record_draft *draft, const struct field *field, union value value)
{
    struct record *record = draft->record;
    union value *held = &record->values[field->number];
    if (record_has(record, field->number) &&
        !(field_holds_text(field) ? bytes_equal(held->text, value.text)
                                  : held->number == value.number))
        refuse_doubled(draft, field);
    field_set_add(&record->present, field->number);
    *held = value;
}

static void settle(struct record_draft *draft, const struct field *field, enum value_result outcome,
                   union value value)
{
    if (outcome == VALUE_READ)
        draft_store(draft, field, value);
    else if (outcome == VALUE_BAD)
        draft_refuse_field(draft, field, draft->problem.code, draft->problem.message);
}

static bool is_unreadable(const struct record_draft *draft, enum value_result outcome)
{
    return outcome == VALUE_BAD && strcmp(draft->problem.code, "out_of_range") != 0;
}

static struct raw text_cell(struct bytes text)
{
    return (struct raw){.kind = RAW_TEXT, .text = text};
}

/* In "18.7/12.0 kPa" the unit is both numbers'. */
static const struct term *trailing_unit(const struct field *field, struct bytes text,
                                        struct arena *arena)
{
    while (text_starts_with_digit(text) ||
           (text.len && (text.data[0] == '.' || text.data[0] == ' ')))
        text = bytes_skip(text, 1);
    return text.len ? terms_find(&field->units, heading_key(text, arena)) : NULL;
}

/* False, and nothing is stored, unless both halves can be read. */
static bool take_halves(struct record_draft *draft, const struct field *first, struct bytes left,
                        const struct field *second, struct bytes right)
{
    const struct value_source *source = draft->source;
    struct value_source with_unit = *source;
    const struct term *unit = trailing_unit(first, right, draft->arena);
    if (unit && second == first->pair)
        with_unit.heading.unit = unit;
    struct raw halves[] = {text_cell(left), text_cell(right)};
    union value values[2] = {0};

    draft->source = &with_unit;
    enum value_result first_outcome = value_read(draft, first, &halves[0], &values[0]);
    struct finding first_problem = draft->problem;
    draft->source = source;
    if (is_unreadable(draft, first_outcome))
        return false;
    /* "有：干咳" describes a reaction; "无，但头晕" is not understood. */
    if (first->type == TYPE_BOOLEAN && !(first_outcome == VALUE_READ && values[0].number))
        return false;
    enum value_result second_outcome = value_read(draft, second, &halves[1], &values[1]);
    if (is_unreadable(draft, second_outcome))
        return false;
    settle(draft, second, second_outcome, values[1]);
    draft->problem = first_problem;
    settle(draft, first, first_outcome, values[0]);
    return true;
}

/* A unit in the heading says which of its two fields is meant. */
static bool is_joint(const struct record_draft *draft)
{
    return draft->source->heading.is_joint && !draft->source->heading.unit;
}

/* Under "blood pressure", 140.90 is two pressures as likely as it is one. */
static bool may_be_two(struct record_draft *draft, const struct field *field, const struct raw *raw)
{
    int64_t millionths = 0;
    bool has_unit = false;
    return is_joint(draft) && field->exceeds &&
           value_read_amount(draft, field, raw, &millionths, &has_unit) == VALUE_READ &&
           !has_unit && millionths % MILLION;
}

/* One cell that holds this field and the one that goes with it. */
static bool take_pair(struct record_draft *draft, const struct field *field, struct bytes text)
{
    enum { TRIES_LIMIT = 4 };
    int tries = 0;
    text = text_trim(text);
    for (struct bytes rest = text; rest.len && tries < TRIES_LIMIT;) {
        struct bytes left = bytes_at(text.data, text.len - rest.len);
        uint32_t point = text_next(&rest);
        if (point >= 0xff01 && point <= 0xff5e)
            point -= 0xff01 - '!';
        const struct field *second = NULL;
        if (point == '/' || point == '\\' || (point == '-' && field->exceeds && left.len))
            second = is_joint(draft) && field->followed_by ? NULL : field->pair;
        else if (point == ' ' || point == ',' || point == ':' || point == ';' || point == 0x3000)
            second = field->followed_by;
        tries += second != NULL;
        if (second && take_halves(draft, field, left, second, rest))
            return true;
    }
    return false;
}

/* A cuff shows three numbers, which people copy as 135/85/72. */
static bool take_with_pulse(struct record_draft *draft, const struct field *field,
                            struct bytes text)
{
    const struct field *pulse = dataset_field(draft->dataset, bytes_of("heart_rate"));
    text = text_narrow(text, draft->arena);
    const uint8_t *slash = memrchr(text.data, '/', text.len);
    if (!pulse || !field->exceeds || !slash)
        return false;
    struct bytes pressures = bytes_at(text.data, (size_t)(slash - text.data));
    struct raw last = text_cell(bytes_skip(text, pressures.len + 1));
    union value value = {0};
    if (value_read(draft, pulse, &last, &value) != VALUE_READ ||
        !take_pair(draft, field, pressures))
        return false;
    draft_store(draft, pulse, value);
    return true;
}

bool draft_take_readable(struct record_draft *draft, const struct field *field,
                         const struct raw *raw)
{
    union value value = {0};
    enum value_result outcome = value_read(draft, field, raw, &value);
    if (outcome == VALUE_READ && may_be_two(draft, field, raw)) {
        draft_refuse_field(draft, field, "ambiguous",
                           "may be one value or two; put a slash between two");
        return true;
    }
    if (!is_unreadable(draft, outcome)) {
        settle(draft, field, outcome, value);
        return true;
    }
    struct finding problem = draft->problem;
    if (raw->kind == RAW_TEXT && (field->pair || field->followed_by) &&
        (take_pair(draft, field, raw->text) || take_with_pulse(draft, field, raw->text)))
        return true;
    draft->problem = problem;
    return false;
}

static void take_scalar(struct record_draft *draft, const struct field *field,
                        const struct raw *raw)
{
    if (draft_take_vague_diagnosis(draft, field, raw) || draft_take_readable(draft, field, raw))
        return;
    struct finding problem = draft->problem;
    if (!draft_take_remarked(draft, field, raw))
        draft_refuse_field(draft, field, problem.code, problem.message);
}

/* The date, the time of day and the zone may each come in a column of their own. */
static void add_moment(struct record_draft *draft, const struct written_moment *part)
{
    struct written_moment *whole = &draft->moment;
    if ((part->has_date && whole->has_date && part->day != whole->day) ||
        (part->clock_ms && whole->clock_ms && part->clock_ms != whole->clock_ms))
        refuse_doubled(draft, draft->dataset->fields[FIELD_TIME]);
    if (part->has_date)
        whole->day = part->day;
    if (part->clock_ms)
        whole->clock_ms = part->clock_ms;
    if (part->has_offset && (part->has_clock || !whole->has_offset))
        whole->utc_offset_minutes = part->utc_offset_minutes;
    whole->is_serial |= part->is_serial && part->has_date;
    whole->has_date |= part->has_date;
    whole->has_clock |= part->has_clock;
    whole->has_offset |= part->has_offset;
}

static void take_time(struct record_draft *draft, const struct field *field, const struct raw *raw)
{
    struct written_moment moment;
    enum value_result outcome = value_read_moment(draft, raw, &moment);
    if (outcome == VALUE_READ)
        add_moment(draft, &moment);
    else
        settle(draft, field, outcome, (union value){0});
    if (outcome == VALUE_READ && moment.names_part_of_day)
        draft->part_of_day = text_trim(raw->text);
}

static void take_zone(struct record_draft *draft, const struct raw *raw)
{
    struct bytes text = BYTES_NONE;
    if (value_prepare(draft, raw, &text) == VALUE_ABSENT)
        return;
    struct written_moment zone = {.has_offset = true};
    bool is_offset = moment_read_zone(text, &zone.utc_offset_minutes);
    const struct term *named =
        terms_find(&draft->dataset->vocabulary->zones, heading_key(text, draft->arena));
    if (named)
        zone.utc_offset_minutes = (int)(named->number / MILLION);
    if (named || is_offset)
        add_moment(draft, &zone);
    else
        draft_refuse_field(draft, draft->dataset->fields[FIELD_TIME], "unknown_zone",
                           "is in a zone whose offset is not known; give it, such as +08:00, in "
                           "the column or in a mapping file's codes for timezone");
}

/* Plain digits that need no rounding and lie in range. */
static bool read_clean_number(const struct field *field, struct bytes text, int64_t *number)
{
    if (text.len > 12)
        return false;
    int64_t scaled = 0;
    size_t point = text.len - 1;
    for (size_t i = 0; i < text.len; i++) {
        unsigned digit = (unsigned)(text.data[i] - '0');
        if (digit <= 9)
            scaled = scaled * 10 + digit;
        else if (text.data[i] == '.' && point == text.len - 1 && i < point)
            point = i;
        else
            return false;
    }
    size_t decimals = text.len - 1 - point;
    if (decimals > field->decimals)
        return false;
    for (; decimals < field->decimals; decimals++)
        scaled *= 10;
    *number = scaled;
    return scaled >= field->min && scaled <= field->max && (scaled || !field->zero_is_missing);
}

static bool read_clean_code(const struct code_table *table, struct bytes text, int64_t *position)
{
    if (text.len == 1 && text_starts_with_digit(text)) {
        *position = table->by_digit[text.data[0] - '0'];
        return *position >= 0;
    }
    for (*position = 0; (size_t)*position < table->count; ++*position) {
        const struct bytes *forms = table->codes[*position].text;
        if (bytes_equal(forms[LABELS_ZH], text) || bytes_equal(forms[LABELS_NONE], text))
            return true;
    }
    return false;
}

bool draft_text_is_clean(const struct record_draft *draft, const struct field *field,
                         const struct raw *raw)
{
    struct bytes text = raw->text;
    if (raw->kind != RAW_TEXT || !text.len)
        return false;
    if (field->syntax == SYNTAX_IDENTIFIER) {
        bool is_code = text.len <= field->length_limit && text_starts_with_digit(text);
        for (size_t i = 1; i < text.len; i++)
            is_code &= (uint8_t)(text.data[i] - '0') <= 9 || text.data[i] == 'X';
        if (is_code || text.data[0] < 0x80)
            return is_code;
    }
    return text.data[0] >= 'A' && text.len <= field->length_limit && text_is_plain(text) &&
           !value_is_missing(draft, text) && !bytes_is(text, VALUE_DITTO) &&
           !(memchr(text.data, 0x9f, text.len) && memmem(text.data, text.len, "锟", strlen("锟")));
}

/* The direct path, for a value that is already as it would be written out. */
static bool take_clean(struct record_draft *draft, const struct field *field, const struct raw *raw)
{
    struct record *record = draft->record;
    union value *value = &record->values[field->number];
    struct bytes text = raw->text;
    int32_t day = 0;
    bool is_clean = false;
    switch (field->type) {
    case TYPE_NUMBER:
        is_clean = read_clean_number(field, text, &value->number);
        break;
    case TYPE_CODE:
        is_clean = read_clean_code(field->codes, text, &value->number);
        break;
    case TYPE_CODES:
        is_clean = read_clean_code(field->codes, text, &value->number);
        value->number = is_clean ? INT64_C(1) << value->number : 0;
        break;
    case TYPE_BOOLEAN:
        value->number = bytes_is(text, "true") || bytes_is(text, "有");
        is_clean = value->number || bytes_is(text, "false") || bytes_is(text, "无");
        break;
    case TYPE_DATE:
        is_clean = text.data[0] <= '2' && moment_read_iso_date(text, &day);
        value->number = day;
        break;
    case TYPE_TIME:
        if (draft->moment.has_date || !moment_read_iso_date(text, &draft->moment.day))
            return false;
        draft->moment.is_serial = raw->kind == RAW_DATE;
        return draft->moment.has_date = true;
    case TYPE_TEXT:
        is_clean = draft_text_is_clean(draft, field, raw);
        value->text = text;
        break;
    default:
        break;
    }
    if (is_clean)
        field_set_add(&record->present, field->number);
    return is_clean;
}

/* Kept out of line so that the direct path saves no registers for it. */
OUT_OF_LINE static void take_by_rules(struct record_draft *draft, const struct value_source *source,
                                      const struct raw *raw, uint16_t *seen)
{
    const struct field *field = source->heading.field;
    draft->source = source;
    draft->seen = seen;
    if (!field)
        take_zone(draft, raw);
    else if (field->type == TYPE_TIME)
        take_time(draft, field, raw);
    else if (field->type == TYPE_CODES)
        draft_take_codes(draft, raw);
    else if (field->type == TYPE_GROUP)
        draft_take_group(draft, raw);
    else if (field->type == TYPE_EXTRA)
        draft_take_extra(draft, raw);
    else if (field->type != TYPE_ITEM)
        take_scalar(draft, field, raw);
    draft->source = &no_source;
    draft->seen = &draft->unwatched;
}

void draft_take(struct record_draft *draft, const struct value_source *source,
                const struct raw *raw, uint16_t *seen)
{
    const struct field *field = source->heading.field;
    if (field && field->number == FIELD_ID_NUMBER && raw->text.len) {
        draft->id_verdict = source->verdict;
        draft->id_seen = seen;
    }
    if (source->heading.kind == HEADING_VALUE && raw->text.len && raw->kind < RAW_ERROR &&
        !source->codes && !source->heading.unit && !record_has(draft->record, field->number) &&
        take_clean(draft, field, raw))
        return;
    take_by_rules(draft, source, raw, seen);
}

void draft_take_default(struct record_draft *draft, const struct field *field,
                        const struct raw *raw)
{
    if (!field || record_has(draft->record, field->number) ||
        field_set_has(&draft->refused, field->number) ||
        (field->type == TYPE_TIME && draft->moment.has_date))
        return;
    struct value_source source = {.heading = {.kind = HEADING_VALUE, .field = field}};
    draft->in_table = false;
    draft_take(draft, &source, raw, &draft->unwatched);
}
