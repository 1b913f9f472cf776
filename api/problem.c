#include "api/problem.h"

#include "api/routes/fhir.h"
#include "base/json_text.h"
#include "base/text.h"

void problem_write_message(struct buffer *out, const char *message)
{
    json_text_string(out, text_valid_start(bytes_of(message)));
}

void problem_write_entry(struct buffer *out, struct bytes field, const char *code,
                         const char *message)
{
    problem_write_cell_entry(out, field, BYTES_NONE, code, message);
}

void problem_write_cell_entry(struct buffer *out, struct bytes field, struct bytes column,
                              const char *code, const char *message)
{
    json_put_object(out, NULL);
    if (field.len)
        json_put_string(out, "field", field);
    else
        json_put_null(out, "field");
    if (column.len)
        json_put_string(out, "column", column);
    json_put_text(out, "code", code);
    problem_write_message(json_put_name(out, "message"), message);
    json_end_object(out);
}

static void write_problem(const struct exchange *exchange, struct buffer *out)
{
    const struct error *error = &exchange->error;
    const char *code = status_code(exchange->status);
    buffer_printf(out, "{\"type\":\"urn:suifang:%s\"", code);
    json_put_text(out, "title", status_title(exchange->status));
    json_put_number(out, "status", status_http(exchange->status));
    json_put_text(out, "code", code);
    json_put_text(out, "request_id", exchange->id);
    problem_write_message(json_put_name(out, "detail"), error->message);
    if (*error->hint)
        problem_write_message(json_put_name(out, "hint"), error->hint);
    json_put_array(out, "errors");
    if (exchange->blamed.len)
        buffer_add(out, bytes_skip(buffer_bytes(&exchange->blamed), 1));
    json_end_array(out);
    buffer_add(out, buffer_bytes(&exchange->request.problem_members));
    json_end_object(out);
}

void problem_respond(struct exchange *exchange)
{
    struct request *request = &exchange->request;
    struct response *response = &request->response;
    /* Headers that describe a body, or a file to save, would now be wrong. */
    if (exchange->status != ST_WRONG_METHOD && exchange->status != ST_BAD_RANGE)
        response->header_count = 0;
    response->status = status_http(exchange->status);
    response->content_type = exchange->is_fhir ? FHIR_MEDIA_TYPE : "application/problem+json";
    response->next_piece = NULL;
    buffer_free(&response->body);
    if (exchange->is_fhir)
        fhir_write_problem(request, &exchange->error, &response->body);
    else
        write_problem(exchange, &response->body);

    if (exchange->status == ST_UNAUTHORIZED)
        response_header(request, "WWW-Authenticate", "Bearer");
    if (response->status == 503 || exchange->status == ST_RATE_LIMITED)
        response_header(request, "Retry-After", "1");
}
