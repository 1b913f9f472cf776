#include "api/relay/message.h"

#include "store/peers/peers.h"

static void write_headers(const struct http_header *headers, size_t count, struct buffer *out)
{
    buffer_add_varint(out, count);
    for (size_t i = 0; i < count; i++) {
        buffer_add_sized(out, bytes_of(headers[i].name));
        buffer_add_sized(out, bytes_of(headers[i].value));
    }
}

static void read_headers(struct decoder *in, struct arena *arena, struct http_header *headers,
                         size_t count)
{
    for (size_t i = 0; i < count; i++) {
        headers[i].name = arena_text(arena, decode_sized(in));
        headers[i].value = arena_text(arena, decode_sized(in));
    }
}

void message_write_request(const struct exchange *exchange, uint64_t body, struct buffer *out)
{
    buffer_add(out, bytes_at(exchange->id, sizeof exchange->id - 1));
    buffer_add_varint(out, exchange->hops + 1);
    buffer_add_varint(out, exchange->from_owner);
    buffer_add_varint(out, exchange->request.is_over_tls);
    buffer_add_varint(out, exchange->request.method);
    buffer_add_sized(out, exchange->target);
    write_headers(exchange->headers, exchange->header_count, out);
    buffer_add_varint(out, (uint64_t)exchange->request.body_bytes + 1);
    buffer_add_varint(out, body);
}

uint64_t message_read_request(struct decoder *in, struct exchange *exchange)
{
    struct request *request = &exchange->request;
    decode_into(in, exchange->id, sizeof exchange->id - 1);
    exchange->hops = (unsigned)decode_varint(in);
    exchange->from_owner = decode_varint(in);
    request->is_over_tls = decode_varint(in);
    request->method = (enum method)decode_below(in, METHOD_OTHER + 1);
    exchange->target = arena_copy(&request->arena, decode_sized(in));
    exchange->header_count = decode_below(in, in->left + 1);
    struct http_header *headers =
        arena_zeroed(&request->arena, exchange->header_count, sizeof *headers);
    read_headers(in, &request->arena, headers, exchange->header_count);
    exchange->headers = headers;
    request->body_bytes = (int64_t)(decode_varint(in) - 1);
    return decode_varint(in);
}

void message_write_outcome(const struct exchange *exchange, struct buffer *out)
{
    bool has_failed = exchange->status != ST_OK;
    buffer_add_varint(out, exchange->status);
    buffer_add_sized(out, has_failed ? bytes_of(exchange->error.message) : BYTES_NONE);
    buffer_add_sized(out, has_failed ? bytes_of(exchange->error.hint) : BYTES_NONE);
    buffer_add_sized(out, buffer_bytes(&exchange->blamed));
    buffer_add_sized(out, buffer_bytes(&exchange->request.problem_members));
}

enum status message_read_outcome(struct decoder *in, struct exchange *exchange, struct error *err)
{
    enum status st = (enum status)decode_below(in, ST_COUNT);
    struct bytes message = decode_sized(in);
    struct bytes hint = decode_sized(in);
    buffer_add(&exchange->blamed, decode_sized(in));
    buffer_add(&exchange->request.problem_members, decode_sized(in));
    if (in->failed)
        return peers_malformed(err);
    if (st == ST_OK)
        return st;
    error_set(err, st, "%.*s", BYTES_ARGS(message));
    return error_hint(err, "%.*s", BYTES_ARGS(hint));
}

void message_write_response(const struct response *response, uint64_t stream, struct buffer *out)
{
    buffer_add_varint(out, response->status);
    buffer_add_sized(out, bytes_of(response->content_type));
    write_headers(response->headers, response->header_count, out);
    buffer_add_varint(out, stream);
    buffer_add_varint(out, (uint64_t)response->stream_bytes + 1);
}

uint64_t message_read_response(struct decoder *in, struct request *request)
{
    struct response *response = &request->response;
    response->status = (unsigned)decode_varint(in);
    response->content_type = arena_text(&request->arena, decode_sized(in));
    response->header_count = decode_below(in, RESPONSE_MAX_HEADERS + 1);
    read_headers(in, &request->arena, response->headers, response->header_count);
    uint64_t stream = decode_varint(in);
    response->stream_bytes = (int64_t)(decode_varint(in) - 1);
    return stream;
}
