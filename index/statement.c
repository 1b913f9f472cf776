#include "index/statement.h"

#include "index/indexes.h"
#include "index/statistics.h"
#include "schema/json.h"

enum verb { VERB_NONE, VERB_CREATE, VERB_DROP, VERB_REBUILD, VERB_STATISTICS };

struct statement {
    struct lexer lexer;
    struct arena arena;
    enum verb verb;
    bool global;
    bool lenient; /* IF EXISTS, or IF NOT EXISTS */
    const char *name, *item;
    json_t *columns, *include;
};

static enum verb take_verb(struct lexer *lexer, bool *global)
{
    if (lexer_take(lexer, "update")) /* not the UPDATE of a table of that name */
        return lexer_take(lexer, "statistics") && !lexer_take(lexer, "set") ? VERB_STATISTICS
                                                                            : VERB_NONE;
    enum verb verb = VERB_NONE;
    if (lexer_take(lexer, "create")) {
        *global = !lexer_take(lexer, "local") && lexer_take(lexer, "global");
        verb = VERB_CREATE;
    } else if (lexer_take(lexer, "drop")) {
        verb = VERB_DROP;
    } else if (lexer_take(lexer, "alter")) {
        verb = VERB_REBUILD;
    }
    return lexer_take(lexer, "index") ? verb : VERB_NONE;
}

bool index_statement_is(struct bytes text)
{
    struct lexer lexer = lexer_of(text);
    bool global = false;
    return take_verb(&lexer, &global) != VERB_NONE;
}

/* Appends the text of each member of a bracketed list; index_define reads those. */
static bool take_list(struct lexer *lexer, json_t *list)
{
    if (!lexer_take(lexer, "("))
        return false;
    do {
        const uint8_t *start = lexer->text.data;
        for (size_t depth = 0; depth || !(bytes_is(lexer->text, ",") || bytes_is(lexer->text, ")"));
             lexer_advance(lexer)) {
            if (lexer->kind == LEXEME_END)
                return false;
            depth += bytes_is(lexer->text, "(");
            depth -= bytes_is(lexer->text, ")");
        }
        if (lexer->taken_end <= start ||
            json_array_append_new(
                list, json_stringn((const char *)start, (size_t)(lexer->taken_end - start))))
            return false;
    } while (lexer_take(lexer, ","));
    return lexer_take(lexer, ")");
}

static bool take_target(struct statement *statement)
{
    struct lexer *lexer = &statement->lexer;
    statement->lenient = lexer_take(lexer, "if");
    if (statement->lenient && !((statement->verb != VERB_CREATE || lexer_take(lexer, "not")) &&
                                lexer_take(lexer, "exists")))
        return false;
    statement->name = lexer_take_name(lexer, &statement->arena);
    if (!lexer_take(lexer, "on"))
        return statement->name && statement->verb != VERB_CREATE;
    statement->item = lexer_take_name(lexer, &statement->arena);
    return statement->name && statement->item;
}

static bool parse(struct statement *statement)
{
    struct lexer *lexer = &statement->lexer;
    statement->verb = take_verb(lexer, &statement->global);
    if (statement->verb == VERB_STATISTICS)
        statement->item = lexer_take_name(lexer, &statement->arena);
    else if (statement->verb == VERB_NONE || !take_target(statement))
        return false;
    if (statement->verb == VERB_CREATE &&
        (!take_list(lexer, statement->columns) ||
         (lexer_take(lexer, "include") && !take_list(lexer, statement->include))))
        return false;
    if (statement->verb == VERB_REBUILD && !lexer_take(lexer, "rebuild"))
        return false;
    lexer_take(lexer, ";");
    return lexer->kind == LEXEME_END;
}

static enum status create(struct database *db, const struct statement *statement, struct error *err)
{
    json_t *spec = json_pack("{s:s, s:s, s:s, s:O, s:O}", "name", statement->name, "item",
                             statement->item, "kind", statement->global ? "global" : "local",
                             "columns", statement->columns, "include", statement->include);
    enum status st = indexes_create(db, spec, err);
    json_decref(spec);
    return st == ST_CONFLICT && statement->lenient ? ST_OK : st;
}

static enum status run(struct database *db, const struct statement *statement,
                       const atomic_bool *give_up, struct error *err)
{
    struct bytes name = bytes_of(statement->name);
    if (statement->item && !schema_find(db->schema, bytes_of(statement->item)))
        return error_set(err, ST_BAD_REQUEST, "there is no such item");
    if (statement->verb == VERB_STATISTICS)
        return statistics_update(db->statistics, db->store, err);
    enum status st = statement->verb == VERB_CREATE ? create(db, statement, err)
                     : statement->verb == VERB_DROP ? indexes_drop(db, name, err)
                                                    : indexes_rebuild(db, name, err);
    if (st == ST_OK && statement->verb != VERB_DROP)
        st = indexes_wait(db, name, give_up, err);
    return st == ST_NOT_FOUND && statement->lenient && statement->verb != VERB_CREATE ? ST_OK : st;
}

enum status index_statement_run(struct database *db, const struct scope *scope, struct bytes text,
                                const atomic_bool *give_up, struct error *err)
{
    if (!scope_can(scope, CAN_MANAGE))
        return error_set(err, ST_FORBIDDEN, "only an admin may change indexes or statistics");
    struct statement statement = {
        .lexer = lexer_of(text), .columns = json_array(), .include = json_array()};
    enum status st = ST_OK;
    if (parse(&statement)) {
        st = run(db, &statement, give_up, err);
    } else {
        error_set(err, ST_BAD_REQUEST, "cannot understand the statement at byte %zu",
                  text.len - statement.lexer.rest.len - statement.lexer.text.len + 1);
        st = error_hint(
            err,
            "Write CREATE [LOCAL|GLOBAL] INDEX name ON item(column, ...) [INCLUDE "
            "(field, ...)], DROP INDEX name, ALTER INDEX name REBUILD or UPDATE STATISTICS item.");
    }
    json_decref(statement.columns);
    json_decref(statement.include);
    arena_free(&statement.arena);
    return st;
}
