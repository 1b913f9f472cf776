#include "query/sql/functions.h"

#include <stdlib.h>

#include "base/text.h"
#include "query/sql/builtin.h"
#include "query/sql/heap.h"
#include "query/sql/times.h"

enum { MAX_PATTERN_BYTES = 200, MAX_PATH_BYTES = 1000, MAX_ARGUMENTS = 3 };

/* False once the call has its result: NULL for a NULL argument, or else an error. */
static bool read_texts(sqlite3_context *call, int count, sqlite3_value **values,
                       struct bytes texts[MAX_ARGUMENTS])
{
    if (!session_may_go_on(sql_heap_session())) {
        sqlite3_result_error_code(call, SQLITE_INTERRUPT);
        return false;
    }
    for (int i = 0; i < count; i++) {
        const uint8_t *text = sqlite3_value_text(values[i]);
        if (!text) {
            if (sqlite3_value_type(values[i]) != SQLITE_NULL)
                sqlite3_result_error_nomem(call);
            return false;
        }
        texts[i] = bytes_at(text, (size_t)sqlite3_value_bytes(values[i]));
    }
    return true;
}

static bool is_within(sqlite3_context *call, size_t bytes, int limit, const char *what)
{
    if (bytes <= (size_t)limit)
        return true;
    struct error err;
    error_set(&err, ST_TOO_LARGE, "%s is longer than %d bytes", what, limit);
    sqlite3_result_error_code(call, session_fail(sql_heap_session(), &err));
    return false;
}

static bool is_short(sqlite3_context *call, struct bytes pattern)
{
    return is_within(call, pattern.len, MAX_PATTERN_BYTES, "a pattern, or the characters to trim,");
}

static const uint8_t *find(struct bytes text, struct bytes part)
{
    return memmem(text.data, text.len, part.data, part.len);
}

static void give_text(sqlite3_context *call, struct bytes text)
{
    sqlite3_result_text(call, text.len ? (const char *)text.data : "", (int)text.len,
                        SQLITE_TRANSIENT);
}

static void call_instr(sqlite3_context *call, int count, sqlite3_value **values)
{
    bool in_bytes = sqlite3_value_type(values[0]) == SQLITE_BLOB &&
                    sqlite3_value_type(values[1]) == SQLITE_BLOB;
    struct bytes texts[MAX_ARGUMENTS] = {0};
    if (!read_texts(call, count, values, texts))
        return;
    const uint8_t *found = find(texts[0], texts[1]);
    struct bytes before = bytes_at(texts[0].data, found ? (size_t)(found - texts[0].data) : 0);
    sqlite3_result_int(call, found ? 1 + (int)(in_bytes ? before.len : text_length(before)) : 0);
}

static void call_replace(sqlite3_context *call, int count, sqlite3_value **values)
{
    struct bytes texts[MAX_ARGUMENTS] = {0};
    if (!read_texts(call, count, values, texts))
        return;
    struct bytes rest = texts[0];
    struct buffer out = {0};
    for (const uint8_t *found;
         texts[1].len && out.len <= SQL_MAX_VALUE_BYTES && (found = find(rest, texts[1]));) {
        size_t before = (size_t)(found - rest.data);
        buffer_add(&out, bytes_at(rest.data, before));
        buffer_add(&out, texts[2]);
        rest = bytes_skip(rest, before + texts[1].len);
    }
    buffer_add(&out, rest);
    give_text(call, buffer_bytes(&out)); /* which refuses one that was cut short for its length */
    buffer_free(&out);
}

static bool continues_character(uint8_t byte)
{
    return (byte & 0xC0) == 0x80;
}

static void call_trim(sqlite3_context *call, int count, sqlite3_value **values)
{
    bool left = strcmp(sql_call_name(call), "rtrim") != 0;
    bool right = strcmp(sql_call_name(call), "ltrim") != 0;
    struct bytes texts[MAX_ARGUMENTS] = {0};
    if (!read_texts(call, count, values, texts) || !is_short(call, texts[1]))
        return;
    struct bytes text = texts[0];
    while (left && text.len) {
        size_t len = 1;
        while (len < text.len && continues_character(text.data[len]))
            len++;
        if (!find(texts[1], bytes_at(text.data, len)))
            break;
        text = bytes_skip(text, len);
    }
    while (right && text.len) {
        size_t start = text.len - 1;
        while (start && continues_character(text.data[start]))
            start--;
        if (!find(texts[1], bytes_skip(text, start)))
            break;
        text.len = start;
    }
    give_text(call, text);
}

static void call_like(sqlite3_context *call, int count, sqlite3_value **values)
{
    struct bytes texts[MAX_ARGUMENTS] = {0};
    if (!read_texts(call, count, values, texts) || !is_short(call, texts[0]))
        return;
    uint8_t escape = texts[2].len == 1 ? texts[2].data[0] : 0;
    if (count == MAX_ARGUMENTS && strchr("%_", escape))
        sqlite3_result_error(call, "ESCAPE takes one ASCII character other than % and _", -1);
    else
        sqlite3_result_int(call, !sqlite3_strlike((const char *)texts[0].data,
                                                  (const char *)texts[1].data, escape));
}

static void call_glob(sqlite3_context *call, int count, sqlite3_value **values)
{
    struct bytes texts[MAX_ARGUMENTS] = {0};
    if (read_texts(call, count, values, texts) && is_short(call, texts[0]))
        sqlite3_result_int(
            call, !sqlite3_strglob((const char *)texts[0].data, (const char *)texts[1].data));
}

/* SQLite makes what a path lacks by recursing, once for each of its steps. */
static void change_json(sqlite3_context *call, int count, sqlite3_value **values)
{
    for (int i = 1; i < count; i += 2)
        if (!is_within(call, (size_t)sqlite3_value_bytes(values[i]), MAX_PATH_BYTES, "a JSON path"))
            return;
    sql_builtin_forward(call, sql_call_name(call), count, values);
}

/* A format as far as it has been read, and the arguments that it has not yet used. */
struct printf_format {
    const char *at;
    sqlite3_value **values, **end;
};

/* Reads a width or a precision. */
static size_t read_amount(struct printf_format *format)
{
    if (*format->at == '*') {
        format->at++;
        return format->values < format->end ? (size_t)llabs(sqlite3_value_int(*format->values++))
                                            : 0;
    }
    size_t digits = strspn(format->at, "0123456789");
    size_t amount = digits ? strtoul(format->at, NULL, 10) : 0;
    format->at += digits;
    return MIN(amount, INT32_MAX);
}

/* SQLite repeats a %c as often as its precision says, even once the result is too long. */
static void call_printf(sqlite3_context *call, int count, sqlite3_value **values)
{
    const char *text = count ? (const char *)sqlite3_value_text(values[0]) : NULL;
    if (!text)
        return;
    size_t repeats = 0;
    for (struct printf_format format = {text, values + 1, values + count};
         (format.at = strchr(format.at, '%'));) {
        format.at += 1 + strspn(format.at + 1, "-+ #!0,");
        read_amount(&format);
        size_t precision = 0;
        if (*format.at == '.') {
            format.at++;
            precision = read_amount(&format);
        }
        format.at += strspn(format.at, "l");
        repeats += *format.at == 'c' ? precision : 0;
        format.values += format.values < format.end && !strchr("%n", *format.at);
        format.at += *format.at != 0;
    }
    if (repeats > SQL_MAX_VALUE_BYTES)
        sqlite3_result_error_toobig(call);
    else
        sql_builtin_forward(call, "printf", count, values);
}

bool sql_functions_register(struct sql_session *session)
{
    static const struct {
        const char *name;
        int count;
        void (*call)(sqlite3_context *, int, sqlite3_value **);
    } functions[] = {
        {"instr", 2, call_instr},
        {"replace", 3, call_replace},
        {"trim", 2, call_trim},
        {"ltrim", 2, call_trim},
        {"rtrim", 2, call_trim},
        {"like", 2, call_like},
        {"like", 3, call_like},
        {"glob", 2, call_glob},
        {"json_set", -1, change_json},
        {"json_insert", -1, change_json},
        {"printf", -1, call_printf},
        {"format", -1, call_printf},
        {"date", -1, sql_call_in_zone},
        {"time", -1, sql_call_in_zone},
        {"datetime", -1, sql_call_in_zone},
        {"julianday", -1, sql_call_in_zone},
        {"unixepoch", -1, sql_call_unixepoch},
        {"strftime", -1, sql_call_strftime},
    };
    int flags = SQLITE_UTF8 | SQLITE_DETERMINISTIC | SQLITE_INNOCUOUS | SQLITE_SUBTYPE;
#ifdef SQLITE_RESULT_SUBTYPE
    flags |= SQLITE_RESULT_SUBTYPE;
#endif
    bool done = true;
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        done &= sqlite3_create_function(session->connection, functions[i].name, functions[i].count,
                                        flags, (void *)functions[i].name, functions[i].call, NULL,
                                        NULL) == SQLITE_OK;
    return done;
}
