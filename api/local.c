#include "api/local.h"

#include <errno.h>
#include <unistd.h>

#define PIECE_BYTES (256 * KIB)

void local_wake(struct exchange *exchange)
{
    sem_post(&((struct local_exchange *)exchange)->woken);
}

static enum status read_piece(struct exchange *exchange, struct bytes *piece, struct error *err)
{
    struct local_exchange *local = (struct local_exchange *)exchange;
    if (exchange->request.body_fd < 0) {
        *piece = local->unread;
        local->unread = BYTES_NONE;
        return ST_OK;
    }
    uint8_t *room = buffer_reserve(&local->piece, PIECE_BYTES);
    ssize_t got = TEMP_FAILURE_RETRY(read(exchange->request.body_fd, room, PIECE_BYTES));
    if (got < 0)
        return error_from_errno(err, errno, "could not read the input");
    *piece = bytes_at(room, (size_t)got);
    return ST_OK;
}

static void receive_body(struct exchange *exchange)
{
    while (exchange->status == ST_OK) {
        struct bytes piece = BYTES_NONE;
        exchange->status = exchange->carrier->read(exchange, &piece, &exchange->error);
        if (!piece.len)
            break;
        dispatch_receive(exchange, piece);
    }
    exchange->request.body_fd = -1;
}

static void await_step(struct local_exchange *local)
{
    dispatch_launch(&local->exchange);
    TEMP_FAILURE_RETRY(sem_wait(&local->woken));
}

static void run_steps(struct local_exchange *local)
{
    while (!dispatch_advance(&local->exchange))
        await_step(local);
}

void local_start(struct local_exchange *local, struct api *api)
{
    static const struct carrier carrier = {local_wake, read_piece};
    *local = (struct local_exchange){
        .exchange = {.request = {.api = api, .body_fd = -1}, .carrier = &carrier}};
    sem_init(&local->woken, 0, 0);
}

void local_answer(struct local_exchange *local)
{
    while (!dispatch_begin(&local->exchange))
        await_step(local);
    if (!dispatch_is_upload(&local->exchange))
        receive_body(&local->exchange);
    run_steps(local);
}

void local_pull(struct local_exchange *local)
{
    dispatch_pull(&local->exchange);
    run_steps(local);
}

void local_end(struct local_exchange *local)
{
    dispatch_end(&local->exchange);
    buffer_free(&local->piece);
    sem_destroy(&local->woken);
}

static enum status deliver(struct local_exchange *local, const struct local_call *call,
                           struct error *err)
{
    struct exchange *exchange = &local->exchange;
    const struct response *response = &exchange->request.response;
    *call->status = response->status;
    while (response->body.len) {
        if (call->receive(call->context, buffer_bytes(&response->body), err) != ST_OK)
            return err->status;
        if (!response->next_piece)
            break;
        local_pull(local);
        if (exchange->status != ST_OK) {
            *err = exchange->error;
            return error_prefix(err, "the output was cut short");
        }
    }
    return ST_OK;
}

enum status local_send(struct api *api, const struct local_call *call, struct error *err)
{
    struct local_exchange local;
    struct exchange *exchange = &local.exchange;
    local_start(&local, api);
    local.unread = call->body;
    exchange->from_owner = true;
    exchange->target = call->target;
    exchange->headers = call->headers;
    exchange->header_count = call->header_count;
    exchange->request.method = call->method;
    exchange->request.body_bytes = call->body_fd < 0 ? (int64_t)call->body.len : -1;
    exchange->request.body_fd = call->body_fd;
    local_answer(&local);
    enum status st = deliver(&local, call, err);
    local_end(&local);
    return st;
}
