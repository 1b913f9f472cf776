/* The parts of request.h that only read a request or add to its response. The rest steer the
 * request's steps, and are in dispatch.c. */
#include "api/request.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

#include "api/problem.h"
#include "schema/json.h"

const char *method_name(enum method method)
{
    static const char *const names[] = {"GET", "POST", "PUT", "DELETE", "PATCH", "OTHER"};
    return names[method];
}

const char *request_header(const struct request *request, const char *name)
{
    const struct exchange *exchange = exchange_of(request);
    for (size_t i = 0; i < exchange->header_count; i++)
        if (!strcasecmp(exchange->headers[i].name, name))
            return exchange->headers[i].value;
    return NULL;
}

bool request_has_type(const struct request *request, const char *media_type)
{
    const char *type = request_header(request, "Content-Type");
    size_t len = strlen(media_type);
    return type && strcspn(type, "; \t") == len && !strncasecmp(type, media_type, len);
}

static void release_document(void *document)
{
    json_decref(document);
}

json_t *request_keep(struct request *request, json_t *document)
{
    request_on_end(request, release_document, document);
    return document;
}

void request_blame(struct request *request, struct bytes field, const char *code,
                   const char *message)
{
    struct buffer *blamed = &exchange_of(request)->blamed;
    buffer_add_byte(blamed, ',');
    problem_write_entry(blamed, field, code, message);
}

enum status request_refuse(struct request *request, struct error *err, enum status status,
                           const char *field, const char *format, ...)
{
    char message[sizeof err->message];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    request_blame(request, bytes_of(field), status_code(status), message);
    return error_set(err, status, "%s", message);
}

void response_header(struct request *request, const char *name, const char *format, ...)
{
    struct response *response = &request->response;
    assert(response->header_count < RESPONSE_MAX_HEADERS);
    va_list args;
    va_start(args, format);
    const char *value = arena_vprintf(&request->arena, format, args);
    va_end(args);
    response->headers[response->header_count++] = (struct http_header){name, value};
}

enum status response_json(struct request *request, json_t *document)
{
    json_write(&request->response.body, document);
    json_decref(document);
    return ST_OK;
}
