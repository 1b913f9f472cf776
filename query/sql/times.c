#include "query/sql/times.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "query/sql/builtin.h"
#include "query/sql/heap.h"

#define LAST_JULIAN_DAY 5373484.5 /* 'auto' takes any other number for seconds */

/* A time and its modifiers, as SQLite is to be given them. */
struct sql_moment {
    struct sql_argument arguments[SQL_MAX_ARGUMENTS + 1]; /* the first is for strftime's format */
    size_t count;
    bool is_utc; /* is what they come to, rather than the store's zone */
    int utc_offset_minutes;
    char shift[2][sizeof "-2147483648 minutes"]; /* the modifiers into the zone, and into UTC */
};

static bool is_word(sqlite3_value *value, const char *word)
{
    return sqlite3_value_type(value) == SQLITE_TEXT && sqlite3_value_text(value) &&
           !strcasecmp((const char *)sqlite3_value_text(value), word);
}

/* Whether it ends in Z, +HH:MM or -HH:MM. */
static bool has_offset(sqlite3_value *time)
{
    int type = sqlite3_value_type(time);
    const uint8_t *text =
        type == SQLITE_TEXT || type == SQLITE_BLOB ? sqlite3_value_text(time) : NULL;
    size_t len = text ? strlen((const char *)text) : 0;
    while (len && isspace(text[len - 1]))
        len--;
    return len >= strlen("+HH:MM") &&
           (toupper(text[len - 1]) == 'Z' || (text[len - 3] == ':' && strchr("+-", text[len - 6])));
}

static bool counts_seconds(sqlite3_value *time, sqlite3_value *modifier)
{
    if (!is_word(modifier, "auto"))
        return is_word(modifier, "unixepoch");
    int type = sqlite3_value_numeric_type(time);
    double number = sqlite3_value_double(time);
    return (type == SQLITE_INTEGER || type == SQLITE_FLOAT) &&
           (number < 0 || number >= LAST_JULIAN_DAY);
}

static void add(struct sql_moment *moment, sqlite3_value *value, const char *text)
{
    moment->arguments[++moment->count] = (struct sql_argument){value, text};
}

static void move(struct sql_moment *moment, bool to_utc)
{
    if (moment->is_utc == to_utc)
        return;
    moment->is_utc = to_utc;
    snprintf(moment->shift[to_utc], sizeof *moment->shift, "%+d minutes",
             to_utc ? -moment->utc_offset_minutes : moment->utc_offset_minutes);
    add(moment, NULL, moment->shift[to_utc]);
}

/* False once `call` has been given an error. */
static bool read_moment(sqlite3_context *call, int count, sqlite3_value **values,
                        struct sql_moment *moment)
{
    const struct sql_session *session = sql_heap_session();
    moment->count = 0;
    moment->is_utc = false;
    moment->utc_offset_minutes = session->utc_offset_minutes;
    if (count >= SQL_MAX_ARGUMENTS) {
        sqlite3_result_error(call, "a time has too many modifiers", -1);
        return false;
    }
    if (!count)
        return true;
    int at = 0;
    add(moment, values[at++], NULL);
    moment->is_utc = has_offset(values[0]) || (count > 1 && counts_seconds(values[0], values[1]));
    /* These say how to read the time, so SQLite takes them only right after it. */
    if (count > 1 && (is_word(values[1], "unixepoch") || is_word(values[1], "auto")))
        add(moment, values[at++], NULL);
    move(moment, false);
    for (; at < count; at++)
        if (is_word(values[at], "utc") || is_word(values[at], "localtime"))
            move(moment, is_word(values[at], "utc"));
        else
            add(moment, values[at], NULL);
    return true;
}

static void give(sqlite3_context *call, sqlite3_value *result)
{
    if (result)
        sqlite3_result_value(call, result);
}

void sql_call_in_zone(sqlite3_context *call, int count, sqlite3_value **values)
{
    struct sql_moment moment;
    if (read_moment(call, count, values, &moment))
        give(call, sql_builtin_call(call, sql_call_name(call), moment.arguments + 1, moment.count));
}

/* False if it is no time, which leaves `call` with NULL or an error. */
static bool find_seconds(sqlite3_context *call, const struct sql_moment *moment, int64_t *seconds)
{
    sqlite3_value *result =
        sql_builtin_call(call, "unixepoch", moment->arguments + 1, moment->count);
    if (!result || sqlite3_value_type(result) == SQLITE_NULL)
        return false;
    *seconds = sqlite3_value_int64(result) - (moment->is_utc ? 0 : moment->utc_offset_minutes * 60);
    return true;
}

void sql_call_unixepoch(sqlite3_context *call, int count, sqlite3_value **values)
{
    struct sql_moment moment;
    int64_t seconds = 0;
    if (read_moment(call, count, values, &moment) && find_seconds(call, &moment, &seconds))
        sqlite3_result_int64(call, seconds);
}

static void fill_in_seconds(const char *format, int64_t seconds, struct buffer *out)
{
    for (size_t len = 0; *format; format += len) {
        len = format[0] == '%' && format[1] ? 2 : 1;
        if (len == 2 && format[1] == 's')
            buffer_printf(out, "%" PRId64, seconds);
        else
            buffer_add(out, bytes_at(format, len));
    }
}

void sql_call_strftime(sqlite3_context *call, int count, sqlite3_value **values)
{
    const char *format = count ? (const char *)sqlite3_value_text(values[0]) : NULL;
    struct sql_moment moment;
    struct buffer filled = {0};
    int64_t seconds = 0;
    if (!format || !read_moment(call, count - 1, values + 1, &moment))
        return;
    if (strstr(format, "%s")) {
        if (!find_seconds(call, &moment, &seconds))
            return;
        fill_in_seconds(format, seconds, &filled);
        format = buffer_text(&filled);
    }
    moment.arguments[0] = (struct sql_argument){.text = format};
    give(call, sql_builtin_call(call, "strftime", moment.arguments, moment.count + 1));
    buffer_free(&filled);
}
