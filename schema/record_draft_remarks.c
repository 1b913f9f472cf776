/* Cells that hold more than their field does: a number with a remark, or a description in place of
 * a yes. What no field takes is kept under `extra`. */
#include <stdlib.h>

#include "base/text.h"
#include "schema/dataset_file.h"
#include "schema/record_draft.h"
#include "schema/text_cursor.h"

static void keep_remark(struct record_draft *draft, const struct field *field,
                        const struct raw *raw)
{
    draft->took_extra = true;
    draft_keep_extra(draft, bytes_of(field->label_zh), raw);
}

/* Only listed remarks are taken off, since any other may say that it is a target or an old value.
 */
static struct bytes without_remarks(const struct terms *remarks, struct bytes text)
{
    for (size_t before = 0; before != text.len;) {
        before = text.len;
        text = bytes_skip(text, value_word_length(remarks, text));
        size_t longest = 0;
        for (const struct term *term = remarks->items; term < remarks->items + remarks->count;
             term++)
            if (term->key.len <= text.len &&
                bytes_equal(bytes_skip(text, text.len - term->key.len), term->key))
                longest = MAX(longest, term->key.len);
        text = text_trim(bytes_at(text.data, text.len - longest));
    }
    return text;
}

static bool take_number(struct record_draft *draft, const struct field *field,
                        const struct raw *raw)
{
    const struct vocabulary *words = draft->dataset->vocabulary;
    struct bytes text = text_trim(text_narrow(raw->text, draft->arena));
    struct raw bare = {.kind = RAW_TEXT, .text = without_remarks(&words->number_remarks, text)};
    if (!field->required && terms_find(&words->vague_amounts, text))
        draft_warn(draft, field->name, "no_amount",
                   "gives no amount, so its words are kept with the other columns");
    else if (!bare.text.len || bare.text.len == text.len ||
             !draft_take_readable(draft, field, &bare))
        return false;
    keep_remark(draft, field, raw);
    return true;
}

static bool take_description(struct record_draft *draft, const struct field *field,
                             const struct raw *raw)
{
    const struct field *text = field->followed_by;
    if (!text || text->type != TYPE_TEXT || strcmp(draft->problem.code, "not_yes_or_no") != 0)
        return false;
    draft->described = field;
    return draft_take_readable(draft, text, raw);
}

bool draft_take_remarked(struct record_draft *draft, const struct field *field,
                         const struct raw *raw)
{
    enum { REMARKED_LIMIT_BYTES = 400 };
    if (raw->kind != RAW_TEXT || raw->text.len > REMARKED_LIMIT_BYTES)
        return false;
    return field->type == TYPE_NUMBER
               ? take_number(draft, field, raw)
               : field->type == TYPE_BOOLEAN && take_description(draft, field, raw);
}

/* 2015, 2015年, 2015.6 or 2015年6月. */
static bool is_year_or_month(struct bytes text)
{
    int year = 0, month = 1;
    if (text_take_digits(&text, 5, &year) != 4 || year < 1900 || year >= 2100)
        return false;
    if (text_take_word(&text, "年") || text_take_word(&text, ".") || text_take_word(&text, "-") ||
        text_take_word(&text, "/"))
        if (text.len && text_take_digits(&text, 2, &month))
            text_take_word(&text, "月");
    return !text.len && month >= 1 && month <= 12;
}

bool draft_take_vague_diagnosis(struct record_draft *draft, const struct field *field,
                                const struct raw *raw)
{
    if (!draft->in_table || field->type != TYPE_DATE || strcmp(field->name, "diagnosed") != 0)
        return false;
    struct raw written = {.kind = RAW_TEXT, .text = text_trim(raw->text)};
    if (raw->kind == RAW_NUMBER) /* a workbook may hold 2015.6 as 2015.5999999999999 */
        written.text = bytes_of(
            arena_printf(draft->arena, "%.10g", strtod(arena_text(draft->arena, raw->text), NULL)));
    if (!is_year_or_month(text_narrow(written.text, draft->arena)))
        return false;
    draft_warn(draft, field->name, "vague_date",
               "gives no day, so its words are kept with the other columns");
    keep_remark(draft, field, &written);
    return true;
}

bool draft_says_no_drug(struct record_draft *draft, const struct field *group, struct bytes text)
{
    size_t length = value_word_length(&draft->dataset->vocabulary->no_drug, text);
    struct bytes rest = bytes_skip(text, length);
    bool has_reason = length && (text_take_word(&rest, "(") || text_take_word(&rest, "（"));
    if (has_reason)
        keep_remark(draft, group, &(struct raw){.kind = RAW_TEXT, .text = text});
    return has_reason || !rest.len || (length && bytes_is(rest, "。")) ||
           value_is_missing(draft, text);
}

static bool holds_any(const struct terms *words, struct bytes text)
{
    while (text.len && !value_word_length(words, text))
        text = bytes_skip(text, 1);
    return text.len;
}

static void settle_description(struct record_draft *draft)
{
    const struct vocabulary *words = draft->dataset->vocabulary;
    const struct field *flag = draft->described;
    struct record *record = draft->record;
    struct bytes text = record_text(record, flag->followed_by->number);
    bool is_yes = record_has(record, flag->number)
                      ? record->values[flag->number].number
                      : holds_any(&words->complaints, text) && !holds_any(&words->denials, text);
    if (is_yes)
        record_set_number(record, flag->number, true);
    else
        draft_refuse_field(draft, flag, "not_yes_or_no", NOT_YES_OR_NO);
}

/* No clock is invented for "morning". As a note, the word tells the reading from an equal one in
 * the evening, which `extra` would not. */
static void settle_part_of_day(struct record_draft *draft)
{
    const struct field *note = dataset_field(draft->dataset, bytes_of("note"));
    struct raw word = {.kind = RAW_TEXT, .text = draft->part_of_day};
    if (note && note->type == TYPE_TEXT && !record_has(draft->record, note->number))
        draft_take_default(draft, note, &word);
    else
        keep_remark(draft, draft->dataset->fields[FIELD_TIME], &word);
}

void draft_settle_remarks(struct record_draft *draft)
{
    if (draft->described)
        settle_description(draft);
    if (draft->part_of_day.len)
        settle_part_of_day(draft);
}
