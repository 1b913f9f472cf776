#include "query/sql/result.h"

#include <math.h>

#include "base/json_text.h"
#include "base/text.h"
#include "base/words.h"
#include "schema/json.h"

static int bind_value(sqlite3_stmt *statement, int position, const json_t *value)
{
    if (json_is_null(value))
        return sqlite3_bind_null(statement, position);
    if (json_is_boolean(value))
        return sqlite3_bind_int(statement, position, json_is_true(value));
    if (json_is_integer(value))
        return sqlite3_bind_int64(statement, position, json_integer_value(value));
    if (json_is_real(value))
        return sqlite3_bind_double(statement, position, json_real_value(value));
    if (json_is_string(value))
        return sqlite3_bind_text(statement, position, json_string_value(value), -1, SQLITE_STATIC);
    struct buffer text = {0};
    json_write(&text, value);
    int result = sqlite3_bind_text(statement, position, buffer_text(&text), -1, SQLITE_TRANSIENT);
    buffer_free(&text);
    return result;
}

/* A name may be given with its sign or without. */
static const json_t *find_param(const json_t *params, sqlite3_stmt *statement, int position)
{
    if (!json_is_object(params))
        return json_array_get(params, (size_t)position - 1);
    const char *name = sqlite3_bind_parameter_name(statement, position);
    const json_t *value = name ? json_object_get(params, name + 1) : NULL;
    return value || !name ? value : json_object_get(params, name);
}

enum status sql_bind_params(struct sql_session *session, sqlite3_stmt *statement, struct error *err)
{
    const json_t *params = session->request->params;
    int count = sqlite3_bind_parameter_count(statement);
    if (!json_is_object(params) && json_array_size(params) != (size_t)count)
        return error_set(err, ST_BAD_REQUEST,
                         "the statement has %d parameter%s, and params has %zu", count,
                         words_plural(count), json_array_size(params));
    for (int position = 1; position <= count; position++) {
        const json_t *value = find_param(params, statement, position);
        if (!value) {
            error_set(err, ST_BAD_REQUEST, "params has no value for parameter %d", position);
            return error_hint(err, "Give an array for ?, or an object for :name.");
        }
        if (!session_may_go_on(session) || bind_value(statement, position, value) != SQLITE_OK)
            return session_error(session, err);
    }
    return ST_OK;
}

static enum status write_value(struct sql_session *session, sqlite3_stmt *statement, int column,
                               struct buffer *out, struct error *err)
{
    int type = sqlite3_column_type(statement, column);
    if (type == SQLITE_NULL) {
        json_put_null(out, NULL);
    } else if (type == SQLITE_INTEGER) {
        json_put_number(out, NULL, sqlite3_column_int64(statement, column));
    } else if (type == SQLITE_FLOAT) {
        double number = sqlite3_column_double(statement, column);
        if (!isfinite(number))
            return error_set(err, ST_BAD_REQUEST, "column %d holds an infinite number", column + 1);
        sql_write_real(json_put_name(out, NULL), number);
    } else {
        const uint8_t *data = sqlite3_column_text(statement, column);
        struct bytes text = bytes_at(data, (size_t)sqlite3_column_bytes(statement, column));
        if (!data && sqlite3_errcode(session->connection) == SQLITE_NOMEM)
            return session_error(session, err);
        if (type == SQLITE_BLOB || !text_is_utf8(text)) {
            error_set(err, ST_BAD_REQUEST, "column %d holds bytes that are not text", column + 1);
            return error_hint(err, "Pass it through hex().");
        }
        json_put_string(out, NULL, text);
    }
    return ST_OK;
}

static enum status write_row(struct sql_session *session, sqlite3_stmt *statement, size_t before,
                             struct buffer *out, struct error *err)
{
    json_put_array(out, NULL);
    for (int column = 0, count = sqlite3_column_count(statement); column < count; column++) {
        if (write_value(session, statement, column, out, err) != ST_OK)
            return err->status;
        if (before == SQL_MAX_RESULT_ROWS || out->len > SQL_MAX_RESULT_MIB * MIB) {
            error_set(err, ST_TOO_LARGE, "the result has more than %d rows or %d MiB",
                      SQL_MAX_RESULT_ROWS, SQL_MAX_RESULT_MIB);
            return error_hint(err, "Add a LIMIT, or use /v1/export for all the records.");
        }
    }
    json_end_array(out);
    return ST_OK;
}

enum status sql_result_write(struct sql_session *session, sqlite3_stmt *statement,
                             struct buffer *out, struct error *err)
{
    json_put_object(out, NULL);
    json_put_array(out, "columns");
    for (int column = 0; column < sqlite3_column_count(statement); column++)
        json_put_string(out, NULL, bytes_of(sqlite3_column_name(statement, column)));
    json_end_array(out);
    json_put_array(out, "rows");
    int result;
    for (size_t count = 0; (result = sqlite3_step(statement)) == SQLITE_ROW; count++)
        if (write_row(session, statement, count, out, err) != ST_OK)
            return err->status;
    json_end_array(out);
    json_end_object(out);
    return result == SQLITE_DONE ? ST_OK : session_error(session, err);
}
