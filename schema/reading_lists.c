/* The values that are lists: several codes, a group's entries, and `extra`. */
#include "base/text.h"
#include "schema/drugs.h"
#include "schema/json.h"
#include "schema/reading.h"
#include "schema/text_cursor.h"

enum { EXTRA_LIMIT_BYTES = 65536, EXTRA_NAME_LIMIT_BYTES = 1000 };

static void refuse(struct reading *reading, const struct field *field)
{
    reading_refuse_field(reading, field, reading->problem.code, reading->problem.message);
}

static void add_code(struct reading *reading, const struct field *field, int64_t position)
{
    struct record *record = reading->record;
    int64_t held = record_has(record, field->number) ? record->values[field->number].number : 0;
    record_set_number(record, field->number, held | INT64_C(1) << position);
}

/* Some labels hold commas or spaces, so a text is parted only as far as it has to be. */
static bool take_code_list(struct reading *reading, const struct field *field, struct bytes text,
                           unsigned level)
{
    static const char *const separators[] = {";|\n", ",/+、", " "};
    struct bytes part = text_trim(text);
    if (!part.len)
        return true;
    bool may_be_one = level || !memchr(part.data, ';', part.len);
    if (part.len == 1 && scan_is_digit(part) && !reading->source->codes &&
        field->codes->by_digit[part.data[0] - '0'] >= 0) {
        add_code(reading, field, field->codes->by_digit[part.data[0] - '0']);
        return true;
    }
    if (may_be_one) {
        union value value;
        struct raw raw = {.kind = RAW_TEXT, .text = part};
        enum outcome outcome = value_read(reading, field, &raw, &value);
        if (outcome == VALUE_READ)
            add_code(reading, field, value.number);
        if (outcome != VALUE_BAD || level == COUNT_OF(separators))
            return outcome != VALUE_BAD;
    }
    const uint8_t *start = part.data;
    while (part.len) {
        const uint8_t *end = part.data;
        uint32_t point = text_next(&part);
        if (point == 0x3001 ? level != 1
                            : !point || point >= 0x80 || !strchr(separators[level], (int)point))
            continue;
        if (!take_code_list(reading, field, bytes_at(start, (size_t)(end - start)), level + 1))
            return false;
        start = part.data;
    }
    return take_code_list(reading, field, bytes_at(start, (size_t)(part.data - start)), level + 1);
}

void reading_take_codes(struct reading *reading, const struct raw *raw)
{
    const struct heading *heading = &reading->source->heading;
    const struct field *field = heading->field;
    if (heading->kind == HEADING_TICK) {
        static const struct field tick = {.type = TYPE_BOOLEAN};
        union value ticked;
        enum outcome outcome = value_read(reading, &tick, raw, &ticked);
        if (outcome == VALUE_BAD)
            refuse(reading, field);
        else if (outcome == VALUE_READ && ticked.number)
            add_code(reading, field, (int64_t)heading->code);
        return;
    }
    size_t count = raw->kind == RAW_LIST ? raw->item_count : 1;
    for (size_t i = 0; i < count; i++) {
        const struct raw *item = raw->kind == RAW_LIST ? &raw->items[i] : raw;
        struct bytes text;
        enum outcome outcome = value_prepare(reading, item, &text);
        /* The parts are mapped one by one, so they are taken from the text as it was written. */
        if (outcome == VALUE_BAD ||
            (outcome == VALUE_READ &&
             !take_code_list(reading, field, text_narrow(item->text, reading->arena), 0))) {
            refuse(reading, field);
            return;
        }
    }
}

static void refuse_member(struct reading *reading, const struct field *group, struct bytes member)
{
    reading_refuse(reading,
                   arena_printf(reading->arena, "%s.%.*s", group->name, BYTES_ARGS(member)),
                   reading->problem.code, reading->problem.message);
    field_set_add(&reading->refused, group->number);
}

static void set_member(struct reading *reading, const struct field *group,
                       const struct field *member, const struct raw *raw, struct group_entry *entry)
{
    union value value = {.text = raw->text};
    enum outcome outcome = VALUE_READ;
    if (member->type != TYPE_TEXT || reading->source->codes ||
        !reading_text_is_clean(reading, member, raw))
        outcome = value_read(reading, member, raw, &value);
    if (outcome == VALUE_READ && group_entry_has(entry, member->number))
        outcome = reading_bad(reading, "doubled", "is given twice for one entry");
    if (outcome == VALUE_BAD)
        refuse_member(reading, group, bytes_of(member->name));
    if (outcome != VALUE_READ)
        return;
    entry->present |= 1U << member->number;
    entry->values[member->number] = value;
}

static void add_entry(struct reading *reading, const struct field *group, struct group_entry *entry)
{
    if (group->syntax == SYNTAX_DRUGS && entry->present == 1U << DRUG_NAME &&
        value_is_missing(reading, entry->values[DRUG_NAME].text))
        return;
    if (!entry->present || field_set_has(&reading->refused, group->number))
        return;
    for (unsigned i = 0; i < group->member_count; i++) {
        if (group->members[i].required && !group_entry_has(entry, i)) {
            reading_bad(reading, "required", "is required");
            refuse_member(reading, group, bytes_of(group->members[i].name));
        }
    }
    struct bytes list = record_text(reading->record, group->number);
    struct decoder in = decoder_of(list);
    size_t count = 0;
    for (struct group_entry held;
         list.len >= 2 * (size_t)GROUP_ENTRY_LIMIT && group_next(group, &in, &held);)
        count++;
    if (count >= GROUP_ENTRY_LIMIT)
        reading_refuse_field(reading, group, "too_many", "has more than 32 entries");
    else
        record_set_text(reading->record, group->number,
                        group_append(group, list, entry, reading->arena));
}

static void set_usage(struct reading *reading, const struct field *group, const struct drug *drug,
                      struct group_entry *entry)
{
    if (drug->times_per_day) {
        entry->present |= 1U << DRUG_TIMES;
        entry->values[DRUG_TIMES].number = drug->times_per_day;
    }
    if (drug->dose.len && drug->dose.len <= group->members[DRUG_DOSE].length_limit) {
        entry->present |= 1U << DRUG_DOSE;
        entry->values[DRUG_DOSE].text = drug->dose;
    } else if (drug->dose.len) {
        reading_refuse_field(reading, group, "too_long", "has a dose that is too long");
    }
    int position = drug->frequency && group->member_count > DRUG_FREQUENCY
                       ? field_code_position(&group->members[DRUG_FREQUENCY], drug->frequency)
                       : -1;
    if (position >= 0) {
        entry->present |= 1U << DRUG_FREQUENCY;
        entry->values[DRUG_FREQUENCY].number = position;
    }
}

/* Full-width digits and letters are narrowed, and a name's own punctuation is left. */
static struct bytes narrow_usage(struct bytes text, struct arena *arena)
{
    if (!memchr(text.data, 0xef, text.len))
        return text;
    uint8_t *start = arena_alloc(arena, text.len);
    uint8_t *at = start;
    while (text.len) {
        const uint8_t *from = text.data;
        uint32_t narrow = text_next(&text) - 0xff01 + '!';
        if ((narrow >= '.' && narrow <= '9') || ((narrow | 0x20) >= 'a' && (narrow | 0x20) <= 'z'))
            *at++ = (uint8_t)narrow;
        else
            at = bytes_put(at, bytes_at(from, (size_t)(text.data - from)));
    }
    return bytes_at(start, (size_t)(at - start));
}

static void take_drugs(struct reading *reading, const struct field *group, struct bytes text)
{
    bool in_table = reading->in_table;
    reading->in_table = false; /* the cell's guard is off already */
    text = narrow_usage(text, reading->arena);
    for (struct drug drug;
         !field_set_has(&reading->refused, group->number) && drugs_next(&text, &drug);) {
        struct group_entry entry;
        entry.present = 0;
        struct raw name = {.kind = RAW_TEXT, .text = drug.name};
        set_member(reading, group, &group->members[DRUG_NAME], &name, &entry);
        set_usage(reading, group, &drug, &entry);
        add_entry(reading, group, &entry);
    }
    reading->in_table = in_table;
}

static void take_entry_object(struct reading *reading, const struct field *group,
                              const struct raw *object)
{
    struct group_entry entry;
    entry.present = 0;
    for (size_t i = 0; i < object->item_count; i++) {
        const struct raw *raw = &object->items[i];
        const struct field *member = field_member(group, raw->name);
        if (!member) {
            struct heading named =
                heading_find(reading->dataset, BYTES_NONE, raw->name, reading->arena);
            member = named.field == group ? named.member : NULL;
        }
        if (member) {
            set_member(reading, group, member, raw, &entry);
            continue;
        }
        const struct field *nearest = group->members;
        for (const struct field *other = nearest; other < group->members + group->member_count;
             other++)
            if (text_distance(raw->name, bytes_of(other->name)) <
                text_distance(raw->name, bytes_of(nearest->name)))
                nearest = other;
        reading_bad(reading, "unknown_field",
                    arena_printf(reading->arena, "is not known; did you mean %s?", nearest->name));
        refuse_member(reading, group, reading_shown_name(raw->name));
    }
    add_entry(reading, group, &entry);
}

/* A cell may hold the JSON that an export wrote, which has no guards inside it. */
static bool parse_cell(struct reading *reading, struct bytes text, enum raw_kind kind,
                       struct raw *parsed)
{
    struct error ignored;
    return text.data[0] == (kind == RAW_LIST ? '[' : '{') &&
           json_parse_raw(text, reading->arena, parsed, &ignored) == ST_OK;
}

static void take_entries(struct reading *reading, const struct field *group, const struct raw *raw,
                         bool is_listed)
{
    struct bytes text;
    struct raw parsed;
    if (raw->kind == RAW_OBJECT) {
        take_entry_object(reading, group, raw);
        return;
    }
    if (raw->kind == RAW_LIST && !is_listed) {
        for (size_t i = 0; i < raw->item_count && !field_set_has(&reading->refused, group->number);
             i++)
            take_entries(reading, group, &raw->items[i], true);
        return;
    }
    enum outcome outcome = value_prepare(reading, raw, &text);
    if (outcome == VALUE_BAD) {
        refuse(reading, group);
    } else if (outcome == VALUE_ABSENT) {
        return;
    } else if (!is_listed && parse_cell(reading, text, RAW_LIST, &parsed)) {
        bool in_table = reading->in_table;
        reading->in_table = false;
        take_entries(reading, group, &parsed, false);
        reading->in_table = in_table;
    } else if (group->syntax == SYNTAX_DRUGS && raw->kind != RAW_BOOLEAN) {
        take_drugs(reading, group, text);
    } else if (!value_is_missing(reading, text)) {
        reading_refuse_field(reading, group, "wrong_type", "must be a list of objects");
    }
}

static struct group_entry *open_entry(struct reading *reading, const struct heading *heading)
{
    if (!reading->open)
        reading->open = arena_alloc(reading->arena, GROUP_ENTRY_LIMIT * sizeof *reading->open);
    struct open_entry *open = reading->open;
    for (; open < reading->open + reading->open_count; open++)
        if (open->group == heading->field && open->number == heading->entry)
            return &open->entry;
    if (reading->open_count == GROUP_ENTRY_LIMIT) {
        reading_refuse_field(reading, heading->field, "too_many", "has more than 32 entries");
        return NULL;
    }
    reading->open_count++;
    open->group = heading->field;
    open->number = heading->entry;
    open->entry.present = 0;
    return &open->entry;
}

void reading_take_group(struct reading *reading, const struct raw *raw)
{
    const struct heading *heading = &reading->source->heading;
    const struct field *group = heading->field;
    const struct field *member = heading->member;
    /* "药物2" beside "用法2" is that entry's name. */
    if (heading->kind == HEADING_VALUE && !member && heading->entry && raw->kind < RAW_LIST &&
        group->syntax == SYNTAX_DRUGS)
        member = &group->members[DRUG_NAME];
    if (heading->kind == HEADING_VALUE && !member) {
        take_entries(reading, group, raw, false);
        return;
    }
    struct group_entry *entry = open_entry(reading, heading);
    struct bytes text;
    struct drug drug;
    if (!entry)
        return;
    if (member)
        set_member(reading, group, member, raw, entry);
    else if (value_prepare(reading, raw, &text) == VALUE_READ &&
             drugs_read_usage(narrow_usage(text, reading->arena), &drug))
        set_usage(reading, group, &drug, entry);
    else
        set_member(reading, group, &group->members[DRUG_DOSE], raw, entry);
}

void reading_close_entries(struct reading *reading)
{
    for (size_t i = 0; i < reading->open_count; i++) {
        struct open_entry *open = &reading->open[i];
        if (open->group->syntax == SYNTAX_DRUGS && open->entry.present == 1U << DRUG_NAME)
            take_drugs(reading, open->group, open->entry.values[DRUG_NAME].text);
        else
            add_entry(reading, open->group, &open->entry);
    }
}

static void keep_extra(struct reading *reading, struct bytes name, const struct raw *raw)
{
    const struct field *extra = reading->dataset->fields[FIELD_EXTRA];
    const struct source *source = reading->source;
    struct source verbatim = {.heading = {.kind = HEADING_VALUE, .field = extra}};
    struct raw cell = *raw;
    if (cell.kind == RAW_ERROR)
        cell.kind = RAW_TEXT;
    struct bytes text = cell.text;
    enum outcome outcome = VALUE_READ;
    reading->source = &verbatim;
    if (!reading_text_is_clean(reading, extra, &cell))
        outcome = value_read_text(reading, extra, &cell, &text);
    reading->source = source;

    struct bytes list = record_text(reading->record, FIELD_EXTRA);
    if (outcome == VALUE_READ &&
        (name.len > EXTRA_NAME_LIMIT_BYTES || list.len + name.len + text.len > EXTRA_LIMIT_BYTES))
        outcome =
            reading_bad(reading, "too_long", "holds more than 64 KiB, or a name of 1,000 bytes");
    if (outcome == VALUE_READ)
        record_set_text(reading->record, FIELD_EXTRA,
                        extra_append(list, name, text, reading->arena));
    else if (outcome == VALUE_BAD)
        refuse(reading, extra);
}

/* A name is used once, so that `extra` can be written as a JSON object. */
static struct bytes unused_name(struct reading *reading, struct bytes name)
{
    struct decoder in = decoder_of(record_text(reading->record, FIELD_EXTRA));
    for (struct bytes held, text; extra_next(&in, &held, &text);)
        if (bytes_equal(held, name))
            return unused_name(
                reading, bytes_of(arena_printf(reading->arena, "%.*s (2)", BYTES_ARGS(name))));
    return name;
}

void reading_keep_extra(struct reading *reading, struct bytes name, const struct raw *raw)
{
    keep_extra(reading, reading->took_extra ? unused_name(reading, name) : name, raw);
}

void reading_take_extra(struct reading *reading, const struct raw *raw)
{
    const struct field *extra = reading->source->heading.field;
    bool in_table = reading->in_table;
    bool may_clash = record_has(reading->record, FIELD_EXTRA);
    struct bytes text;
    struct raw parsed;
    reading->took_extra = true;
    if (raw->kind != RAW_OBJECT && value_prepare(reading, raw, &text) == VALUE_READ &&
        parse_cell(reading, text, RAW_OBJECT, &parsed)) {
        raw = &parsed;
        reading->in_table = false;
    }
    if (raw->kind != RAW_OBJECT)
        reading_keep_extra(reading, bytes_of(extra->name), raw);
    for (size_t i = 0; raw->kind == RAW_OBJECT && i < raw->item_count &&
                       !field_set_has(&reading->refused, FIELD_EXTRA);
         i++) {
        struct bytes name = raw->items[i].name;
        keep_extra(reading, may_clash ? unused_name(reading, name) : name, &raw->items[i]);
    }
    reading->in_table = in_table;
}
