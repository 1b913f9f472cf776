#include "query/sql/builtin.h"

#include <stdlib.h>

#include "base/map.h"
#include "query/sql/heap.h"
#include "query/sql/sandbox.h"

enum { JSON_SUBTYPE = 'J' };

struct sql_builtins {
    sqlite3 *connection;
    struct map statements; /* by their text */
    struct buffer text;
};

void sql_builtins_close(struct sql_session *session)
{
    struct sql_builtins *builtins = session->builtins;
    if (!builtins)
        return;
    for (size_t i = 0; i < builtins->statements.count; i++)
        sqlite3_finalize(*(sqlite3_stmt **)builtins->statements.entries[i].value);
    sqlite3_close(builtins->connection);
    map_free(&builtins->statements);
    buffer_free(&builtins->text);
    free(builtins);
}

static struct sql_builtins *builtins_of(struct sql_session *session)
{
    if (!session->builtins) {
        session->builtins = mem_zeroed(1, sizeof *session->builtins);
        session->builtins->statements.value_size = sizeof(sqlite3_stmt *);
        sandbox_connect(&session->builtins->connection); /* if it fails, so does preparing */
    }
    return session->builtins;
}

/* Binding a value loses its mark as JSON, which json() puts back. */
static sqlite3_stmt *statement_for(struct sql_builtins *builtins, const char *name,
                                   const struct sql_argument *arguments, size_t count)
{
    struct buffer *text = &builtins->text;
    text->len = 0;
    buffer_add_text(text, "SELECT ");
    buffer_add_text(text, name);
    buffer_add_byte(text, '(');
    for (size_t i = 0; i < count; i++) {
        sqlite3_value *value = arguments[i].value;
        if (i)
            buffer_add_byte(text, ',');
        buffer_add_text(text,
                        value && sqlite3_value_subtype(value) == JSON_SUBTYPE ? "json(?)" : "?");
    }
    buffer_add_byte(text, ')');
    sqlite3_stmt **statement = map_add(&builtins->statements, buffer_bytes(text), NULL);
    if (*statement)
        sqlite3_reset(*statement);
    else
        sqlite3_prepare_v2(builtins->connection, buffer_text(text), -1, statement, NULL);
    return *statement;
}

sqlite3_value *sql_builtin_call(sqlite3_context *call, const char *name,
                                const struct sql_argument *arguments, size_t count)
{
    struct sql_builtins *builtins = builtins_of(sql_heap_session());
    sqlite3_stmt *statement = statement_for(builtins, name, arguments, count);
    int result = statement ? SQLITE_OK : SQLITE_ERROR;
    for (int i = 0; result == SQLITE_OK && i < (int)count; i++)
        result = arguments[i].value
                     ? sqlite3_bind_value(statement, i + 1, arguments[i].value)
                     : sqlite3_bind_text(statement, i + 1, arguments[i].text, -1, SQLITE_STATIC);
    if (result == SQLITE_OK && (result = sqlite3_step(statement)) == SQLITE_ROW)
        return sqlite3_column_value(statement, 0);
    sqlite3_result_error(call, sqlite3_errmsg(builtins->connection), -1);
    sqlite3_result_error_code(call, result);
    return NULL;
}

void sql_builtin_forward(sqlite3_context *call, const char *name, int count, sqlite3_value **values)
{
    struct sql_argument arguments[SQL_MAX_ARGUMENTS];
    for (int i = 0; i < count; i++)
        arguments[i] = (struct sql_argument){.value = values[i]};
    sqlite3_value *result = sql_builtin_call(call, name, arguments, (size_t)count);
    if (!result)
        return;
    sqlite3_result_value(call, result);
    sqlite3_result_subtype(call, sqlite3_value_subtype(result));
}
