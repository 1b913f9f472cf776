#include "api/http/connection.h"

#include <stdlib.h>
#include <strings.h>

#include "api/address.h"
#include "api/dispatch.h"
#include "api/http/body_pipe.h"
#include "api/problem.h"
#include "api/routes.h"
#include "base/clock.h"

/* Each byte of a body earns this much time, so a client must average about 1 KB a second. */
enum { EARNED_US_PER_BYTE = 1000 };

#define STREAM_BLOCK_BYTES (64 * KIB)
#define SKIPPED_BODY_MAX_BYTES (64 * KIB) /* read past, to keep a refused request's connection */
#define EXCESS_MAX_BYTES (256 * MIB)      /* read past a route's limit, to be able to say so */

struct http_exchange {
    struct exchange exchange;
    struct entrance *entrance;
    struct MHD_Connection *connection;
    struct watched *watched;
    struct http_header *headers;
    bool begun, is_http_1_0, is_framed, is_admitted;
    bool is_over_quota; /* its caller has a fair share of the connections without this one */
    uint64_t arrived_bytes;
    struct body_pipe *upload;
    bool feeding;      /* the step that reads `upload` has been launched, and not yet collected */
    size_t piece_sent; /* of a stream's current piece */
    bool pulling;      /* a stream's next piece has been asked for */
};

static int64_t deadline_from(int64_t start_us, const struct entrance *entrance, size_t bytes)
{
    if (entrance->for_owner)
        return NO_DEADLINE;
    return start_us + entrance->timeout_us + (int64_t)bytes * EARNED_US_PER_BYTE;
}

static int64_t deadline_from_now(const struct entrance *entrance, size_t bytes)
{
    return deadline_from(clock_steady_us(), entrance, bytes);
}

static void set_deadline(struct watched *watched, int64_t deadline_us)
{
    atomic_store_explicit(&watched->deadline_us, deadline_us, memory_order_relaxed);
}

/* A body's time runs out when it stalls or trickles, and speed earlier on buys no more of it. */
static void earn_time(struct http_exchange *http, size_t bytes)
{
    int64_t deadline_us = http->watched->deadline_us;
    if (deadline_us != NO_DEADLINE)
        deadline_us += (int64_t)bytes * EARNED_US_PER_BYTE;
    int64_t latest_us = deadline_from_now(http->entrance, 0);
    set_deadline(http->watched, MIN(deadline_us, latest_us));
}

void connection_notify(void *entrance, struct MHD_Connection *connection, void **socket_context,
                       enum MHD_ConnectionNotificationCode event)
{
    struct watch *watch = ((struct entrance *)entrance)->watch;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
        watch_remove(watch, *socket_context);
        return;
    }
    int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    *socket_context = watch_add(watch, fd, deadline_from_now(entrance, 0));
}

static void release(struct http_exchange *http)
{
    struct entrance *entrance = http->entrance;
    bool begun = http->begun;
    dispatch_end(&http->exchange);
    body_pipe_free(http->upload);
    free(http);
    entrance->busy -= begun;
}

static void wake(struct exchange *exchange)
{
    struct http_exchange *http = (struct http_exchange *)exchange;
    struct entrance *entrance = http->entrance;
    /* The request may end, and the daemon be stopped, before resuming has returned. */
    entrance->busy++;
    if (!http->feeding)
        MHD_resume_connection(http->connection);
    else if (body_pipe_leave(http->upload))
        release(http);
    entrance->busy--;
}

static enum status read_upload(struct exchange *exchange, struct bytes *piece, struct error *err)
{
    return body_pipe_read(((struct http_exchange *)exchange)->upload, piece, err);
}

/* Only here is the target seen as it was sent: the library's decoding loses %00 and %2F. */
void *connection_start_request(void *closure, const char *target, struct MHD_Connection *connection)
{
    static const struct carrier carrier = {wake, read_upload};
    struct entrance *entrance = closure;
    struct http_exchange *http = mem_alloc(sizeof *http);
    *http = (struct http_exchange){
        .exchange = {.request = {.api = entrance->api,
                                 .is_over_tls = entrance->api->serves_tls,
                                 .body_fd = -1},
                     .carrier = &carrier,
                     .from_owner = entrance->for_owner},
        .entrance = entrance,
        .connection = connection,
        .watched = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
                       ->socket_context};
    http->exchange.target = arena_copy(&http->exchange.request.arena, bytes_of(target));
    return http;
}

void connection_end_request(void *entrance, struct MHD_Connection *connection,
                            void **request_context, enum MHD_RequestTerminationCode how)
{
    (void)connection, (void)how;
    struct http_exchange *http = *request_context;
    if (!http)
        return;
    *request_context = NULL;
    int64_t now_us = clock_steady_us();
    set_deadline(http->watched, deadline_from(now_us, entrance, 0));
    atomic_store_explicit(&http->watched->idle_since_us, now_us, memory_order_relaxed);
    watch_set_work(http->entrance->watch, http->watched, NULL);
    if (!http->feeding || body_pipe_abandon(http->upload))
        release(http);
}

static void suspend_for_step(struct http_exchange *http)
{
    set_deadline(http->watched, NO_DEADLINE);
    if (!http->exchange.decide) /* a write that is queued is always finished */
        watch_set_work(http->entrance->watch, http->watched, &http->exchange.allowance);
    MHD_suspend_connection(http->connection);
    dispatch_launch(&http->exchange);
}

/* Returns true if the response, or a stream's piece, is ready; otherwise suspends. */
static bool advance(struct http_exchange *http)
{
    if (dispatch_advance(&http->exchange))
        return true;
    suspend_for_step(http);
    return false;
}

static ssize_t read_stream(void *context, uint64_t position, char *out, size_t room)
{
    struct http_exchange *http = context;
    const struct response *response = &http->exchange.request.response;
    if (!http->pulling && response->body.len && http->piece_sent == response->body.len) {
        dispatch_pull(&http->exchange);
        http->pulling = true;
    }
    if (http->pulling) {
        if (!advance(http))
            return 0;
        http->pulling = false;
        http->piece_sent = 0;
        set_deadline(http->watched, deadline_from_now(http->entrance, response->body.len));
    }
    if (!response->body.len) {
        bool whole = http->exchange.status == ST_OK && (int64_t)position >= response->stream_bytes;
        return whole ? MHD_CONTENT_READER_END_OF_STREAM : MHD_CONTENT_READER_END_WITH_ERROR;
    }
    size_t size = MIN(room, response->body.len - http->piece_sent);
    memcpy(out, response->body.data + http->piece_sent, size);
    http->piece_sent += size;
    return (ssize_t)size;
}

static struct MHD_Response *make_reply(struct http_exchange *http)
{
    struct response *response = &http->exchange.request.response;
    if (!response->next_piece)
        return MHD_create_response_from_buffer(response->body.len, response->body.data,
                                               MHD_RESPMEM_PERSISTENT);
    uint64_t size =
        response->stream_bytes < 0 ? MHD_SIZE_UNKNOWN : (uint64_t)response->stream_bytes;
    return MHD_create_response_from_callback(size, STREAM_BLOCK_BYTES, read_stream, http, NULL);
}

static enum MHD_Result respond(struct http_exchange *http)
{
    struct exchange *exchange = &http->exchange;
    const struct response *response = &exchange->request.response;
    if (http->is_http_1_0 && response->next_piece && response->stream_bytes < 0) {
        dispatch_refuse(exchange, ST_BAD_REQUEST,
                        "this route needs HTTP/1.1, in which a response cut short can be told");
        problem_respond(exchange);
    }
    struct MHD_Response *reply = mem_checked(make_reply(http));
    bool has_cache_control = false;
    for (size_t i = 0; i < response->header_count; i++) {
        MHD_add_response_header(reply, response->headers[i].name, response->headers[i].value);
        has_cache_control |= !strcmp(response->headers[i].name, "Cache-Control");
    }
    if (!has_cache_control)
        MHD_add_response_header(reply, "Cache-Control", "no-store");
    MHD_add_response_header(reply, "Content-Type", response->content_type);
    MHD_add_response_header(reply, "X-Request-Id", exchange->id);
    MHD_add_response_header(reply, "X-Content-Type-Options", "nosniff");
    if (http->is_over_quota)
        MHD_add_response_header(reply, "Connection", "close");

    set_deadline(http->watched,
                 deadline_from(exchange->answered_us, http->entrance, response->body.len));
    enum MHD_Result queued = MHD_queue_response(http->connection, response->status, reply);
    MHD_destroy_response(reply);
    return queued;
}

static enum method method_of(const char *name)
{
    enum method method = METHOD_GET;
    while (method < METHOD_OTHER && strcmp(name, method_name(method)) != 0)
        method++;
    /* The library leaves the body out of its answer to HEAD. */
    return method == METHOD_OTHER && !strcmp(name, "HEAD") ? METHOD_GET : method;
}

static enum MHD_Result note_header(void *context, enum MHD_ValueKind kind, const char *name,
                                   const char *value)
{
    (void)kind;
    struct http_header **next = context;
    *(*next)++ = (struct http_header){name, value ? value : ""};
    return MHD_YES;
}

static struct http_header *collect_headers(struct http_exchange *http)
{
    struct exchange *exchange = &http->exchange;
    size_t count = (size_t)MHD_get_connection_values(http->connection, MHD_HEADER_KIND, NULL, NULL);
    struct http_header *headers = arena_alloc(&exchange->request.arena, count * sizeof *headers);
    struct http_header *next = headers;
    MHD_get_connection_values(http->connection, MHD_HEADER_KIND, note_header, &next);
    exchange->headers = headers;
    exchange->header_count = count;
    return headers;
}

/* False if a proxy in front could take the body to end somewhere else. */
static bool read_framing(struct exchange *exchange)
{
    size_t framings = 0;
    bool known = true;
    for (size_t i = 0; i < exchange->header_count; i++) {
        const struct http_header *header = &exchange->headers[i];
        if (!strcasecmp(header->name, "Content-Length")) {
            framings++;
            exchange->request.body_bytes = strtoll(header->value, NULL, 10);
        } else if (!strcasecmp(header->name, "Transfer-Encoding")) {
            framings++;
            known = !strcasecmp(header->value, "chunked");
            exchange->request.body_bytes = -1;
        }
    }
    return known && framings <= 1;
}

/* The worker may outlive the connection, and so needs headers of its own. */
static void start_upload(struct http_exchange *http)
{
    struct http_header *headers = http->headers;
    struct arena *arena = &http->exchange.request.arena;
    for (size_t i = 0; i < http->exchange.header_count; i++)
        headers[i] = (struct http_header){arena_text(arena, bytes_of(headers[i].name)),
                                          arena_text(arena, bytes_of(headers[i].value))};
    http->upload = body_pipe_new(http->connection);
    http->feeding = true;
    dispatch_launch(&http->exchange);
}

/* Answering before the body has come makes the library close the connection. */
static enum MHD_Result refuse_early(struct http_exchange *http)
{
    http->watched->linger = true;
    dispatch_advance(&http->exchange);
    return respond(http);
}

static void begin(struct http_exchange *http, const char *method, const char *version)
{
    struct exchange *exchange = &http->exchange;
    struct request *request = &exchange->request;
    http->begun = true;
    http->entrance->busy++; /* before dispatch looks whether the server is stopping */
    http->is_http_1_0 = !strcmp(version, MHD_HTTP_VERSION_1_0);
    request->method = method_of(method);
    if (!exchange->from_owner)
        exchange->address = address_of_socket(
            MHD_get_connection_info(http->connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)
                ->client_addr);
    http->headers = collect_headers(http);
    http->is_framed = read_framing(exchange);
    if (!http->is_framed)
        dispatch_refuse(exchange, ST_BAD_REQUEST, "the body needs one Content-Length, or chunks");
}

/* Past its share, a caller's connection is closed after this answer. Those who show no token are
 * still served meanwhile, since anyone could use up their share, but must be quick about it. */
static void claim_connection(struct http_exchange *http)
{
    struct exchange *exchange = &http->exchange;
    struct allowance *quota = &http->watched->quota;
    struct error refusal = {0};
    if (!exchange->from_owner && (!quota->share || quota->caller != exchange->allowance.caller)) {
        allowance_end(quota);
        quota->caller = exchange->allowance.caller;
        http->is_over_quota = allowance_take(quota, RESOURCE_CONNECTIONS, 1, &refusal) != ST_OK;
    }
    atomic_store_explicit(&http->watched->idle_since_us,
                          http->is_over_quota ? clock_steady_us() : NO_DEADLINE,
                          memory_order_relaxed);
    if (http->is_over_quota && exchange->status == ST_OK && quota->caller != CALLER_UNKNOWN) {
        exchange->error = refusal;
        exchange->status = refusal.status;
    }
}

/* The library makes its first call again if that one is suspended. */
static enum MHD_Result admit(struct http_exchange *http)
{
    struct exchange *exchange = &http->exchange;
    struct request *request = &exchange->request;
    http->is_admitted = dispatch_begin(exchange);
    if (!http->is_admitted) {
        suspend_for_step(http);
        return MHD_YES;
    }
    claim_connection(http);
    if (request->body_bytes)
        set_deadline(http->watched, deadline_from_now(http->entrance, 0));

    if (dispatch_is_upload(exchange)) {
        start_upload(http);
        if (!body_pipe_worker_left(http->upload))
            return MHD_YES;
        http->feeding = exchange->status == ST_OK;
    }
    if (exchange->status == ST_OK)
        return MHD_YES;
    bool skippable = http->is_framed && (uint64_t)request->body_bytes <= SKIPPED_BODY_MAX_BYTES &&
                     !request_header(request, "Expect") && !request->api->stopping &&
                     !http->is_over_quota;
    return skippable ? MHD_YES : refuse_early(http);
}

/* The library cannot answer in the middle of a body, so after a failure the rest is dropped. */
static enum MHD_Result receive(struct http_exchange *http, struct bytes piece)
{
    const struct route *route = http->exchange.request.route;
    http->arrived_bytes += piece.len;
    if (http->arrived_bytes > EXCESS_MAX_BYTES &&
        http->arrived_bytes - EXCESS_MAX_BYTES > route->body_limit)
        return MHD_NO;
    earn_time(http, piece.len);
    if (!http->feeding)
        dispatch_receive(&http->exchange, piece);
    else if (body_pipe_write(http->upload, piece))
        set_deadline(http->watched, NO_DEADLINE);
    return MHD_YES;
}

enum MHD_Result connection_handle(void *entrance, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *data, size_t *data_size, void **request_context)
{
    (void)entrance, (void)connection, (void)path;
    struct http_exchange *http = *request_context;
    if (!http->begun)
        begin(http, method, version);
    if (!http->is_admitted)
        return admit(http);
    if (!http->feeding && http->exchange.answered)
        return MHD_NO; /* a daemon that is being stopped drops the response, and asks again */
    if (*data_size) {
        struct bytes piece = bytes_at(data, *data_size);
        *data_size = 0;
        return receive(http, piece);
    }
    if (http->feeding && body_pipe_finish(http->upload)) {
        set_deadline(http->watched, NO_DEADLINE);
        return MHD_YES;
    }
    http->feeding = false;
    return advance(http) ? respond(http) : MHD_YES;
}
