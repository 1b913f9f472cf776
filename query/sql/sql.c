#include "query/sql/sql.h"

#include "query/sql/complexity.h"
#include "query/sql/heap.h"
#include "query/sql/insert.h"
#include "query/sql/query_plan.h"
#include "query/sql/result.h"
#include "query/sql/sandbox.h"

bool sql_is_complete(const char *text)
{
    return sqlite3_complete(text);
}

/* Returns the statement as SQLite should see it, with every offset unchanged. */
static const char *read_opening(struct sql_session *session)
{
    char *text = arena_text(&session->arena, bytes_of(session->request->text));
    struct lexer lexer = lexer_of(bytes_of(text));
    size_t start = (size_t)(lexer.text.data - (const uint8_t *)text);
    if (lexer_take(&lexer, "EXPLAIN")) {
        if (!lexer_take(&lexer, "ANALYZE") && lexer_take(&lexer, "QUERY"))
            lexer_take(&lexer, "PLAN");
        for (char *at = text; at < (const char *)lexer.taken_end; at++)
            *at = *at == '\n' ? '\n' : ' ';
        session->explains = true;
    } else if (lexer_take(&lexer, "UPSERT")) {
        bytes_put((uint8_t *)text + start, bytes_of("INSERT"));
        sql_insert_start(session, true, lexer);
    } else {
        /* It may yet turn out to write, after a WITH clause. */
        sql_insert_start(session, false, lexer);
    }
    /* Only hints: a word may be in a string. */
    session->has_limit = strcasestr(text, "LIMIT");
    session->has_right_join = strcasestr(text, "RIGHT") || strcasestr(text, "FULL");
    return text;
}

static enum status prepare(struct sql_session *session, const char *text, sqlite3_stmt **statement,
                           struct error *err)
{
    const char *rest = NULL;
    if (sql_check_nesting(text, err) != ST_OK ||
        sql_prepare(session, text, statement, &rest, err) != ST_OK)
        return err->status;
    if (!*statement)
        return error_set(err, ST_BAD_REQUEST, "there is no statement");
    struct lexer lexer = lexer_of(bytes_of(rest));
    while (lexer_take(&lexer, ";"))
        ;
    if (lexer.kind != LEXEME_END)
        return error_set(err, ST_BAD_REQUEST, "a request holds only one statement");
    /* A query has columns and a write has none. VACUUM and the like never ask the authorizer. */
    bool has_columns = sqlite3_column_count(*statement) > 0;
    if (sqlite3_stmt_isexplain(*statement) || has_columns == session->writes)
        return sandbox_unsupported(err);
    if (sql_limit_values(session, *statement, err) != ST_OK)
        return err->status;
    return sql_bind_params(session, *statement, err);
}

static enum status run_silently(struct sql_session *session, sqlite3_stmt *statement,
                                struct error *err)
{
    int result;
    while ((result = sqlite3_step(statement)) == SQLITE_ROW)
        ;
    return result == SQLITE_DONE ? ST_OK : session_error(session, err);
}

static enum status run(struct sql_session *session, struct buffer *out, struct error *err)
{
    const char *text = read_opening(session);
    sqlite3_stmt *statement = NULL;
    enum status st = prepare(session, text, &statement, err);
    if (st == ST_OK)
        st = session->writes || session->explains ? run_silently(session, statement, err)
                                                  : sql_result_write(session, statement, out, err);
    sqlite3_finalize(statement);
    session_end_reading(session);
    if (st == ST_OK && session->explains)
        st = sql_explain_write(session, text, out, err);
    /* A value that there was no memory to convert reads as NULL, so the answer may be wrong. */
    if (st == ST_OK && session->must_stop)
        st = session_error(session, err);
    return st == ST_OK && session->writes ? sql_insert_commit(session, out, err) : st;
}

enum status sql_run(struct database *db, const struct sql_request *request, struct buffer *out,
                    struct error *err)
{
    if (strlen(request->text) > SQL_MAX_STATEMENT_BYTES)
        return error_set(err, ST_TOO_LARGE, "the statement is longer than %d MiB",
                         SQL_MAX_STATEMENT_BYTES >> 20);
    struct sql_session session = {.db = db,
                                  .request = request,
                                  .utc_offset_minutes = store_utc_offset_minutes(db->store),
                                  .now_ms = clock_now_ms()};
    enum status st = sandbox_open(&session, err);
    if (st == ST_OK)
        st = run(&session, out, err);
    for (size_t i = 0; i < session.access_count; i++)
        sqlite3_free(session.accesses[i]);
    sandbox_close(&session);
    sql_insert_free(session.insertion);
    arena_free(&session.arena);
    return st;
}
