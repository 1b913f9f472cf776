#include "query/sql/complexity.h"

#include <ctype.h>

#include "base/words.h"
#include "index/lexer.h"
#include "query/sql/heap.h"

#define MOST_BYTES_BETWEEN_JUMPS (1024 * MIB)

enum { MOST_DEFINITIONS = 200, MOST_COLLATIONS = 32 };
enum { INSTRUCTION_BYTES = 24, OPCODE_COLUMN = 1 };

/* What a list of literals or parameters is made of. These take no longer for a long value, or else
 * allocate, where they can be stopped. */
static const char quick_opcodes[] =
    "Integer Int64 Real String8 Null SoftNull Variable Yield MakeRecord IdxInsert";

/* A parameter's name may end in brackets, which may hold a quotation mark. */
static size_t parameter_length(const char *name)
{
    size_t len = 0;
    while (isalnum((uint8_t)name[len]) || !isascii(name[len]) ||
           (name[len] && strchr("_$:", name[len])))
        len++;
    return name[len] == '(' ? len + strcspn(name + len, ") \t\n\f\r") : len;
}

static void pass_token(struct lexer *lexer)
{
    uint8_t opening = lexer->text.data[0];
    if (lexer->kind == LEXEME_SIGN && strchr("$:@#", opening)) {
        lexer->rest = bytes_skip(lexer->rest, parameter_length((const char *)lexer->rest.data));
    } else if (lexer->kind == LEXEME_SIGN && strchr("'\"`[", opening)) {
        struct bytes rest = lexer->rest;
        bytes_take_until(&rest, opening == '[' ? ']' : (char)opening);
        lexer->rest = rest;
    }
    lexer_advance(lexer);
}

enum status sql_check_nesting(const char *text, struct error *err)
{
    size_t definitions = 0;
    size_t collations = 0;
    for (struct lexer lexer = lexer_of(bytes_of(text)); lexer.kind != LEXEME_END;)
        if (lexer_take(&lexer, "AS") || lexer_take(&lexer, "MATERIALIZED") ||
            lexer_take(&lexer, "OVER"))
            definitions += lexer_take(&lexer, "(");
        else if (lexer_take(&lexer, "COLLATE"))
            collations++;
        else
            pass_token(&lexer);
    if (definitions > MOST_DEFINITIONS)
        return error_set(err, ST_TOO_LARGE,
                         "the statement defines more than %d WITH tables and windows",
                         MOST_DEFINITIONS);
    if (collations > MOST_COLLATIONS)
        return error_set(err, ST_TOO_LARGE, "the statement has COLLATE more than %d times",
                         MOST_COLLATIONS);
    return ST_OK;
}

enum status sql_limit_values(struct sql_session *session, sqlite3_stmt *statement,
                             struct error *err)
{
    size_t program_bytes = (size_t)sqlite3_stmt_status(statement, SQLITE_STMTSTATUS_MEMUSED, 0);
    if (program_bytes / INSTRUCTION_BYTES <= MOST_BYTES_BETWEEN_JUMPS / SQL_MAX_VALUE_BYTES)
        return ST_OK;
    sqlite3_stmt *listing = NULL;
    if (sql_prepare(session, arena_printf(&session->arena, "EXPLAIN %s", sqlite3_sql(statement)),
                    &listing, NULL, err) != ST_OK)
        return err->status;
    size_t slow_count = 1;
    int result;
    while ((result = sqlite3_step(listing)) == SQLITE_ROW) {
        const char *opcode = (const char *)sqlite3_column_text(listing, OPCODE_COLUMN);
        slow_count += !words_find(quick_opcodes, bytes_of(opcode), NULL);
    }
    enum status st = result == SQLITE_DONE ? ST_OK : session_error(session, err);
    sqlite3_finalize(listing);
    sqlite3_limit(session->connection, SQLITE_LIMIT_LENGTH,
                  (int)MIN(MOST_BYTES_BETWEEN_JUMPS / slow_count, SQL_MAX_VALUE_BYTES));
    return st;
}
