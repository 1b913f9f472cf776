/* A value of another type than its column's narrows nothing: which side SQLite would convert
 * depends on where the value came from, which a table is not told. */
#include "query/sql/constraint.h"

#include <ctype.h>
#include <math.h>

#include "base/calendar.h"
#include "base/json_text.h"
#include "base/text.h"

#define LARGEST_BOUND 1e9

enum { YEAR_BYTES = 4, MONTH_BYTES = 7, DATE_BYTES = 10, FIRST_YEAR = 1900, LAST_YEAR = 2999 };

static bool bounds_below(int op)
{
    return op == SQLITE_INDEX_CONSTRAINT_GT || op == SQLITE_INDEX_CONSTRAINT_GE;
}

static bool bounds_above(int op)
{
    return op == SQLITE_INDEX_CONSTRAINT_LT || op == SQLITE_INDEX_CONSTRAINT_LE;
}

static bool tests_blank(int op)
{
    return op == SQLITE_INDEX_CONSTRAINT_ISNULL || op == SQLITE_INDEX_CONSTRAINT_ISNOTNULL;
}

bool sql_constraint_may_narrow(const struct sql_table *table,
                               const struct sql_constraint *constraint)
{
    const struct sql_column *column = constraint->column;
    int op = constraint->op;
    bool equates = op == SQLITE_INDEX_CONSTRAINT_EQ;
    bool matches = equates || op == SQLITE_INDEX_CONSTRAINT_LIKE;
    if (column->source != SOURCE_COLUMN)
        return equates && column->source != SOURCE_VERSION;
    if (column->hidden || (table->lists_patients && !sql_column_is_searched(column)))
        return false;
    if (tests_blank(op))
        return column->column.field->number >= FIELD_SEX;
    switch (column->column.field->type) {
    case TYPE_NUMBER:
        return equates || bounds_below(op) || bounds_above(op);
    case TYPE_TIME:
    case TYPE_DATE:
        return matches || bounds_below(op) || bounds_above(op);
    case TYPE_TEXT:
        return matches;
    case TYPE_CODE:
    case TYPE_BOOLEAN:
        return equates;
    default:
        return false;
    }
}

/* Takes what has been written to `text` as the condition's value. */
static void add_condition(struct scan_query *query, const struct sql_column *column,
                          enum scan_operator op, struct buffer *text, struct arena *arena)
{
    query->conditions[query->condition_count++] =
        (struct scan_condition){bytes_of(column->name), op, arena_copy(arena, buffer_bytes(text))};
    text->len = 0;
}

static int read_digits(const uint8_t *text, size_t count)
{
    int number = 0;
    for (size_t i = 0; i < count && number >= 0; i++)
        number = isdigit(text[i]) ? 10 * number + (text[i] - '0') : -1;
    return number;
}

struct text_period {
    int32_t first_day, last_day;
    size_t len; /* of its text; 0 if there is none */
};

/* The day, month or year that `text` starts with. Times and dates are compared as text, so those
 * that sort at or after `text` start in it or later, and those at or before, in it or earlier. */
static struct text_period leading_period(struct bytes text)
{
    struct date date = {text.len >= YEAR_BYTES ? read_digits(text.data, YEAR_BYTES) : 0, 1, 1};
    if (date.year < FIRST_YEAR || date.year > LAST_YEAR)
        return (struct text_period){0};
    size_t len = YEAR_BYTES;
    for (int *part = &date.month; part; part = part == &date.month ? &date.day : NULL) {
        *part =
            text.len >= len + 3 && text.data[len] == '-' ? read_digits(text.data + len + 1, 2) : 0;
        if (!calendar_is_valid(date)) {
            *part = 1;
            break;
        }
        len += 3;
    }
    int32_t first = calendar_day(date);
    int months = len == MONTH_BYTES ? 1 : 12;
    return (struct text_period){
        first, len == DATE_BYTES ? first : calendar_add_months(first, months) - 1, len};
}

/* The stored number that stands for `value`, rounded outwards for a bound. */
static bool write_number(const struct sql_column *column, int op, sqlite3_value *value,
                         struct buffer *out)
{
    int type = sqlite3_value_type(value);
    if (type != SQLITE_INTEGER && type != SQLITE_FLOAT)
        return false;
    double number = sqlite3_value_double(value);
    if (fabs(number) > LARGEST_BOUND)
        return false;
    double scaled = column->divisor > 0 ? number * column->divisor : number;
    scaled = bounds_below(op) ? floor(scaled) : bounds_above(op) ? ceil(scaled) : round(scaled);
    json_text_decimal(out, (int64_t)scaled, column->column.field->decimals);
    return true;
}

/* Appends a value for SCAN_EQUAL. False if there is none that is safe. */
static bool write_equal(const struct sql_column *column, sqlite3_value *value, struct buffer *out)
{
    struct bytes text = sql_value_text(value);
    switch (column->column.field->type) {
    case TYPE_NUMBER:
        return write_number(column, SQLITE_INDEX_CONSTRAINT_EQ, value, out);
    case TYPE_BOOLEAN:
        if (sqlite3_value_type(value) != SQLITE_INTEGER)
            return false;
        buffer_add_text(out, sqlite3_value_int64(value) ? "true" : "false");
        return true;
    case TYPE_TIME:
    case TYPE_DATE:
        text.len = leading_period(text).len;
        break;
    default:
        break;
    }
    buffer_add(out, text);
    return text.len > 0;
}

/* False if no member can equal anything. */
static bool narrow_to_list(const struct sql_column *column, sqlite3_value *list,
                           struct scan_query *query, struct buffer *text, struct arena *arena)
{
    size_t count = 0;
    sqlite3_value *member = NULL;
    int result = sqlite3_vtab_in_first(list, &member);
    for (; result == SQLITE_OK; result = sqlite3_vtab_in_next(list, &member)) {
        if (sqlite3_value_type(member) == SQLITE_NULL)
            continue;
        if (count)
            buffer_add_byte(text, ',');
        size_t start = text->len;
        if (++count > SCAN_MAX_CHOICES || !write_equal(column, member, text) ||
            memchr(text->data + start, ',', text->len - start) || text->len > SQL_MAX_VALUE_BYTES)
            return true;
    }
    if (result == SQLITE_DONE && count)
        add_condition(query, column, SCAN_IN, text, arena);
    return result != SQLITE_DONE || count;
}

static void narrow_to_period(const struct sql_column *column, int op, struct bytes value,
                             struct scan_query *query, struct buffer *text, struct arena *arena)
{
    struct text_period period = leading_period(value);
    if (period.len && !bounds_above(op)) {
        calendar_write_date(text, period.first_day);
        add_condition(query, column, SCAN_GTE, text, arena);
    }
    if (period.len && !bounds_below(op)) {
        bool ends_before = op == SQLITE_INDEX_CONSTRAINT_LT && period.len == value.len;
        calendar_write_date(text, ends_before ? period.first_day - 1 : period.last_day);
        add_condition(query, column, SCAN_LTE, text, arena);
    }
}

/* The longest stretch of digits and Han characters, which neither LIKE nor the scan's search folds
 * into anything else. */
static struct bytes longest_literal(struct bytes pattern)
{
    struct bytes longest = BYTES_NONE;
    struct bytes run = bytes_at(pattern.data, 0);
    while (pattern.len && *pattern.data) {
        const uint8_t *start = pattern.data;
        text_next(&pattern);
        struct bytes character = bytes_at(start, (size_t)(pattern.data - start));
        if (isdigit(*start) || (character.len > 1 && text_is_plain(character)))
            run.len += character.len;
        else
            run = bytes_at(pattern.data, 0);
        longest = run.len > longest.len ? run : longest;
    }
    return longest;
}

static void narrow_column(const struct sql_column *column, int op, sqlite3_value *value,
                          struct scan_query *query, struct buffer *text, struct arena *arena)
{
    enum field_type type = column->column.field->type;
    struct bytes given = sql_value_text(value);
    if (op == SQLITE_INDEX_CONSTRAINT_EQ) {
        if (write_equal(column, value, text))
            add_condition(query, column, SCAN_EQUAL, text, arena);
    } else if (type == TYPE_TIME || type == TYPE_DATE) {
        narrow_to_period(column, op, given, query, text, arena);
    } else if (type == TYPE_NUMBER) {
        if (write_number(column, op, value, text))
            add_condition(query, column, bounds_below(op) ? SCAN_GTE : SCAN_LTE, text, arena);
    } else if (text_is_utf8(given)) {
        buffer_add(text, longest_literal(given));
        if (text->len)
            add_condition(query, column, SCAN_CONTAINS, text, arena);
    }
}

bool sql_constraint_narrow(const struct sql_constraint *constraint, sqlite3_value *value,
                           struct scan_query *query, struct arena *arena)
{
    const struct sql_column *column = constraint->column;
    if (column->source == SOURCE_ID)
        return query->has_id =
                   hex_decode((uint8_t *)&query->id, ROWKEY_BYTES, sql_value_text(value));
    if (column->source == SOURCE_PATIENT)
        return query->has_patient =
                   hex_decode(query->patient.bytes, PATIENT_BYTES, sql_value_text(value));

    struct buffer text = {0};
    bool may_pass = true;
    if (tests_blank(constraint->op)) {
        buffer_add_text(&text, constraint->op == SQLITE_INDEX_CONSTRAINT_ISNULL ? "true" : "false");
        add_condition(query, column, SCAN_BLANK, &text, arena);
    } else if (constraint->is_list) {
        may_pass = narrow_to_list(column, value, query, &text, arena);
    } else if (sqlite3_value_type(value) == SQLITE_NULL) {
        may_pass = false;
    } else {
        narrow_column(column, constraint->op, value, query, &text, arena);
    }
    buffer_free(&text);
    return may_pass;
}
