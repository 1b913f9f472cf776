#include "query/sql/session.h"

#include <ctype.h>

#include "base/budget.h"
#include "base/text.h"

enum { DIGITS_OF_A_VALUE = 4 };

bool session_has_room(struct sql_session *session, size_t bytes)
{
    struct error err;
    if (!session->must_stop && allowance_check_room(bytes, &err) != ST_OK) {
        if (err.status == ST_DEADLINE)
            error_hint(&err, "Narrow it, join by patient, or use /v1/stats for totals.");
        session_stop(session, &err);
    }
    return !session->must_stop;
}

enum status session_scan(struct sql_session *session, struct scan_query *query, struct scan **scan,
                         struct error *err)
{
    if (!session->has_snapshot && scan_snapshot_open(session->db, &session->snapshot, err) != ST_OK)
        return err->status;
    session->has_snapshot = true;
    query->snapshot = &session->snapshot;
    query->scope = session->request->scope;
    /* It applies only where a scan names a patient, so a table's rows would depend on the plan. */
    scope_give_up(&query->scope, CAN_READ_SHARED);
    return scan_open(session->db, query, scan, err);
}

void session_end_reading(struct sql_session *session)
{
    if (session->has_snapshot)
        scan_snapshot_close(&session->snapshot);
    session->has_snapshot = false;
}

/* SQLite's message up to where it may quote a value: a quotation, a long number, or anything that
 * is not ASCII. What is left can name a table, a column or a function. */
static struct bytes without_values(const char *message)
{
    if (bytes_starts_with(bytes_of(message), bytes_of("near \"")))
        return bytes_of("syntax error");
    size_t len = 0;
    for (; isprint((uint8_t)message[len]) && !strchr("'\"", message[len]); len++)
        if (strspn(message + len, "0123456789") >= DIGITS_OF_A_VALUE)
            break;
    while (len && strchr(": ", message[len - 1]))
        len--;
    return bytes_at(message, len);
}

/* SQLite gives a statement that passes one of its limits the same code as any other mistake. */
static bool is_past_limit(struct bytes fault)
{
    static const char *const openings[] = {"parser stack overflow", "Recursion limit",
                                           "Expression tree is too large", "too many ", "at most "};
    for (size_t i = 0; i < COUNT_OF(openings); i++)
        if (bytes_starts_with(fault, bytes_of(openings[i])))
            return true;
    return false;
}

static enum status describe_fault(struct sql_session *session, struct error *err)
{
    struct bytes fault = without_values(sqlite3_errmsg(session->connection));
    error_set(err, is_past_limit(fault) ? ST_TOO_LARGE : ST_BAD_REQUEST, "%.*s", BYTES_ARGS(fault));
    int offset = sqlite3_error_offset(session->connection);
    struct bytes text = bytes_of(session->request->text);
    if (offset >= 0 && (size_t)offset <= text.len) {
        struct bytes line = bytes_at(text.data, (size_t)offset);
        size_t number = 1;
        for (const uint8_t *end; line.len && (end = memchr(line.data, '\n', line.len)); number++)
            line = bytes_skip(line, (size_t)(end + 1 - line.data));
        error_prefix(err, "line %zu, column %zu", number, text_length(line) + 1);
    }
    if (bytes_starts_with(fault, bytes_of("no such table")))
        return error_hint(
            err, "The tables are patients, hospitals and the items that /v1/datasets lists.");
    if (bytes_starts_with(fault, bytes_of("no such column")))
        return error_hint(err, "Text goes in single quotes. SELECT * shows a table's columns.");
    return err->status;
}

enum status session_error(struct sql_session *session, struct error *err)
{
    if (session->failure.status != ST_OK) {
        *err = session->failure;
        return err->status;
    }
    switch (sqlite3_errcode(session->connection)) {
    case SQLITE_NOMEM: /* which is also how it says that a program has too many instructions */
        return error_set(err, ST_TOO_LARGE, "the statement is too complex");
    case SQLITE_TOOBIG:
        return error_set(err, ST_TOO_LARGE, "a value or a row is longer than %d KiB",
                         sqlite3_limit(session->connection, SQLITE_LIMIT_LENGTH, -1) >> 10);
    default:
        return describe_fault(session, err);
    }
}
