#include "schema/render.h"

#include "base/calendar.h"
#include "base/json_text.h"
#include "schema/drugs.h"
#include "schema/group.h"

enum { SHORT_NUMBER_BYTES = 6 }; /* as 999.99 */
enum { SHORT_TEXT_BYTES = 32, SHORT_MEMBER_BYTES = PADDED_JSON_BYTES + 6 * SHORT_TEXT_BYTES + 2 };

/* For a key or a code. Copying a fixed size is several times quicker than copying a given one. */
static inline uint8_t *put_padded(uint8_t *at, struct bytes json)
{
    memcpy(at, json.data, PADDED_JSON_BYTES);
    return at + json.len;
}

static inline void add_padded(struct buffer *out, struct bytes json)
{
    if (json.len > PADDED_JSON_BYTES) {
        buffer_add(out, json);
        return;
    }
    put_padded(buffer_reserve(out, PADDED_JSON_BYTES), json);
    out->len += json.len;
}

static inline bool number_is_short(int64_t number, unsigned decimals)
{
    static const uint64_t limits[] = {1000, 10000, 100000};
    return decimals < COUNT_OF(limits) && (uint64_t)number < limits[decimals];
}

/* It has no branch on the digits, which could not be predicted. */
static inline uint8_t *put_short_number(uint8_t *at, int64_t number, unsigned decimals)
{
    unsigned hundredths = (unsigned)number * (decimals == 1 ? 10 : 1);
    unsigned whole = decimals ? hundredths / 100 : (unsigned)number;
    *at = (uint8_t)('0' + whole / 100);
    at += whole >= 100;
    *at = (uint8_t)('0' + whole / 10 % 10);
    at += whole >= 10;
    *at++ = (uint8_t)('0' + whole % 10);
    if (!decimals)
        return at;
    hundredths -= 100 * whole;
    at[0] = '.';
    at[1] = (uint8_t)('0' + hundredths / 10);
    at[2] = (uint8_t)('0' + hundredths % 10);
    return at + 2 * (size_t)(hundredths != 0) + (hundredths % 10 != 0);
}

static inline void add_number(struct buffer *out, int64_t number, unsigned decimals)
{
    if (!number_is_short(number, decimals)) {
        json_text_decimal(out, number, decimals);
        return;
    }
    uint8_t *start = buffer_reserve(out, SHORT_NUMBER_BYTES);
    out->len += (size_t)(put_short_number(start, number, decimals) - start);
}

static inline uint8_t *put_date(uint8_t *at, int32_t day)
{
    *at = '"';
    at = calendar_put_date(at + 1, day);
    *at = '"';
    return at + 1;
}

/* Writes a key and its value, if they are short, as most are. Else it returns NULL. */
__attribute__((always_inline)) static inline uint8_t *put_short_member(uint8_t *at,
                                                                       const struct field *field,
                                                                       const union value *value,
                                                                       enum labels labels)
{
    static const char truths[][PADDED_JSON_BYTES] = {"false", "true"};
    if (field->json_key.len > PADDED_JSON_BYTES)
        return NULL;
    at = put_padded(at, field->json_key);
    if (field->type == TYPE_NUMBER && number_is_short(value->number, field->decimals))
        return put_short_number(at, value->number, field->decimals);
    if (field->type == TYPE_CODE) {
        struct bytes code = field->codes->codes[value->number].json[labels];
        return code.len <= PADDED_JSON_BYTES ? put_padded(at, code) : NULL;
    }
    if (field->type == TYPE_TEXT && value->text.len <= SHORT_TEXT_BYTES)
        return json_text_put_string(at, value->text);
    if (field->type == TYPE_DATE)
        return put_date(at, (int32_t)value->number);
    if (field->type == TYPE_BOOLEAN)
        return put_padded(at, bytes_at(truths[value->number != 0], value->number ? 4 : 5));
    return NULL;
}

static void add_group(struct buffer *out, const struct field *group, struct bytes entries,
                      const struct render_options *options)
{
    buffer_add_byte(out, '[');
    struct decoder in = decoder_of(entries);
    for (struct group_entry entry; group_next(group, &in, &entry);) {
        size_t start = json_put_name(out, NULL)->len;
        for (uint32_t rest = entry.present; rest; rest &= rest - 1) {
            const struct field *member = &group->members[__builtin_ctz(rest)];
            uint8_t *after = put_short_member(buffer_reserve(out, SHORT_MEMBER_BYTES), member,
                                              &entry.values[member->number], options->labels);
            if (after) {
                out->len = (size_t)(after - out->data);
                continue;
            }
            add_padded(out, member->json_key);
            render_value_json(out, member, entry.values[member->number], options);
        }
        /* A field's key starts with a comma, and the first one's becomes the brace. */
        if (out->len == start)
            buffer_extend(out, 1);
        out->data[start] = '{';
        json_end_object(out);
    }
    json_end_array(out);
}

static void add_extra(struct buffer *out, struct bytes pairs)
{
    buffer_add_byte(out, '{');
    struct decoder in = decoder_of(pairs);
    for (struct bytes name, text; extra_next(&in, &name, &text);) {
        json_put_key(out, name);
        json_text_string(out, text);
    }
    json_end_object(out);
}

static void add_codes(struct buffer *out, const struct field *field, uint64_t bits,
                      enum labels labels)
{
    buffer_add_byte(out, '[');
    for (; bits; bits &= bits - 1)
        add_padded(json_put_name(out, NULL),
                   field->codes->codes[__builtin_ctzll(bits)].json[labels]);
    json_end_array(out);
}

__attribute__((always_inline)) static inline void add_json(struct buffer *out,
                                                           const struct field *field,
                                                           const union value *value,
                                                           const struct render_options *options)
{
    if (field->type == TYPE_NUMBER) {
        add_number(out, value->number, field->decimals);
    } else if (field->type == TYPE_CODE) {
        add_padded(out, field->codes->codes[value->number].json[options->labels]);
    } else if (field->type == TYPE_TEXT) {
        json_text_string(out, value->text);
    } else if (field->type == TYPE_CODES) {
        add_codes(out, field, (uint64_t)value->number, options->labels);
    } else if (field->type == TYPE_GROUP) {
        add_group(out, field, value->text, options);
    } else if (field->type == TYPE_DATE || field->type == TYPE_TIME) {
        buffer_add_byte(out, '"');
        render_value_text(out, field, *value, options);
        buffer_add_byte(out, '"');
    } else if (field->type == TYPE_BOOLEAN) {
        buffer_add(out, value->number ? bytes_of("true") : bytes_of("false"));
    } else {
        render_value_text(out, field, *value, options);
    }
}

void render_value_json(struct buffer *out, const struct field *field, union value value,
                       const struct render_options *options)
{
    add_json(out, field, &value, options);
}

static bool drug_reads_back(struct bytes written, const struct drug *drug)
{
    /* Words are read with their full-width characters narrowed. */
    if (memchr(written.data, 0xef, written.len))
        return false;
    struct drug read;
    return drugs_next(&written, &read) && !written.len && bytes_equal(read.name, drug->name) &&
           bytes_equal(read.dose, drug->dose) && read.times_per_day == drug->times_per_day &&
           !read.frequency && drug->name.len && drug->name.data[0] != '[';
}

/* False if words cannot say it exactly. */
static bool add_drugs_in_words(struct buffer *out, const struct field *group, struct bytes entries)
{
    size_t list_start = out->len;
    struct decoder in = decoder_of(entries);
    for (struct group_entry entry; group_next(group, &in, &entry);) {
        if (entry.present >> DRUG_FREQUENCY || !group_entry_has(&entry, DRUG_NAME))
            return false;
        struct drug drug = {.name = entry.values[DRUG_NAME].text};
        if (group_entry_has(&entry, DRUG_TIMES))
            drug.times_per_day = (int)entry.values[DRUG_TIMES].number;
        if (group_entry_has(&entry, DRUG_DOSE))
            drug.dose = entry.values[DRUG_DOSE].text;
        if (out->len > list_start)
            buffer_add_text(out, "; ");
        size_t start = out->len;
        drugs_write(out, &drug);
        if (!drug_reads_back(bytes_skip(buffer_bytes(out), start), &drug))
            return false;
    }
    return true;
}

static void add_group_text(struct buffer *out, const struct field *group, struct bytes entries,
                           const struct render_options *options)
{
    size_t start = out->len;
    if (group->syntax == SYNTAX_DRUGS && add_drugs_in_words(out, group, entries))
        return;
    out->len = start;
    add_group(out, group, entries, options);
}

void render_value_text(struct buffer *out, const struct field *field, union value value,
                       const struct render_options *options)
{
    switch (field->type) {
    case TYPE_TEXT:
        buffer_add(out, value.text);
        break;
    case TYPE_ITEM:
    case TYPE_NUMBER:
        add_number(out, value.number, field->decimals);
        break;
    case TYPE_BOOLEAN:
        if (options->labels == LABELS_ZH)
            buffer_add(out, value.number ? bytes_of("有") : bytes_of("无"));
        else
            buffer_add(out, value.number ? bytes_of("true") : bytes_of("false"));
        break;
    case TYPE_DATE:
        calendar_write_date(out, (int32_t)value.number);
        break;
    case TYPE_TIME:
        calendar_write_time(out, value.number, options->utc_offset_minutes);
        break;
    case TYPE_CODE:
        buffer_add(out, field->codes->codes[value.number].text[options->labels]);
        break;
    case TYPE_CODES:
        for (uint64_t bits = (uint64_t)value.number; bits; bits &= bits - 1) {
            buffer_add(out, field->codes->codes[__builtin_ctzll(bits)].text[options->labels]);
            if (bits & (bits - 1))
                buffer_add_byte(out, ';');
        }
        break;
    case TYPE_GROUP:
        add_group_text(out, field, value.text, options);
        break;
    case TYPE_EXTRA:
        add_extra(out, value.text);
        break;
    }
}

void render_field_text(struct buffer *out, const struct record *record, unsigned field,
                       const struct render_options *options)
{
    if (!record_has(record, field))
        return;
    const union value *value = &record->values[field];
    if (field == FIELD_ITEM)
        buffer_add_text(out, record->dataset->name);
    else if (field == FIELD_TIME && record->date_only)
        calendar_write_date(out, calendar_local_day(value->number, options->utc_offset_minutes));
    else
        render_value_text(out, record->dataset->fields[field], *value, options);
}

__attribute__((always_inline)) static inline void add_field(struct buffer *out,
                                                            const struct record *record,
                                                            unsigned field,
                                                            const struct render_options *options)
{
    if (field != FIELD_ITEM && field != FIELD_TIME) {
        add_json(out, record->dataset->fields[field], &record->values[field], options);
        return;
    }
    buffer_add_byte(out, '"');
    render_field_text(out, record, field, options);
    buffer_add_byte(out, '"');
}

void render_field_json(struct buffer *out, const struct record *record, unsigned field,
                       const struct render_options *options)
{
    if (record_has(record, field))
        add_field(out, record, field, options);
    else
        buffer_add_text(out, "null");
}

void render_members(struct buffer *out, const struct record *record,
                    const struct render_options *options)
{
    const struct dataset *dataset = record->dataset;
    enum labels labels = options->labels;
    struct field_set shown =
        field_set_both(&record->present, options->allowed ? options->allowed : &dataset->all);
    unsigned number = 0;
    if (out->len && out->data[out->len - 1] == '{' && field_set_take(&shown, &number)) {
        buffer_add(out, bytes_skip(dataset->fields[number]->json_key, 1));
        render_field_json(out, record, number, options);
    }
    /* Short members go through a pointer of their own, which the compiler keeps in a register. */
    uint8_t *at = buffer_reserve(out, SHORT_MEMBER_BYTES);
    const uint8_t *limit = out->data + out->capacity - SHORT_MEMBER_BYTES;
    while (field_set_take(&shown, &number)) {
        const struct field *field = dataset->fields[number];
        uint8_t *after =
            at < limit ? put_short_member(at, field, &record->values[number], labels) : NULL;
        if (!after) {
            out->len = (size_t)(at - out->data);
            add_padded(out, field->json_key);
            add_field(out, record, number, options);
            after = buffer_reserve(out, SHORT_MEMBER_BYTES);
            limit = out->data + out->capacity - SHORT_MEMBER_BYTES;
        }
        at = after;
    }
    out->len = (size_t)(at - out->data);
}
