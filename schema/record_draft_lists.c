/* The values that are lists: several codes, a group's entries, and `extra`. */
#include "base/text.h"
#include "schema/drugs.h"
#include "schema/json.h"
#include "schema/record_draft.h"
#include "schema/text_cursor.h"

enum { EXTRA_LIMIT_BYTES = 65536, EXTRA_NAME_LIMIT_BYTES = 1000 };

static void refuse(struct record_draft *draft, const struct field *field)
{
    draft_refuse_field(draft, field, draft->problem.code, draft->problem.message);
}

static void add_code(struct record_draft *draft, const struct field *field, int64_t position)
{
    struct record *record = draft->record;
    int64_t held = record_has(record, field->number) ? record->values[field->number].number : 0;
    record_set_number(record, field->number, held | INT64_C(1) << position);
}

/* Some labels hold commas or spaces, so a text is parted only as far as it has to be. */
static bool take_code_list(struct record_draft *draft, const struct field *field, struct bytes text,
                           unsigned level)
{
    static const char *const separators[] = {";|\n", ",/+、", " "};
    struct bytes part = text_trim(text);
    if (!part.len)
        return true;
    bool may_be_one = level || !memchr(part.data, ';', part.len);
    if (part.len == 1 && text_starts_with_digit(part) && !draft->source->codes &&
        field->codes->by_digit[part.data[0] - '0'] >= 0) {
        add_code(draft, field, field->codes->by_digit[part.data[0] - '0']);
        return true;
    }
    if (may_be_one) {
        union value value;
        struct raw raw = {.kind = RAW_TEXT, .text = part};
        enum value_result outcome = value_read(draft, field, &raw, &value);
        if (outcome == VALUE_READ)
            add_code(draft, field, value.number);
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
        if (!take_code_list(draft, field, bytes_at(start, (size_t)(end - start)), level + 1))
            return false;
        start = part.data;
    }
    return take_code_list(draft, field, bytes_at(start, (size_t)(part.data - start)), level + 1);
}

void draft_take_codes(struct record_draft *draft, const struct raw *raw)
{
    const struct heading *heading = &draft->source->heading;
    const struct field *field = heading->field;
    if (heading->kind == HEADING_TICK) {
        static const struct field tick = {.type = TYPE_BOOLEAN};
        union value ticked;
        enum value_result outcome = value_read(draft, &tick, raw, &ticked);
        if (outcome == VALUE_BAD)
            refuse(draft, field);
        else if (outcome == VALUE_READ && ticked.number)
            add_code(draft, field, (int64_t)heading->code);
        return;
    }
    size_t count = raw->kind == RAW_LIST ? raw->item_count : 1;
    for (size_t i = 0; i < count; i++) {
        const struct raw *item = raw->kind == RAW_LIST ? &raw->items[i] : raw;
        struct bytes text;
        enum value_result outcome = value_prepare(draft, item, &text);
        /* The parts are mapped one by one, so they are taken from the text as it was written. */
        if (outcome == VALUE_BAD ||
            (outcome == VALUE_READ &&
             !take_code_list(draft, field, text_narrow(item->text, draft->arena), 0))) {
            refuse(draft, field);
            return;
        }
    }
}

static void refuse_member(struct record_draft *draft, const struct field *group,
                          struct bytes member)
{
    draft_refuse(draft, arena_printf(draft->arena, "%s.%.*s", group->name, BYTES_ARGS(member)),
                 draft->problem.code, draft->problem.message);
    field_set_add(&draft->refused, group->number);
}

static void set_member(struct record_draft *draft, const struct field *group,
                       const struct field *member, const struct raw *raw, struct group_entry *entry)
{
    union value value = {.text = raw->text};
    enum value_result outcome = VALUE_READ;
    if (member->type != TYPE_TEXT || draft->source->codes ||
        !draft_text_is_clean(draft, member, raw))
        outcome = value_read(draft, member, raw, &value);
    if (outcome == VALUE_READ && group_entry_has(entry, member->number))
        outcome = draft_bad(draft, "doubled", "is given twice for one entry");
    if (outcome == VALUE_BAD)
        refuse_member(draft, group, bytes_of(member->name));
    if (outcome != VALUE_READ)
        return;
    entry->present |= 1U << member->number;
    entry->values[member->number] = value;
}

static void add_entry(struct record_draft *draft, const struct field *group,
                      struct group_entry *entry)
{
    if (group->syntax == SYNTAX_DRUGS && entry->present == 1U << DRUG_NAME &&
        draft_says_no_drug(draft, group, entry->values[DRUG_NAME].text))
        return;
    if (!entry->present || field_set_has(&draft->refused, group->number))
        return;
    for (unsigned i = 0; i < group->member_count; i++) {
        if (group->members[i].required && !group_entry_has(entry, i)) {
            draft_bad(draft, "required", "is required");
            refuse_member(draft, group, bytes_of(group->members[i].name));
        }
    }
    struct bytes list = record_text(draft->record, group->number);
    struct decoder in = decoder_of(list);
    size_t count = 0;
    for (struct group_entry held;
         list.len >= 2 * (size_t)GROUP_ENTRY_LIMIT && group_next(group, &in, &held);)
        count++;
    if (count >= GROUP_ENTRY_LIMIT)
        draft_refuse_field(draft, group, "too_many", "has more than 32 entries");
    else
        record_set_text(draft->record, group->number,
                        group_append(group, list, entry, draft->arena));
}

/* Does nothing if a dataset's own group lacks that member or that code. */
static void set_code(const struct field *member, const char *code, struct group_entry *entry)
{
    int position = member && member->codes ? field_code_position(member, code) : -1;
    if (position < 0)
        return;
    entry->present |= 1U << member->number;
    entry->values[member->number].number = position;
}

static void set_usage(struct record_draft *draft, const struct field *group,
                      const struct drug *drug, struct group_entry *entry)
{
    if (drug->times_per_day) {
        entry->present |= 1U << DRUG_TIMES;
        entry->values[DRUG_TIMES].number = drug->times_per_day;
    }
    if (drug->dose.len && drug->dose.len <= group->members[DRUG_DOSE].length_limit) {
        entry->present |= 1U << DRUG_DOSE;
        entry->values[DRUG_DOSE].text = drug->dose;
    } else if (drug->dose.len) {
        draft_refuse_field(draft, group, "too_long", "has a dose that is too long");
    }
    if (drug->frequency && group->member_count > DRUG_FREQUENCY)
        set_code(&group->members[DRUG_FREQUENCY], drug->frequency, entry);
    if (drug->is_oral)
        set_code(field_member(group, bytes_of("route")), "1", entry);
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

static void take_drugs(struct record_draft *draft, const struct field *group, struct bytes text)
{
    bool in_table = draft->in_table;
    draft->in_table = false; /* the cell's guard is off already */
    text = narrow_usage(text, draft->arena);
    for (struct drug drug;
         !field_set_has(&draft->refused, group->number) && drugs_next(&text, &drug);) {
        struct group_entry entry;
        entry.present = 0;
        struct raw name = {.kind = RAW_TEXT, .text = drug.name};
        set_member(draft, group, &group->members[DRUG_NAME], &name, &entry);
        set_usage(draft, group, &drug, &entry);
        add_entry(draft, group, &entry);
    }
    draft->in_table = in_table;
}

static void take_entry_object(struct record_draft *draft, const struct field *group,
                              const struct raw *object)
{
    struct group_entry entry;
    entry.present = 0;
    for (size_t i = 0; i < object->item_count; i++) {
        const struct raw *raw = &object->items[i];
        const struct field *member = field_member(group, raw->name);
        if (!member) {
            struct heading named =
                heading_find(draft->dataset, BYTES_NONE, raw->name, draft->arena);
            member = named.field == group ? named.member : NULL;
        }
        if (member) {
            set_member(draft, group, member, raw, &entry);
            continue;
        }
        const struct field *nearest = group->members;
        for (const struct field *other = nearest; other < group->members + group->member_count;
             other++)
            if (text_distance(raw->name, bytes_of(other->name)) <
                text_distance(raw->name, bytes_of(nearest->name)))
                nearest = other;
        draft_bad(draft, "unknown_field",
                  arena_printf(draft->arena, "is not known; did you mean %s?", nearest->name));
        refuse_member(draft, group, draft_shown_name(raw->name));
    }
    add_entry(draft, group, &entry);
}

/* A cell may hold the JSON that an export wrote, which has no guards inside it. */
static bool parse_cell(struct record_draft *draft, struct bytes text, enum raw_kind kind,
                       struct raw *parsed)
{
    struct error ignored;
    return text.data[0] == (kind == RAW_LIST ? '[' : '{') &&
           json_parse_raw(text, draft->arena, parsed, &ignored) == ST_OK;
}

static void take_entries(struct record_draft *draft, const struct field *group,
                         const struct raw *raw, bool is_listed)
{
    struct bytes text;
    struct raw parsed;
    if (raw->kind == RAW_OBJECT) {
        take_entry_object(draft, group, raw);
        return;
    }
    if (raw->kind == RAW_LIST && !is_listed) {
        for (size_t i = 0; i < raw->item_count && !field_set_has(&draft->refused, group->number);
             i++)
            take_entries(draft, group, &raw->items[i], true);
        return;
    }
    enum value_result outcome = value_prepare(draft, raw, &text);
    if (outcome == VALUE_BAD) {
        refuse(draft, group);
    } else if (outcome == VALUE_ABSENT) {
        return;
    } else if (!is_listed && parse_cell(draft, text, RAW_LIST, &parsed)) {
        bool in_table = draft->in_table;
        draft->in_table = false;
        take_entries(draft, group, &parsed, false);
        draft->in_table = in_table;
    } else if (group->syntax == SYNTAX_DRUGS && raw->kind != RAW_BOOLEAN) {
        take_drugs(draft, group, text);
    } else if (!value_is_missing(draft, text)) {
        draft_refuse_field(draft, group, "wrong_type", "must be a list of objects");
    }
}

static struct group_entry *open_entry(struct record_draft *draft, const struct heading *heading)
{
    if (!draft->open)
        draft->open = arena_alloc(draft->arena, GROUP_ENTRY_LIMIT * sizeof *draft->open);
    struct open_entry *open = draft->open;
    for (; open < draft->open + draft->open_count; open++)
        if (open->group == heading->field && open->number == heading->entry)
            return &open->entry;
    if (draft->open_count == GROUP_ENTRY_LIMIT) {
        draft_refuse_field(draft, heading->field, "too_many", "has more than 32 entries");
        return NULL;
    }
    draft->open_count++;
    open->group = heading->field;
    open->number = heading->entry;
    open->entry.present = 0;
    return &open->entry;
}

void draft_take_group(struct record_draft *draft, const struct raw *raw)
{
    const struct heading *heading = &draft->source->heading;
    const struct field *group = heading->field;
    const struct field *member = heading->member;
    /* "药物2" beside "用法2" is that entry's name. */
    if (heading->kind == HEADING_VALUE && !member && heading->entry && raw->kind < RAW_LIST &&
        group->syntax == SYNTAX_DRUGS)
        member = &group->members[DRUG_NAME];
    if (heading->kind == HEADING_VALUE && !member) {
        take_entries(draft, group, raw, false);
        return;
    }
    struct group_entry *entry = open_entry(draft, heading);
    struct bytes text;
    struct drug drug;
    if (!entry)
        return;
    if (member)
        set_member(draft, group, member, raw, entry);
    else if (value_prepare(draft, raw, &text) == VALUE_READ &&
             drugs_read_usage(narrow_usage(text, draft->arena), &drug))
        set_usage(draft, group, &drug, entry);
    else
        set_member(draft, group, &group->members[DRUG_DOSE], raw, entry);
}

void draft_close_entries(struct record_draft *draft)
{
    for (size_t i = 0; i < draft->open_count; i++) {
        struct open_entry *open = &draft->open[i];
        if (open->group->syntax == SYNTAX_DRUGS && open->entry.present == 1U << DRUG_NAME)
            take_drugs(draft, open->group, open->entry.values[DRUG_NAME].text);
        else
            add_entry(draft, open->group, &open->entry);
    }
}

static void keep_extra(struct record_draft *draft, struct bytes name, const struct raw *raw)
{
    const struct field *extra = draft->dataset->fields[FIELD_EXTRA];
    const struct value_source *source = draft->source;
    struct value_source verbatim = {.heading = {.kind = HEADING_VALUE, .field = extra}};
    struct raw cell = *raw;
    if (cell.kind == RAW_ERROR)
        cell.kind = RAW_TEXT;
    struct bytes text = cell.text;
    enum value_result outcome = VALUE_READ;
    draft->source = &verbatim;
    if (!draft_text_is_clean(draft, extra, &cell))
        outcome = value_read_text(draft, extra, &cell, &text);
    draft->source = source;

    struct bytes list = record_text(draft->record, FIELD_EXTRA);
    if (outcome == VALUE_READ &&
        (name.len > EXTRA_NAME_LIMIT_BYTES || list.len + name.len + text.len > EXTRA_LIMIT_BYTES))
        outcome = draft_bad(draft, "too_long", "holds more than 64 KiB, or a name of 1,000 bytes");
    if (outcome == VALUE_READ)
        record_set_text(draft->record, FIELD_EXTRA, extra_append(list, name, text, draft->arena));
    else if (outcome == VALUE_BAD)
        refuse(draft, extra);
}

/* A name is used once, so that `extra` can be written as a JSON object. */
static struct bytes unused_name(struct record_draft *draft, struct bytes name)
{
    struct decoder in = decoder_of(record_text(draft->record, FIELD_EXTRA));
    for (struct bytes held, text; extra_next(&in, &held, &text);)
        if (bytes_equal(held, name))
            return unused_name(draft,
                               bytes_of(arena_printf(draft->arena, "%.*s (2)", BYTES_ARGS(name))));
    return name;
}

void draft_keep_extra(struct record_draft *draft, struct bytes name, const struct raw *raw)
{
    keep_extra(draft, draft->took_extra ? unused_name(draft, name) : name, raw);
}

void draft_take_extra(struct record_draft *draft, const struct raw *raw)
{
    const struct field *extra = draft->source->heading.field;
    bool in_table = draft->in_table;
    bool may_clash = record_has(draft->record, FIELD_EXTRA);
    struct bytes text;
    struct raw parsed;
    draft->took_extra = true;
    if (raw->kind != RAW_OBJECT && value_prepare(draft, raw, &text) == VALUE_READ &&
        parse_cell(draft, text, RAW_OBJECT, &parsed)) {
        raw = &parsed;
        draft->in_table = false;
    }
    if (raw->kind != RAW_OBJECT)
        draft_keep_extra(draft, bytes_of(extra->name), raw);
    for (size_t i = 0; raw->kind == RAW_OBJECT && i < raw->item_count &&
                       !field_set_has(&draft->refused, FIELD_EXTRA);
         i++) {
        struct bytes name = raw->items[i].name;
        keep_extra(draft, may_clash ? unused_name(draft, name) : name, &raw->items[i]);
    }
    draft->in_table = in_table;
}
