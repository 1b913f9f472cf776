#include "api/relay/guests.h"

#include <stdlib.h>
#include <unistd.h>

#include "api/local.h"
#include "api/relay/message.h"
#include "api/relay/tickets.h"
#include "base/clock.h"
#include "base/ticker.h"
#include "store/peers/peers.h"

/* A stream that nobody has pulled for this long has lost its node. A slow client is cut off first,
 * unless it is the data folder's owner. */
enum { IDLE_S = 900, SWEEP_MS = 10000 };
enum { DRAIN_US = 1000000, DRAIN_POLL_US = 1000 };

struct guests {
    struct api *api;
    struct tickets streams;
    struct ticker sweeper;
    atomic_uint answering;
};

struct guest {
    struct local_exchange local;
    struct node_name from;
    uint64_t body; /* its ticket there, or 0 if it came with the request */
    struct ticket ticket;
};

static void guest_free(struct guest *guest)
{
    if (guest)
        local_end(&guest->local);
    free(guest);
}

static enum status fetch_piece(struct exchange *exchange, struct bytes *piece, struct error *err)
{
    struct guest *guest = (struct guest *)exchange;
    uint8_t body[VARINT_MAX_BYTES];
    struct peer_call call = {.procedure = CALL_RELAY_READ,
                             .node = guest->from,
                             .body = bytes_at(body, (size_t)(varint_put(body, guest->body) - body)),
                             .is_bare = true};
    enum status st = peers_call(exchange->request.db->store, &call, 1, err);
    buffer_free(&guest->local.piece);
    guest->local.piece = call.reply;
    *piece = buffer_bytes(&call.reply);
    return st;
}

static enum status answer(struct guests *guests, const struct peer_request *request,
                          struct buffer *reply, struct error *err)
{
    static const struct carrier fetcher = {local_wake, fetch_piece};
    if (guests->api->stopping)
        return error_set(err, ST_ELSEWHERE, "it is stopping");
    struct guest *guest = mem_zeroed(1, sizeof *guest);
    struct exchange *exchange = &guest->local.exchange;
    struct decoder in = decoder_of(request->body);
    local_start(&guest->local, guests->api);
    guest->from = *request->from;
    guest->body = message_read_request(&in, exchange);
    guest->local.unread = decode_rest(&in);
    if (guest->body)
        exchange->carrier = &fetcher;
    if (in.failed) {
        guest_free(guest);
        return peers_malformed(err);
    }
    local_answer(&guest->local);

    const struct response *response = &exchange->request.response;
    bool is_sound = exchange->status == ST_OK;
    uint64_t stream = is_sound && response->next_piece
                          ? tickets_issue(&guests->streams, &guest->ticket, guest)
                          : 0;
    message_write_outcome(exchange, reply);
    message_write_response(response, stream, reply);
    buffer_add_sized(reply, bytes_of(peers_own_name(request->store)->text));
    if (is_sound)
        buffer_add(reply, buffer_bytes(&response->body));
    if (!stream)
        guest_free(guest);
    return ST_OK;
}

static enum status receive(void *context, const struct peer_request *request, struct buffer *reply,
                           struct error *err)
{
    struct guests *guests = context;
    guests->answering++;
    enum status st = answer(guests, request, reply, err);
    guests->answering--;
    return st;
}

void guests_drain(struct guests *guests)
{
    for (int64_t until_us = clock_steady_us() + DRAIN_US;
         guests->answering && clock_steady_us() < until_us;)
        usleep(DRAIN_POLL_US);
}

static enum status drop(void *context, const struct peer_request *request, struct buffer *reply,
                        struct error *err)
{
    struct guests *guests = context;
    struct decoder in = decoder_of(request->body);
    (void)reply, (void)err;
    guest_free(tickets_withdraw(&guests->streams, decode_varint(&in)));
    return ST_OK;
}

static enum status pull(void *context, const struct peer_request *request, struct buffer *reply,
                        struct error *err)
{
    struct guests *guests = context;
    struct decoder in = decoder_of(request->body);
    struct guest *guest = tickets_hold(&guests->streams, decode_varint(&in));
    if (!guest)
        return error_set(err, ST_UNAVAILABLE, "the node that was answering has given up");
    struct exchange *exchange = &guest->local.exchange;
    local_pull(&guest->local);
    message_write_outcome(exchange, reply);
    buffer_add(reply, buffer_bytes(&exchange->request.response.body));
    tickets_return(&guests->streams, &guest->ticket);
    return ST_OK;
}

static void end_streams(struct guests *guests, int64_t idle_since_us)
{
    for (struct guest *guest; (guest = tickets_withdraw_idle(&guests->streams, idle_since_us));)
        guest_free(guest);
}

static void sweep(void *guests)
{
    end_streams(guests, clock_steady_us() - IDLE_S * INT64_C(1000000));
}

enum status guests_open(struct api *api, struct guests **opened, struct error *err)
{
    struct guests *guests = *opened = mem_zeroed(1, sizeof *guests);
    guests->api = api;
    peers_serve(api->db->store, CALL_RELAY, receive, guests);
    peers_serve(api->db->store, CALL_RELAY_PULL, pull, guests);
    peers_serve(api->db->store, CALL_RELAY_DROP, drop, guests);
    return ticker_start(&guests->sweeper, "guests", SWEEP_MS, sweep, guests, err);
}

void guests_close(struct guests *guests)
{
    if (!guests)
        return;
    ticker_stop(&guests->sweeper);
    end_streams(guests, INT64_MAX);
    free(guests);
}
