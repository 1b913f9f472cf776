#include "api/relay.h"

#include <stdlib.h>

#include "api/params.h"
#include "api/relay/guests.h"
#include "api/relay/message.h"
#include "api/relay/tickets.h"
#include "api/routes.h"
#include "base/pool.h"
#include "records/survivors.h"

#define BODY_PIECE_BYTES (2 * MIB)
enum { HOPS_MAX = 2, LANE_THREADS = 256, LANE_WAITING_MAX = 16384 };

struct relay {
    struct guests *guests;
    struct tickets bodies;
    pthread_mutex_t lock;
    struct map lanes; /* a pool for each node, so that a silent one holds up no other's requests */
};

/* A request on its way. Its arena holds it. */
struct journey {
    struct request *request;
    struct node_name node; /* empty until it is known, if it goes to the owner of `home` */
    uint32_t home;
    struct ticket ticket;
    struct bytes unread; /* of a body that is no upload */
    struct buffer stream;
};

static enum status give_piece(void *context, const struct peer_request *call, struct buffer *reply,
                              struct error *err)
{
    struct relay *relay = context;
    struct decoder in = decoder_of(call->body);
    struct journey *journey = tickets_hold(&relay->bodies, decode_varint(&in));
    if (!journey)
        return error_set(err, ST_BAD_REQUEST, "the upload was cut short");
    struct bytes piece = bytes_at(journey->unread.data, MIN(journey->unread.len, BODY_PIECE_BYTES));
    enum status st = ST_OK;
    if (journey->request->route->run == RUN_UPLOAD)
        st = request_read(journey->request, &piece, err);
    else
        journey->unread = bytes_skip(journey->unread, piece.len);
    if (st == ST_OK)
        buffer_add(reply, piece);
    tickets_return(&relay->bodies, &journey->ticket);
    return st;
}

static struct peer_call call_on_stream(const struct journey *journey, enum procedure procedure)
{
    return (struct peer_call){.procedure = procedure,
                              .node = journey->node,
                              .body = buffer_bytes(&journey->stream),
                              .is_bare = true};
}

static enum status pull_piece(void *context, struct buffer *out, struct error *err)
{
    struct journey *journey = context;
    struct peer_call call = call_on_stream(journey, CALL_RELAY_PULL);
    enum status st = peers_call(journey->request->db->store, &call, 1, err);
    struct decoder in = decoder_of(buffer_bytes(&call.reply));
    if (st == ST_OK)
        st = message_read_outcome(&in, exchange_of(journey->request), err);
    if (st == ST_OK)
        buffer_add(out, decode_rest(&in));
    buffer_free(&call.reply);
    return st;
}

static void drop_stream(void *context)
{
    struct journey *journey = context;
    struct peer_call call = call_on_stream(journey, CALL_RELAY_DROP);
    peers_tell(journey->request->db->store, &call);
    buffer_free(&journey->stream);
}

static enum status take_response(struct journey *journey, struct bytes reply, struct error *err)
{
    struct request *request = journey->request;
    struct decoder in = decoder_of(reply);
    exchange_of(request)->note.route = NULL; /* the other node has entered it */
    enum status st = message_read_outcome(&in, exchange_of(request), err);
    uint64_t stream = message_read_response(&in, request);
    journey->node = node_name_of(decode_sized(&in));
    if (in.failed)
        return peers_malformed(err);
    request->response.body.len = 0;
    buffer_add(&request->response.body, decode_rest(&in));
    if (stream) {
        buffer_add_varint(&journey->stream, stream);
        request_on_end(request, drop_stream, journey);
        request->response.next_piece = pull_piece;
        request->response.stream = journey;
    }
    return st;
}

static enum status travel(struct request *request, struct error *err)
{
    struct journey *journey = request->state;
    struct tickets *bodies = &request->api->relay->bodies;
    bool is_fetched = request->route->run == RUN_UPLOAD || journey->unread.len > BODY_PIECE_BYTES;
    uint64_t body = is_fetched ? tickets_issue(bodies, &journey->ticket, journey) : 0;
    struct buffer message = {0};
    message_write_request(exchange_of(request), body, &message);
    if (!is_fetched)
        buffer_add(&message, journey->unread);

    struct peer_call call = {.procedure = CALL_RELAY,
                             .node = journey->node,
                             .home = journey->home,
                             .body = buffer_bytes(&message)};
    enum status st = peers_call(request->db->store, &call, 1, err);
    if (is_fetched)
        tickets_withdraw(bodies, body);
    if (st == ST_OK)
        st = take_response(journey, buffer_bytes(&call.reply), err);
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

enum status relay_await_owner(struct request *request, uint32_t home, route_handler *then)
{
    struct node_name owner;
    if (peers_find_owner(request->db->store, home, &owner))
        exchange_of(request)->lane = lane_to(request->api->relay, &owner);
    return request_move(request, RUN_RELAY, then);
}

static enum status set_out(struct request *request, const struct node_name *node, uint32_t home,
                           struct error *err)
{
    struct journey *journey = request->state = arena_alloc(&request->arena, sizeof *journey);
    *journey = (struct journey){request, *node, home, .unread = buffer_bytes(&request->body)};
    /* An upload's body lasts only as long as its first step. */
    if (request->route->run == RUN_UPLOAD)
        return travel(request, err);
    if (!*node->text)
        return relay_await_owner(request, home, travel);
    exchange_of(request)->lane = lane_to(request->api->relay, node);
    return request_move(request, RUN_RELAY, travel);
}

bool relay_is_needed(const struct request *request, uint32_t home)
{
    return !peers_owns(request->db->store, home) && !exchange_of(request)->hops;
}

enum status relay_to_home(struct request *request, uint32_t home, struct error *err)
{
    return set_out(request, &(struct node_name){0}, home, err);
}

enum status relay_to_node(struct request *request, const struct node_name *node, struct error *err)
{
    if (!request->api->relay || exchange_of(request)->hops >= HOPS_MAX)
        return error_set(err, ST_UNAVAILABLE, "could not reach node %s", node->text);
    return set_out(request, node, HOME_END, err);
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

enum status relay_open(struct api *api, struct relay **opened, struct error *err)
{
    struct relay *relay = *opened = mem_zeroed(1, sizeof *relay);
    relay->lanes.value_size = sizeof(struct pool *);
    peers_serve(api->db->store, CALL_RELAY_READ, give_piece, relay);
    return guests_open(api, &relay->guests, err);
}

void relay_drain(struct relay *relay)
{
    if (relay)
        guests_drain(relay->guests);
}

void relay_close(struct relay *relay)
{
    if (!relay)
        return;
    for (size_t i = 0; i < relay->lanes.count; i++)
        pool_free(*(struct pool **)relay->lanes.entries[i].value);
    map_free(&relay->lanes);
    guests_close(relay->guests);
    free(relay);
}
