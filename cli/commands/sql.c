#include "query/sql/sql.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/locale.h"
#include "cli/output.h"
#include "index/lexer.h"
#include "schema/json.h"

#define SHELL_HELP "End a statement with a semicolon. Also: .tables, .columns TABLE, .help, .quit"

static void show_result(const json_t *result)
{
    const json_t *columns = json_object_get(result, "columns");
    const json_t *rows = json_object_get(result, "rows");
    const json_t *warnings = json_object_get(result, "warnings");
    size_t column_count = json_array_size(columns);
    if (!column_count) {
        output_line(stdout, "Done.");
        return;
    }
    struct text_table *table = table_new(column_count);
    for (size_t row = 0; row <= json_array_size(rows); row++)
        for (size_t column = 0; column < column_count; column++)
            table_add_json(table,
                           json_array_get(row ? json_array_get(rows, row - 1) : columns, column));
    table_finish(table, stdout);
    for (size_t i = 0; i < json_array_size(warnings); i++) {
        const json_t *warning = json_array_get(warnings, i);
        output_line(stderr, "warning: row %" JSON_INTEGER_FORMAT ": %.*s",
                    integer_member(warning, "row"),
                    BYTES_ARGS(json_bytes(json_object_get(warning, "message"))));
    }
}

static enum status send_statement(struct invocation *invocation, const char *text,
                                  void (*show)(const json_t *), struct error *err)
{
    json_t *params = json_array();
    bool is_utf8 = text_is_utf8(bytes_of(text));
    const char *param;
    for (size_t i = 0; (param = option_nth(invocation, "param", i)); i++)
        is_utf8 &= json_array_append_new(params, json_string(param)) == 0;
    const char *reason = option_text(invocation, "reason");
    if (!is_utf8 || !text_is_utf8(bytes_of(reason))) {
        json_decref(params);
        return error_set(err, ST_BAD_REQUEST, "the statement or an option is not UTF-8");
    }
    struct call call = call_route(invocation, "POST /v1/sql");
    call.json = json_pack("{s:s, s:o, s:s*}", "sql", text, "params", params, "reason", reason);
    return client_show(invocation, &call, show, err);
}

static void show_tables(const json_t *reply)
{
    const json_t *datasets = json_object_get(reply, "datasets");
    for (size_t i = 0; i < json_array_size(datasets); i++)
        output_line(stdout, "%.*s",
                    BYTES_ARGS(json_bytes(json_object_get(json_array_get(datasets, i), "name"))));
    output_line(stdout, "patients");
}

static void show_columns(const json_t *result)
{
    const json_t *columns = json_object_get(result, "columns");
    for (size_t i = 0; i < json_array_size(columns); i++)
        output_line(stdout, "%.*s", BYTES_ARGS(json_bytes(json_array_get(columns, i))));
}

/* `lexer` is past the dot. */
static enum status run_dot_command(struct invocation *invocation, struct lexer lexer, bool *quits,
                                   struct error *err)
{
    const char *table = NULL;
    if (lexer_take(&lexer, "quit") || lexer_take(&lexer, "exit")) {
        *quits = true;
    } else if (lexer_take(&lexer, "help")) {
        output_line(stdout, SHELL_HELP);
    } else if (lexer_take(&lexer, "tables")) {
        struct call call = call_route(invocation, "GET /v1/datasets");
        return client_show(invocation, &call, show_tables, err);
    } else if ((lexer_take(&lexer, "columns") || lexer_take(&lexer, "schema")) &&
               (table = lexer_take_name(&lexer, &invocation->arena))) {
        return send_statement(
            invocation, arena_printf(&invocation->arena, "SELECT * FROM \"%s\" LIMIT 0", table),
            show_columns, err);
    } else {
        error_set(err, ST_BAD_REQUEST, "there is no such shell command");
        return error_hint(err, SHELL_HELP);
    }
    return ST_OK;
}

static bool is_blank(struct buffer *text)
{
    struct lexer lexer = lexer_of(buffer_bytes(text));
    lexer_take(&lexer, ";");
    return lexer.kind == LEXEME_END;
}

static enum status send_pending(struct invocation *invocation, struct buffer *pending,
                                struct error *err)
{
    enum status st = is_blank(pending)
                         ? ST_OK
                         : send_statement(invocation, buffer_text(pending), show_result, err);
    pending->len = 0;
    return st;
}

/* Adds a line to what is `pending`, and sends each statement that it completes. */
static enum status take_line(struct invocation *invocation, const char *line,
                             struct buffer *pending, bool *quits, struct error *err)
{
    if (line[0] == '.' && is_blank(pending))
        return run_dot_command(invocation, lexer_of(bytes_of(line + 1)), quits, err);
    for (const char *at = line; *at; at++) {
        if (pending->len || *at != '\n')
            buffer_add_byte(pending, (uint8_t)*at);
        if (pending->len > SQL_MAX_STATEMENT_BYTES) {
            pending->len = 0;
            return error_set(err, ST_TOO_LARGE, "a statement is longer than %d MiB",
                             SQL_MAX_STATEMENT_BYTES >> 20);
        }
        if (*at == ';' && sql_is_complete(buffer_text(pending)) &&
            send_pending(invocation, pending, err) != ST_OK)
            return err->status;
    }
    return ST_OK;
}

/* A person goes on after an error, and a script stops. */
static enum status run_shell(struct invocation *invocation, struct error *err)
{
    bool is_interactive = isatty(STDIN_FILENO);
    struct buffer pending = {0};
    char *line = NULL;
    size_t capacity = 0;
    bool quits = false;
    enum status st = client_connect(invocation, err);
    if (st == ST_OK && is_interactive)
        output_line(stderr, SHELL_HELP);
    while (st == ST_OK && !quits) {
        fflush(stdout);
        if (is_interactive)
            fputs(is_blank(&pending) ? "sql> " : "...> ", stderr);
        if (getline(&line, &capacity, stdin) < 0)
            break;
        st = take_line(invocation, line, &pending, &quits, err);
        if (st != ST_OK && is_interactive) {
            output_line(stderr, "error: %s", err->message);
            if (*err->hint)
                output_line(stderr, "%s", locale_message(&invocation->arena, err->hint));
            st = ST_OK;
        }
    }
    if (st == ST_OK && !is_interactive)
        st = send_pending(invocation, &pending, err);
    free(line);
    buffer_free(&pending);
    return st;
}

static enum status run(struct invocation *invocation, struct error *err)
{
    if (invocation->argument_count)
        return send_statement(invocation, invocation->arguments[0], show_result, err);
    if (option_text(invocation, "param"))
        return command_misused(invocation, err, "--param needs a statement as an argument");
    return run_shell(invocation, err);
}

const struct command sql_command = {
    .name = "sql",
    .arguments = "[STATEMENT]",
    .summary = "run a SQL statement, or read statements from standard input",
    .details = "There is a table for each item, and one of patients.\n\n"
               "  suifang sql \"SELECT hospital, count(*) FROM hypertension_followup GROUP BY 1\"\n"
               "  suifang sql \"SELECT * FROM patients WHERE name = ?\" --param 王建国\n"
               "  suifang sql < statements.sql",
    .options =
        (const struct command_option[]){
            {"param", "TEXT", .help = "the value of the next ? in the statement", .repeats = true},
            {"reason", "TEXT", .help = "why, kept with each record that UPSERT corrects"},
            {0},
        },
    .run = run,
};
