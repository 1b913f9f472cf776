/* POST /v1/sql: one statement. */
#include "query/sql/sql.h"
#include "api/api.h"
#include "api/dispatch.h"
#include "api/params.h"
#include "api/routes.h"
#include "base/budget.h"
#include "base/clock.h"
#include "index/statement.h"

static enum status change_indexes(struct request *request, struct error *err)
{
    if (index_statement_run(request->db, &request->scope, bytes_of(request->state),
                            &request->api->stopping, err) != ST_OK)
        return err->status;
    buffer_add_text(&request->response.body, "{\"columns\":[],\"rows\":[]}");
    return ST_OK;
}

enum status sql_post(struct request *request, struct error *err)
{
    struct sql_request statement = {.scope = request->scope, .rules = request_rules(request)};
    json_t *body = NULL;
    const char *reason = NULL;
    int64_t timeout_ms = QUERY_DEADLINE_MS;
    if (body_object(request, "sql params reason timeout_ms", &body, err) != ST_OK ||
        member_text(request, body, "sql", &statement.text, err) != ST_OK ||
        member_text(request, body, "reason", &reason, err) != ST_OK ||
        member_integer(request, body, "timeout_ms", 1, QUERY_DEADLINE_MS, &timeout_ms, err) !=
            ST_OK)
        return err->status;
    statement.params = json_object_get(body, "params");
    statement.reason = bytes_of(reason);
    allowance_shorten(clock_steady_us() + 1000 * timeout_ms);
    if (!statement.text)
        return request_refuse(request, err, ST_BAD_REQUEST, "sql", "sql is required");
    if (statement.params && !json_is_array(statement.params) && !json_is_object(statement.params) &&
        !json_is_null(statement.params))
        return request_refuse(request, err, ST_BAD_REQUEST, "params",
                              "params must be an array or an object");
    if (statement.reason.len > REASON_MAX_BYTES)
        return request_refuse(request, err, ST_BAD_REQUEST, "reason",
                              "reason is longer than %d bytes", REASON_MAX_BYTES);

    if (!index_statement_is(bytes_of(statement.text)))
        return sql_run(request->db, &statement, &request->response.body, err);
    request->state = arena_text(&request->arena, bytes_of(statement.text));
    return request_move(request, RUN_TASK, change_indexes);
}
