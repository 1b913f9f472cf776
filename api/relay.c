/* Numbers are varints, and texts are sized. A body is a handle of the sender's, and a stream is one
 * of the receiver's.
 *
 *     CALL_RELAY       request -> outcome | HTTP status | type | headers | stream | its size + 1 |
 *                      the node that answered | body, or the stream's first piece
 *     CALL_RELAY_READ  to a body -> its next piece; nothing at the end
 *     CALL_RELAY_PULL  to a stream -> outcome | its next piece; nothing at the end
 *
 *     request  id 16 | hops | from the folder's owner | address 16 | over TLS | method | target |
 * headers | declared size + 1 | body, or 0 | what there is of the body, if that was 0 outcome  a
 * problem's errors | its other members | status, message and hint headers  how many | name and
 * value of each
 */
#include "api/relay.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "api/local.h"
#include "api/params.h"
#include "api/routes.h"
#include "base/clock.h"
#include "base/pool.h"
#include "cluster/cluster.h"
#include "records/survivors.h"

#define BODY_PIECE_BYTES (2 * MIB)
enum { HOPS_MAX = 2, LANE_THREADS = 256, LANE_WAITING_MAX = 16384 };
/* A body or a stream that nobody has asked for in this long has lost its node. A slow client is cut
 * off first, unless it is the data folder's owner. */
enum { IDLE_LIMIT_US = 900000000 };
enum { DRAIN_US = 1000000, DRAIN_POLL_US = 1000 };

struct relay {
    struct api *api;
    atomic_uint answering;
    pthread_mutex_t lock;
    struct map lanes; /* a pool for each node, so that a silent one holds up no other's requests */
};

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

static void write_request(const struct exchange *exchange, uint64_t body, struct buffer *out)
{
    buffer_add(out, bytes_at(exchange->id, sizeof exchange->id - 1));
    buffer_add_varint(out, exchange->hops + 1);
    buffer_add_varint(out, exchange->from_owner);
    buffer_add(out, KEY_BYTES(&exchange->address));
    buffer_add_varint(out, exchange->request.is_over_tls);
    buffer_add_varint(out, exchange->request.method);
    buffer_add_sized(out, exchange->target);
    write_headers(exchange->headers, exchange->header_count, out);
    buffer_add_varint(out, (uint64_t)exchange->request.body_bytes + 1);
    buffer_add_varint(out, body);
}

static uint64_t read_request(struct decoder *in, struct exchange *exchange)
{
    struct request *request = &exchange->request;
    decode_into(in, exchange->id, sizeof exchange->id - 1);
    exchange->hops = (unsigned)decode_varint(in);
    exchange->from_owner = decode_varint(in);
    decode_into(in, &exchange->address, sizeof exchange->address);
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

static void write_outcome(const struct exchange *exchange, struct buffer *out)
{
    buffer_add_sized(out, buffer_bytes(&exchange->blamed));
    buffer_add_sized(out, buffer_bytes(&exchange->request.problem_members));
    peers_write_status(exchange->status, &exchange->error, out);
}

static enum status read_outcome(struct decoder *in, struct exchange *exchange, struct error *err)
{
    buffer_add(&exchange->blamed, decode_sized(in));
    buffer_add(&exchange->request.problem_members, decode_sized(in));
    return peers_read_status(in, err);
}

static void write_response(const struct response *response, uint64_t stream, struct buffer *out)
{
    buffer_add_varint(out, response->status);
    buffer_add_sized(out, bytes_of(response->content_type));
    write_headers(response->headers, response->header_count, out);
    buffer_add_varint(out, stream);
    buffer_add_varint(out, (uint64_t)response->stream_bytes + 1);
}

static uint64_t read_response(struct decoder *in, struct request *request)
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

/* The sending node. */

/* The request's arena holds it. */
struct sent_request {
    struct request *request;
    struct node_name node; /* empty until it is known, if it goes to the owner of `home` */
    uint32_t home;
    struct bytes unread; /* of a body that is no upload */
    uint64_t stream;
};

static enum status give_body_piece(void *context, const struct peer_request *call,
                                   struct buffer *reply, struct error *err)
{
    (void)context;
    struct sent_request *sent = call->object;
    struct bytes piece = bytes_at(sent->unread.data, MIN(sent->unread.len, BODY_PIECE_BYTES));
    if (sent->request->route->run != RUN_UPLOAD)
        sent->unread = bytes_skip(sent->unread, piece.len);
    else if (request_read(sent->request, &piece, err) != ST_OK)
        return err->status;
    buffer_add(reply, piece);
    return ST_OK;
}

static enum status pull_piece(void *context, struct buffer *out, struct error *err)
{
    struct sent_request *sent = context;
    struct peer_call call = {CALL_RELAY_PULL, sent->node, .handle = sent->stream, .is_bare = true};
    enum status st = peers_call(sent->request->db->store, &call, 1, err);
    struct decoder in = decoder_of(buffer_bytes(&call.reply));
    if (st == ST_OK)
        st = read_outcome(&in, exchange_of(sent->request), err);
    if (st == ST_OK)
        buffer_add(out, decode_rest(&in));
    buffer_free(&call.reply);
    return st;
}

static void drop_stream(void *context)
{
    struct sent_request *sent = context;
    peers_release(sent->request->db->store, &sent->node, sent->stream);
}

static enum status take_response(struct sent_request *sent, struct bytes reply, struct error *err)
{
    struct request *request = sent->request;
    struct decoder in = decoder_of(reply);
    exchange_of(request)->note.route = NULL; /* the other node has entered it */
    enum status st = read_outcome(&in, exchange_of(request), err);
    sent->stream = read_response(&in, request);
    sent->node = node_name_of(decode_sized(&in));
    if (in.failed)
        return peers_malformed(err);
    request->response.body.len = 0;
    buffer_add(&request->response.body, decode_rest(&in));
    if (sent->stream) {
        request_on_end(request, drop_stream, sent);
        request->response.next_piece = pull_piece;
        request->response.stream = sent;
    }
    return st;
}

static enum status send_request(struct request *request, struct error *err)
{
    struct sent_request *sent = request->state;
    struct store *store = request->db->store;
    bool is_fetched = request->route->run == RUN_UPLOAD || sent->unread.len > BODY_PIECE_BYTES;
    uint64_t body = is_fetched ? cluster_keep(request->api->cluster, sent, NULL, IDLE_LIMIT_US) : 0;
    struct buffer message = {0};
    write_request(exchange_of(request), body, &message);
    if (!is_fetched)
        buffer_add(&message, sent->unread);

    struct peer_call call = {.procedure = CALL_RELAY,
                             .node = sent->node,
                             .home = sent->home,
                             .body = buffer_bytes(&message)};
    enum status st = peers_call(store, &call, 1, err);
    if (is_fetched)
        peers_release(store, peers_own_name(store), body);
    if (st == ST_OK)
        st = take_response(sent, buffer_bytes(&call.reply), err);
    buffer_free(&call.reply);
    buffer_free(&message);
    return st;
}

static struct pool *lane_to(struct relay *relay, const struct node_name *node)
{
    pthread_mutex_lock(&relay->lock);
    struct pool **lane = map_add(&relay->lanes, bytes_of(node->text), NULL);
    if (!*lane)
        *lane = pool_new("relay", LANE_THREADS, LANE_WAITING_MAX);
    pthread_mutex_unlock(&relay->lock);
    return *lane;
}

enum status request_move_to_wait(struct request *request, uint32_t home, route_handler *then)
{
    struct node_name owner;
    if (peers_find_owner(request->db->store, home, &owner))
        exchange_of(request)->lane = lane_to(request->api->relay, &owner);
    return request_move(request, RUN_RELAY, then);
}

static enum status start_sending(struct request *request, const struct node_name *node,
                                 uint32_t home, struct error *err)
{
    struct sent_request *sent = request->state = arena_alloc(&request->arena, sizeof *sent);
    *sent = (struct sent_request){request, *node, home, .unread = buffer_bytes(&request->body)};
    /* An upload's body lasts only as long as its first step. */
    if (request->route->run == RUN_UPLOAD)
        return send_request(request, err);
    if (!*node->text)
        return request_move_to_wait(request, home, send_request);
    exchange_of(request)->lane = lane_to(request->api->relay, node);
    return request_move(request, RUN_RELAY, send_request);
}

bool relay_is_needed(const struct request *request, uint32_t home)
{
    return !peers_owns(request->db->store, home) && !exchange_of(request)->hops;
}

enum status relay_to_home(struct request *request, uint32_t home, struct error *err)
{
    return start_sending(request, &(struct node_name){0}, home, err);
}

enum status relay_to_node(struct request *request, const struct node_name *node, struct error *err)
{
    if (!request->api->relay || exchange_of(request)->hops >= HOPS_MAX)
        return error_set(err, ST_UNAVAILABLE, "could not reach node %s", node->text);
    return start_sending(request, node, HOME_END, err);
}

uint32_t relay_home_of_route(struct request *request)
{
    struct patient_key patient;
    if (request->route->site == AT_LEADER)
        return HOME_CATALOGUE;
    if (request->route->site != AT_PATIENT || !param_path_patient(request, &patient))
        return HOME_END;
    if (strstr(request->route->pattern, "{patient}"))
        survivors_resolve(request->db->survivors, &patient);
    return patient_home(&patient);
}

/* The receiving node. */

struct received_request {
    struct local_exchange local;
    struct node_name from;
    uint64_t body; /* its handle there, or 0 if it came with the request */
};

static void received_free(void *received)
{
    local_end(&((struct received_request *)received)->local);
    free(received);
}

static enum status fetch_piece(struct exchange *exchange, struct bytes *piece, struct error *err)
{
    struct received_request *received = (struct received_request *)exchange;
    struct peer_call call = {CALL_RELAY_READ, received->from, .handle = received->body,
                             .is_bare = true};
    enum status st = peers_call(exchange->request.db->store, &call, 1, err);
    buffer_free(&received->local.piece);
    received->local.piece = call.reply;
    *piece = buffer_bytes(&call.reply);
    return st;
}

static enum status answer(struct relay *relay, const struct peer_request *request,
                          struct buffer *reply, struct error *err)
{
    static const struct carrier fetcher = {local_wake, fetch_piece};
    if (relay->api->stopping)
        return error_set(err, ST_ELSEWHERE, "it is stopping");
    struct received_request *received = mem_zeroed(1, sizeof *received);
    struct exchange *exchange = &received->local.exchange;
    struct decoder in = decoder_of(request->body);
    local_start(&received->local, relay->api);
    received->from = *request->from;
    received->body = read_request(&in, exchange);
    received->local.unread = decode_rest(&in);
    if (received->body)
        exchange->carrier = &fetcher;
    if (in.failed) {
        received_free(received);
        return peers_malformed(err);
    }
    local_answer(&received->local);

    const struct response *response = &exchange->request.response;
    bool is_sound = exchange->status == ST_OK;
    uint64_t stream = is_sound && response->next_piece ? cluster_keep(relay->api->cluster, received,
                                                                      received_free, IDLE_LIMIT_US)
                                                       : 0;
    write_outcome(exchange, reply);
    write_response(response, stream, reply);
    buffer_add_sized(reply, bytes_of(peers_own_name(request->store)->text));
    if (is_sound)
        buffer_add(reply, buffer_bytes(&response->body));
    if (!stream)
        received_free(received);
    return ST_OK;
}

static enum status receive(void *context, const struct peer_request *request, struct buffer *reply,
                           struct error *err)
{
    struct relay *relay = context;
    relay->answering++;
    enum status st = answer(relay, request, reply, err);
    relay->answering--;
    return st;
}

static enum status give_response_piece(void *context, const struct peer_request *request,
                                       struct buffer *reply, struct error *err)
{
    (void)context, (void)err;
    struct local_exchange *local = &((struct received_request *)request->object)->local;
    local_pull(local);
    write_outcome(&local->exchange, reply);
    buffer_add(reply, buffer_bytes(&local->exchange.request.response.body));
    return ST_OK;
}

struct relay *relay_new(struct api *api)
{
    struct relay *relay = mem_zeroed(1, sizeof *relay);
    relay->api = api;
    relay->lanes.value_size = sizeof(struct pool *);
    peers_serve(api->db->store, CALL_RELAY, receive, relay);
    peers_serve(api->db->store, CALL_RELAY_READ, give_body_piece, NULL);
    peers_serve(api->db->store, CALL_RELAY_PULL, give_response_piece, NULL);
    return relay;
}

void relay_drain(struct relay *relay)
{
    for (int64_t until_us = clock_steady_us() + DRAIN_US;
         relay && relay->answering && clock_steady_us() < until_us;)
        usleep(DRAIN_POLL_US);
}

void relay_free(struct relay *relay)
{
    if (!relay)
        return;
    for (size_t i = 0; i < relay->lanes.count; i++)
        pool_free(*(struct pool **)relay->lanes.entries[i].value);
    map_free(&relay->lanes);
    free(relay);
}
