#include "api/dispatch.h"

#include <pthread.h>

#include "api/address.h"
#include "api/admission.h"
#include "api/audit.h"
#include "api/language.h"
#include "api/monitor/request_log.h"
#include "api/monitor/traffic.h"
#include "api/problem.h"
#include "api/relay.h"
#include "api/routes.h"
#include "api/staff/sessions.h"
#include "base/clock.h"
#include "base/pool.h"

/* A connection's thread serves many callers, so an inline step must be short. A larger body than
 * this is read on a worker. So are a caller's requests after one that was slow, for this many times
 * as long as it took. */
#define INLINE_BODY_BYTES (8 * KIB)
enum { INLINE_SLOW_US = 500, INLINE_REST_FACTOR = 8, INLINE_REST_MAX_US = 1000000 };

#define DISK_LOOK_BYTES (64 * MIB) /* of an upload, between looks at the free space */

struct release {
    void (*run)(void *);
    void *thing;
    struct release *earlier;
};

void dispatch_refuse(struct exchange *exchange, enum status status, const char *message)
{
    if (exchange->status == ST_OK)
        exchange->status = error_set(&exchange->error, status, "%s", message);
}

/* Memory is taken before a body comes, so that one which would not fit is never sent. Large bodies
 * take theirs one at a time, or several could pass the check on the strength of the same room. */
static enum status reserve_body(struct exchange *exchange, size_t more_bytes, struct error *err)
{
    static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
    struct buffer *body = &exchange->request.body;
    if (body->len + more_bytes < body->capacity)
        return ST_OK;
    size_t growth = MAX(more_bytes, body->capacity);
    bool is_large = growth >= SMALL_REQUEST_BYTES;
    if (is_large)
        pthread_mutex_lock(&one_at_a_time);
    struct allowance *outer = allowance_switch(&exchange->allowance);
    enum status st = allowance_check_room(growth, err);
    if (st == ST_OK)
        buffer_reserve(body, more_bytes);
    allowance_switch(outer);
    if (is_large)
        pthread_mutex_unlock(&one_at_a_time);
    return st;
}

static void drop_body(struct exchange *exchange, struct buffer *body)
{
    struct allowance *outer = allowance_switch(&exchange->allowance);
    buffer_free(body);
    allowance_switch(outer);
}

/* An upload goes to a file, unless it is one already. Its bytes are drawn as they come. */
static enum status reserve_upload(struct exchange *exchange, struct error *err)
{
    struct allowance *allowance = &exchange->allowance;
    size_t declared = (size_t)MAX(exchange->request.body_bytes, 0);
    budget_follow_disk(store_folder(exchange->request.db->store));
    if (allowance_take(allowance, RESOURCE_DISK, declared, err) != ST_OK)
        return err->status;
    allowance_give_back(allowance, RESOURCE_DISK, declared);
    return allowance_take(allowance, RESOURCE_DESCRIPTORS, 1, err);
}

static _Atomic int64_t *off_inline_until_us(const struct exchange *exchange)
{
    struct api *api = exchange->request.api;
    return &api->off_inline_until_us[exchange->allowance.caller %
                                     COUNT_OF(api->off_inline_until_us)];
}

static enum run worker_for(const struct request *request)
{
    return request->method == METHOD_GET ? RUN_QUERY : RUN_WRITE;
}

static enum status await_ready(struct request *request, struct error *err)
{
    return peers_await_ready(request->db->store, err);
}

static enum status start_at_site(struct request *request, struct error *err)
{
    uint32_t home = relay_home_of_route(request);
    if (home != HOME_END && relay_is_needed(request, home))
        return relay_to_home(request, home, err);
    if (request->route->run == exchange_of(request)->step_run)
        return request->route->handler(request, err);
    return request_move(request, request->route->run, request->route->handler);
}

/* False if it is worth waiting for the node to be ready. */
static bool admit(struct exchange *exchange)
{
    if (exchange->request.api->stopping)
        dispatch_refuse(exchange, ST_BUSY, "the server is stopping");
    if (exchange->status != ST_OK)
        return true;
    exchange->status = admission_decide(exchange, &exchange->error);
    if (exchange->status != ST_UNAVAILABLE || exchange->was_held ||
        exchange->request.api->is_starting)
        return true;
    exchange->was_held = true;
    exchange->status = request_move(&exchange->request, RUN_RELAY, await_ready);
    return false;
}

bool dispatch_begin(struct exchange *exchange)
{
    struct request *request = &exchange->request;
    if (!exchange->hops && !exchange->was_held) {
        traffic_begin(exchange);
        address_follow_proxies(exchange);
    }
    request->db = request->api->db;
    request->response.status = 200;
    request->response.content_type = "application/json";
    if (!admit(exchange))
        return false;
    audit_begin_request(exchange);
    exchange->allowance.caller =
        request->role == ROLE_NONE ? CALLER_UNKNOWN : request->scope.author;
    if (exchange->status != ST_OK)
        return true;
    exchange->step = request->route->handler;
    exchange->step_run = request->route->run;
    if (request->api->relay && request->route->site != AT_ANY_NODE) {
        exchange->step = start_at_site;
        exchange->step_run = dispatch_is_upload(exchange) ? RUN_UPLOAD : RUN_INLINE;
    }
    if (dispatch_is_upload(exchange))
        exchange->status = reserve_upload(exchange, &exchange->error);
    else if (request->body_bytes > 0)
        exchange->status = reserve_body(exchange, (size_t)request->body_bytes, &exchange->error);
    return true;
}

bool dispatch_is_upload(const struct exchange *exchange)
{
    return exchange->status == ST_OK && exchange->request.route->run == RUN_UPLOAD;
}

void dispatch_receive(struct exchange *exchange, struct bytes piece)
{
    struct request *request = &exchange->request;
    if (exchange->status != ST_OK)
        return;
    exchange->received_bytes += piece.len;
    exchange->status =
        admission_check_size(request->route, exchange->received_bytes, &exchange->error);
    if (exchange->status == ST_OK)
        exchange->status = reserve_body(exchange, piece.len, &exchange->error);
    if (exchange->status == ST_OK)
        buffer_add(&request->body, piece);
    else
        drop_body(exchange, &request->body);
}

enum status request_read(struct request *request, struct bytes *piece, struct error *err)
{
    struct exchange *exchange = exchange_of(request);
    if (request->api->stopping)
        return error_set(err, ST_BUSY, "the server is stopping");
    if (exchange->carrier->read(exchange, piece, err) != ST_OK ||
        token_check_unchanged(request->token, err) != ST_OK)
        return err->status;
    exchange->received_bytes += piece->len;
    if (exchange->received_bytes % DISK_LOOK_BYTES < piece->len)
        budget_follow_disk(store_folder(request->db->store));
    if (admission_check_size(request->route, exchange->received_bytes, err) != ST_OK)
        return err->status;
    return allowance_take(&exchange->allowance, RESOURCE_DISK, piece->len, err);
}

enum status request_move(struct request *request, enum run run, route_handler *then)
{
    exchange_of(request)->step = then;
    exchange_of(request)->step_run = run;
    return ST_OK;
}

bool request_is_inline(const struct request *request)
{
    return exchange_of(request)->step_run == RUN_INLINE;
}

static enum status decide_commit(void *context, struct txn *txn, struct error *err)
{
    struct exchange *exchange = context;
    return exchange->decide(exchange->decide_context, txn, err);
}

static void finish_commit(void *context, const struct error *err)
{
    struct exchange *exchange = context;
    exchange->decide = NULL;
    if (err) {
        exchange->error = *err;
        exchange->status = err->status;
    }
    exchange->carrier->wake(exchange);
}

enum status request_commit(struct request *request, commit_decide decide, void *context,
                           size_t commit_bytes, route_handler *then)
{
    struct exchange *exchange = exchange_of(request);
    exchange->decide = decide;
    exchange->decide_context = context;
    exchange->commit.decide = decide_commit;
    exchange->commit.done = finish_commit;
    exchange->commit.context = exchange;
    exchange->commit.note = &exchange->note;
    exchange->commit.bytes = commit_bytes;
    exchange->commit.allowance = &exchange->allowance;
    return request_move(request, RUN_INLINE, then);
}

static void run_step(struct exchange *exchange)
{
    route_handler *step = exchange->step;
    exchange->step = NULL;
    exchange->has_run = true;
    struct audit_note *outer = audit_note_switch(&exchange->note);
    struct allowance *outer_allowance = allowance_switch(&exchange->allowance);
    /* A body may come long after its headers were admitted, and a download may last for hours. */
    if (step == exchange->request.route->handler || exchange->answered)
        exchange->status = token_check_unchanged(exchange->request.token, &exchange->error);
    if (exchange->status == ST_OK)
        exchange->status = step(&exchange->request, &exchange->error);
    allowance_switch(outer_allowance);
    audit_note_switch(outer);
}

/* In a cluster, whether a step needs another node is found out by trying it. */
static void run_step_inline(struct exchange *exchange)
{
    struct request *request = &exchange->request;
    if (!request->api->relay) {
        run_step(exchange);
        return;
    }
    route_handler *step = exchange->step;
    void *state = request->state;
    struct audit_note note = exchange->note;
    size_t header_count = request->response.header_count;
    size_t body_bytes = request->response.body.len;
    peers_forbid_waiting();
    run_step(exchange);
    if (!peers_allow_waiting())
        return;
    audit_note_rewind(&exchange->note, &note);
    exchange->decide = NULL;
    exchange->blamed.len = request->problem_members.len = 0;
    request->state = state;
    request->response.header_count = header_count;
    request->response.body.len = body_bytes;
    exchange->status = request_move(request, worker_for(request), step);
}

/* Runs a request's first step, or sends it to a worker. */
static void start_inline(struct exchange *exchange)
{
    struct request *request = &exchange->request;
    _Atomic int64_t *resting_until_us = off_inline_until_us(exchange);
    int64_t started_us = clock_steady_us();
    if (request->body.len > INLINE_BODY_BYTES || started_us < *resting_until_us) {
        exchange->step_run = worker_for(request);
        return;
    }
    run_step_inline(exchange);
    int64_t took_us = clock_steady_us() - started_us;
    if (took_us > INLINE_SLOW_US)
        *resting_until_us = started_us + MIN(took_us * INLINE_REST_FACTOR, INLINE_REST_MAX_US);
}

static bool has_deadline(const struct exchange *exchange)
{
    return exchange->step_run == RUN_QUERY || exchange->step_run == RUN_ANALYSIS;
}

static void run_step_on_worker(void *context)
{
    struct exchange *exchange = context;
    if (exchange->request.api->stopping && exchange->step_run != RUN_WRITE)
        dispatch_refuse(exchange, ST_BUSY, "the server is stopping");
    else if (exchange->allowance.is_abandoned && !exchange->has_run)
        dispatch_refuse(exchange, ST_BUSY, "the client has gone");
    else if (has_deadline(exchange) && clock_steady_us() > exchange->allowance.deadline_us)
        dispatch_refuse(exchange, ST_BUSY, "the query waited too long for a worker");
    else if (exchange->step_run == RUN_RELAY && clock_steady_us() > exchange->queued_until_us)
        dispatch_refuse(exchange, ST_UNAVAILABLE, "the request waited too long for another node");
    else
        run_step(exchange);
    exchange->carrier->wake(exchange);
}

/* Those who are signing in take turns by known device or else by network, so that one flood cannot
 * keep the rest out. A flood from many networks still leaves room for known devices. */
static int64_t turn_taker(const struct exchange *exchange)
{
    if (exchange->step_run != RUN_PASSWORD || exchange->allowance.caller != CALLER_UNKNOWN)
        return exchange->allowance.caller;
    uint32_t account = sessions_recognise_device(&exchange->request, 0);
    return account ? account : POOL_STRANGER | address_network(&exchange->address);
}

void dispatch_launch(struct exchange *exchange)
{
    struct request *request = &exchange->request;
    if (exchange->decide) {
        commit_submit(request->db->store, &exchange->commit);
        return;
    }
    struct pool *pool = request->api->pools[exchange->step_run];
    if (exchange->step_run == RUN_RELAY) {
        exchange->queued_until_us = clock_steady_us() + PEERS_PATIENCE_US;
        pool = exchange->lane ? exchange->lane : pool;
    }
    struct allowance *allowance = &exchange->allowance;
    allowance->deadline_us =
        has_deadline(exchange) ? clock_steady_us() + (int64_t)QUERY_DEADLINE_MS * 1000 : 0;
    bool may_be_long = exchange->step_run == RUN_ANALYSIS || exchange->step_run == RUN_STREAM;
    allowance->stopping = may_be_long ? &request->api->stopping : NULL;
    struct error err;
    if (pool_submit_for(pool, turn_taker(exchange), run_step_on_worker, exchange, &err) != ST_OK)
        finish_commit(exchange, &err);
}

static enum status pull_piece(struct request *request, struct error *err)
{
    struct response *response = &request->response;
    struct exchange *exchange = exchange_of(request);
    /* Any stream may keep a file open for as long as its client takes. */
    if (!exchange->answered &&
        allowance_take(&exchange->allowance, RESOURCE_DESCRIPTORS, 1, err) != ST_OK)
        return err->status;
    return response->next_piece(response->stream, &response->body, err);
}

void dispatch_pull(struct exchange *exchange)
{
    exchange->request.response.body.len = 0;
    exchange->step = pull_piece;
    exchange->step_run = RUN_STREAM;
}

void response_stream(struct request *request, response_piece next_piece, void *context,
                     int64_t total_bytes)
{
    request->response.next_piece = next_piece;
    request->response.stream = context;
    request->response.stream_bytes = total_bytes;
    dispatch_pull(exchange_of(request));
}

/* Every request that is answered passes here once, just before its response leaves. */
static void observe(const struct exchange *exchange)
{
    int64_t elapsed_us = exchange->answered_us - exchange->begun_us;
    traffic_count_answer(exchange, elapsed_us);
    request_log_answer(exchange, elapsed_us);
}

/* A response is held until its client has read it, however slowly. Only a read can be taken back: a
 * write has happened, and its client must learn how. */
static void weigh_response(struct exchange *exchange)
{
    struct request *request = &exchange->request;
    drop_body(exchange, &request->body);
    exchange->allowance.deadline_us = 0;
    if (exchange->status == ST_OK && request->method == METHOD_GET) {
        struct allowance *outer = allowance_switch(&exchange->allowance);
        exchange->status = allowance_check(&exchange->error);
        allowance_switch(outer);
    }
    if (exchange->status != ST_OK)
        drop_body(exchange, &request->response.body);
}

static void answer(struct exchange *exchange)
{
    weigh_response(exchange);
    if (exchange->status != ST_OK && !exchange->hops)
        problem_respond(exchange);
    if (!exchange->hops)
        language_translate_response(&exchange->request);
    exchange->answered = true;
    exchange->answered_us = clock_steady_us();
    audit_end_request(exchange);
    if (!exchange->hops)
        observe(exchange);
}

bool dispatch_advance(struct exchange *exchange)
{
    while (exchange->status == ST_OK && exchange->step) {
        if (exchange->decide || exchange->step_run != RUN_INLINE)
            return false;
        if (exchange->has_run)
            run_step_inline(exchange);
        else
            start_inline(exchange);
    }
    if (!exchange->answered) {
        answer(exchange);
    } else if (exchange->status != ST_OK) {
        exchange->request.response.body.len = 0;
        if (!exchange->hops)
            request_log_cut_short(exchange);
    } else if (!exchange->hops) {
        traffic_count_piece(exchange);
    }
    return true;
}

void request_on_end(struct request *request, void (*release)(void *), void *thing)
{
    struct exchange *exchange = exchange_of(request);
    struct release *added = arena_alloc(&request->arena, sizeof *added);
    *added = (struct release){release, thing, exchange->releases};
    exchange->releases = added;
}

void dispatch_end(struct exchange *exchange)
{
    struct request *request = &exchange->request;
    for (struct release *release = exchange->releases; release; release = release->earlier)
        release->run(release->thing);
    audit_end_request(exchange);
    audit_note_free(&exchange->note);
    buffer_free(&exchange->blamed);
    buffer_free(&request->problem_members);
    buffer_free(&request->response.body);
    buffer_free(&request->body);
    arena_free(&request->arena);
    allowance_end(&exchange->allowance);
}
