/* Numbers, codes, yes and no, and dates, as people write them. */
#include "base/calendar.h"
#include "base/json_text.h"
#include "base/text.h"
#include "schema/dataset_file.h"
#include "schema/record_draft.h"
#include "schema/text_cursor.h"

/* Far past every range, and small enough to multiply by a unit's factor in 128 bits. */
#define AMOUNT_LIMIT INT64_C(2000000000000000000)

static enum value_result prepare_narrow(struct record_draft *draft, const struct raw *raw,
                                        struct bytes *text)
{
    enum value_result outcome = value_prepare(draft, raw, text);
    if (outcome != VALUE_READ)
        return outcome;
    *text = value_unwrap(text_narrow(*text, draft->arena));
    return text->len ? VALUE_READ : VALUE_ABSENT;
}

static int64_t times_ten(int64_t amount, int digit)
{
    return amount >= AMOUNT_LIMIT / 10 ? AMOUNT_LIMIT : amount * 10 + digit;
}

/* A comma is a decimal point only where it cannot be grouping thousands or parting two values. */
static bool take_decimal_point(struct bytes *in, const struct field *field)
{
    if (text_take_word(in, ".") || text_take_word(in, "。"))
        return true;
    struct bytes rest = *in;
    if (!text_take_word(&rest, ","))
        return false;
    struct bytes fraction = rest;
    int number = 0;
    int digits = text_take_digits(&fraction, 9, &number);
    if (digits == 0 || digits == 3 ||
        (digits == 2 && field->exceeds && number >= field->exceeds->min))
        return false;
    *in = rest;
    return true;
}

/* Digits past the sixth decimal are dropped, which cannot change a rounding to fewer. */
static bool take_decimal(struct bytes *in, const struct field *field, int64_t *millionths)
{
    bool negative = text_take_word(in, "-");
    if (!negative)
        (void)text_take_word(in, "+");
    int64_t amount = 0;
    int digit = 0, exponent = 6;
    bool any = false;
    for (; text_take_digits(in, 1, &digit); any = true)
        amount = times_ten(amount, digit);
    if (take_decimal_point(in, field)) {
        for (; text_take_digits(in, 1, &digit); any = true) {
            if (amount < AMOUNT_LIMIT / 10 && exponent > -100) {
                amount = times_ten(amount, digit);
                exponent--;
            }
        }
    }
    struct bytes rest = *in;
    if (text_take_word_any_case(&rest, "e")) {
        int sign = text_take_word(&rest, "-") ? -1 : 1;
        (void)text_take_word(&rest, "+");
        if (text_take_digits(&rest, 3, &digit)) {
            exponent += sign * digit;
            *in = rest;
        }
    }
    for (; exponent > 0; exponent--)
        amount = times_ten(amount, 0);
    for (; exponent < 0; exponent++)
        amount /= 10;
    *millionths = negative ? -amount : amount;
    return any;
}

/* 二 in 二两, or 半 in 半包. These count only before a unit. */
static bool take_numeral(struct bytes *in, int64_t *millionths)
{
    int number = 0;
    bool half = text_take_word(in, "半");
    if (!half && !text_take_numeral(in, &number))
        return false;
    *millionths = half ? MILLION / 2 : (int64_t)number * MILLION;
    return in->len != 0;
}

static int64_t convert(int64_t millionths, const struct term *unit)
{
    __int128 product = (__int128)millionths * unit->number / MILLION;
    return (int64_t)MAX(MIN(product, AMOUNT_LIMIT), -AMOUNT_LIMIT);
}

enum value_result value_read_amount(struct record_draft *draft, const struct field *field,
                                    const struct raw *raw, int64_t *millionths, bool *has_unit)
{
    struct bytes text;
    enum value_result outcome = prepare_narrow(draft, raw, &text);
    if (outcome != VALUE_READ)
        return outcome;
    const struct heading *heading = &draft->source->heading;
    const struct term *unit = NULL;
    if (heading->unit && field->type == TYPE_NUMBER)
        unit = terms_find(&field->units, heading->unit->key);

    struct bytes rest = text;
    bool is_number = take_decimal(&rest, field, millionths);
    if (!is_number) {
        const struct term *word = terms_find(&field->words, heading_key(text, draft->arena));
        *has_unit = true;
        *millionths = word ? word->number : 0;
        if (word || value_is_missing(draft, text))
            return word ? VALUE_READ : VALUE_ABSENT;
        rest = text;
        is_number = take_numeral(&rest, millionths);
    }
    /* 1米65 is 1.65 m. */
    struct bytes after = rest;
    int hundredths = 0;
    if (is_number && *millionths == MILLION && text_take_word(&after, "米")) {
        struct bytes metre = bytes_at(rest.data, rest.len - after.len);
        int digits = text_take_digits(&after, 2, &hundredths);
        *millionths += (int64_t)hundredths * (digits == 1 ? MILLION / 10 : MILLION / 100);
        rest = after.len ? rest : metre;
    }
    if (is_number && rest.len) {
        unit = terms_find(&field->units, heading_key(rest, draft->arena));
        is_number = unit != NULL;
    }
    if (!is_number && (raw->kind == RAW_DATE || bytes_starts_with(rest, bytes_of("月"))))
        return draft_bad(draft, "not_a_number",
                         "is a date, not a number; a spreadsheet turns 10/5 into one unless the "
                         "column is formatted as text");
    if (!is_number)
        return draft_bad(draft, "not_a_number",
                         field->unit
                             ? arena_printf(draft->arena, "is not a number of %s", field->unit)
                             : "is not a number");
    *has_unit = unit != NULL;
    if (unit)
        *millionths = convert(*millionths, unit);
    return VALUE_READ;
}

int64_t value_step(const struct field *field)
{
    static const int64_t steps[DECIMALS_LIMIT + 1] = {1000000, 100000, 10000, 1000, 100};
    return steps[field->decimals];
}

/* Rounds half up, which for a negative number is away from zero. */
static bool fits(const struct field *field, int64_t millionths, int64_t *number)
{
    int64_t step = value_step(field);
    *number = (millionths + (millionths < 0 ? -step : step) / 2) / step;
    return *number >= field->min && *number <= field->max;
}

static enum value_result refuse_range(struct record_draft *draft, const struct field *field,
                                      const struct term *likely_unit)
{
    struct buffer message = {0};
    buffer_add_text(&message, "must be from ");
    json_text_decimal(&message, field->min, field->decimals);
    buffer_add_text(&message, " to ");
    json_text_decimal(&message, field->max, field->decimals);
    if (field->unit)
        buffer_printf(&message, " %s", field->unit);
    if (likely_unit)
        buffer_printf(&message, "; if it is in %s, write that after it or in the heading",
                      likely_unit->text);
    const char *text = arena_text(draft->arena, buffer_bytes(&message));
    buffer_free(&message);
    return draft_bad(draft, "out_of_range", text);
}

static enum value_result read_number(struct record_draft *draft, const struct field *field,
                                     const struct raw *raw, int64_t *number)
{
    int64_t amount = 0;
    bool has_unit = false;
    enum value_result outcome = value_read_amount(draft, field, raw, &amount, &has_unit);
    if (outcome != VALUE_READ)
        return outcome;
    if (!amount && field->zero_is_missing)
        return VALUE_ABSENT;
    if (fits(field, amount, number))
        return VALUE_READ;
    if (!has_unit && field->small_unit && fits(field, convert(amount, field->small_unit), number))
        return VALUE_READ;
    const struct term *mistaken = has_unit ? NULL : field->mistaken_unit;
    return refuse_range(
        draft, field, mistaken && fits(field, convert(amount, mistaken), number) ? mistaken : NULL);
}

/* A spreadsheet turns 01 into 1 and 1 into 1.0, so those are tried if the exact code is not one. */
static int find_digits(const struct code_table *table, struct bytes digits)
{
    int padded = -1;
    for (size_t i = 0; i < table->count; i++) {
        struct bytes code = table->codes[i].text[LABELS_NONE];
        if (bytes_equal(code, digits))
            return (int)i;
        while (code.len > digits.len && text_take_word(&code, "0"))
            continue;
        if (bytes_equal(code, digits))
            padded = (int)i;
    }
    return padded;
}

static int find_code(const struct code_table *table, struct bytes text, struct arena *arena)
{
    struct bytes rest = text;
    int number = 0;
    int digits = text_take_digits(&rest, 9, &number);
    int by_digits = digits ? find_digits(table, bytes_at(text.data, (size_t)digits)) : -1;
    if (digits && (!rest.len || bytes_is(rest, ".0")))
        return by_digits;

    struct bytes key = heading_key(text, arena);
    const struct term *found = terms_find(&table->spellings, key);
    /* A key has no signs, so it must not make 12 of "1.2" or 1 of "-1". */
    if (found && text_fixed_number(key.data, MIN(key.len, (size_t)9)) < 0)
        return (int)found->number;
    struct bytes label = heading_key(rest, arena);
    found = text_starts_with_digit(label) ? NULL : terms_find(&table->spellings, label);
    return found && found->number == by_digits ? by_digits : -1;
}

static enum value_result refuse_code(struct record_draft *draft, const struct code_table *table)
{
    enum { LISTED_LIMIT = 10 };
    const char *message = "must be one of these codes or labels:";
    for (size_t i = 0; i < MIN(table->count, (size_t)LISTED_LIMIT); i++)
        message = arena_printf(draft->arena, "%s%s %.*s %.*s", message, i ? "," : "",
                               BYTES_ARGS(table->codes[i].text[LABELS_NONE]),
                               BYTES_ARGS(table->codes[i].text[LABELS_ZH]));
    if (table->count > LISTED_LIMIT)
        message = arena_printf(draft->arena, "%s, and others of %s", message, table->id);
    return draft_bad(draft, "unknown_code", message);
}

static enum value_result read_code(struct record_draft *draft, const struct field *field,
                                   const struct raw *raw, int64_t *position)
{
    struct bytes text;
    enum value_result outcome = prepare_narrow(draft, raw, &text);
    if (outcome != VALUE_READ)
        return outcome;
    if (text.len > strlen("√"))
        (void)text_take_word(&text, "√");
    *position = find_code(field->codes, text, draft->arena);
    if (*position >= 0)
        return VALUE_READ;
    return value_is_missing(draft, text) ? VALUE_ABSENT : refuse_code(draft, field->codes);
}

/* 0, 1 or 2 as a yes or a no, in the light of its column. */
static enum value_result value_read_digit(struct record_draft *draft, const struct field *field,
                                          int digit, int64_t *yes)
{
    uint16_t verdict = draft->source->verdict;
    *draft->seen |= (uint16_t)(SEEN_0 << digit);
    *yes = digit == 2 || (digit == 1 && (!field->one_means_no || verdict & SEEN_0));
    bool is_clear = digit == 0;
    if (digit && field->one_means_no)
        is_clear = digit == 2 || (verdict & (SEEN_0 | SEEN_2)) != (SEEN_0 | SEEN_2);
    else if (digit == 1)
        is_clear = !(verdict & SEEN_2);
    if (is_clear)
        return VALUE_READ;
    return draft_bad(draft, "ambiguous_code",
                     "is a digit that could mean yes or no; write 有 or 无, or say which in a "
                     "mapping file");
}

static enum value_result read_boolean(struct record_draft *draft, const struct field *field,
                                      const struct raw *raw, int64_t *yes)
{
    struct bytes text;
    enum value_result outcome = prepare_narrow(draft, raw, &text);
    if (outcome != VALUE_READ)
        return outcome;
    int digit = 0;
    struct bytes rest = text;
    if (text_take_digits(&rest, 1, &digit) && digit <= 2 && (!rest.len || bytes_is(rest, ".0"))) {
        if (digit == 1 && field->one_means_no && !draft->in_table)
            draft_warn(draft, field->name, "form_code",
                       "1 was read as the paper form's \"no\"; send true or false to be sure");
        return value_read_digit(draft, field, digit, yes);
    }
    /* In "2.有" the word decides. */
    const struct vocabulary *words = draft->dataset->vocabulary;
    struct bytes key = heading_key(rest, draft->arena);
    *yes = terms_find(&words->yes, key) != NULL;
    if (*yes || terms_find(&words->no, key))
        return VALUE_READ;
    if (value_is_missing(draft, text))
        return VALUE_ABSENT;
    return draft_bad(draft, "not_yes_or_no", NOT_YES_OR_NO);
}

enum date_order value_order_shown(uint16_t seen)
{
    unsigned orders = seen & SEEN_ORDERS;
    return __builtin_popcount(orders) == 1 ? (enum date_order)__builtin_ctz(orders)
                                           : DATE_ORDER_UNKNOWN;
}

enum value_result value_read_moment(struct record_draft *draft, const struct raw *raw,
                                    struct written_moment *moment)
{
    struct bytes text;
    enum value_result outcome = prepare_narrow(draft, raw, &text);
    if (outcome != VALUE_READ)
        return outcome;
    enum date_order stated = draft->rules->date_order;
    enum moment_result result =
        moment_read(text, stated ? stated : value_order_shown(draft->source->verdict),
                    draft->rules->now_ms, moment);
    if (__builtin_popcount(moment->orders) == 1)
        *draft->seen |= (uint16_t)moment->orders;
    if (stated && moment->orders && !(moment->orders >> stated & 1))
        return draft_bad(draft, "not_a_date", "is not a date in the order of --date-order");
    if (result == MOMENT_AMBIGUOUS) {
        *draft->seen |= SEEN_AMBIGUOUS_DATE;
        return draft_bad(draft, "ambiguous_date",
                         "could be read as more than one date; say which with --date-order dmy, "
                         "mdy or ymd, or write it as 2024-03-05");
    }
    moment->is_serial |= raw->kind == RAW_DATE;
    if (result == MOMENT_READ)
        return VALUE_READ;
    if (result == MOMENT_EMPTY || value_is_missing(draft, text) || bytes_is(text, "0"))
        return VALUE_ABSENT;
    return draft_bad(draft, "not_a_date", "is not a real date, such as 2024-03-05");
}

static enum value_result read_date(struct record_draft *draft, const struct field *field,
                                   const struct raw *raw, int64_t *number)
{
    struct written_moment moment;
    enum value_result outcome = value_read_moment(draft, raw, &moment);
    if (outcome != VALUE_READ)
        return outcome;
    if (!moment.has_date)
        return draft_bad(draft, "not_a_date", "is a time of day with no date");
    int zone = draft->rules->utc_offset_minutes;
    *number = moment_ms(&moment, zone);
    if (field->type == TYPE_DATE)
        *number = calendar_local_day(*number, zone);
    if (moment.day >= calendar_day((struct date){9999, 12, 30}))
        return VALUE_ABSENT; /* as programs write "never" */
    return VALUE_READ;
}

enum value_result value_read(struct record_draft *draft, const struct field *field,
                             const struct raw *raw, union value *value)
{
    switch (field->type) {
    case TYPE_NUMBER:
        return read_number(draft, field, raw, &value->number);
    case TYPE_CODE:
    case TYPE_CODES:
        return read_code(draft, field, raw, &value->number);
    case TYPE_BOOLEAN:
        return read_boolean(draft, field, raw, &value->number);
    case TYPE_DATE:
    case TYPE_TIME:
        return read_date(draft, field, raw, &value->number);
    default:
        return value_read_text(draft, field, raw, &value->text);
    }
}
