/* A call:   protocol 1 | procedure 1 | flags 1 | catalogue number | home | loan | sender, sized |
 *           audit note? | body
 * A reply:  status 1 | note was entered 1 | catalogue number | message and hint, sized | body */
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/pool.h"
#include "base/thread.h"
#include "store/audit/trail.h"
#include "store/peers/node.h"

enum { CALL_IS_BARE = 1, CALL_HAS_NOTE = 2 };
enum { FIRST_STEP_US = 500, LONGEST_STEP_US = 50000, SPAN_THREADS = 128, SPANS_WAITING = 8192 };

struct node_name node_name_of(struct bytes text)
{
    struct node_name name = {0};
    bytes_put((uint8_t *)name.text, bytes_at(text.data, MIN(text.len, sizeof name.text - 1)));
    return name;
}

struct peers *peers_new(const struct membership *membership)
{
    struct peers *peers = mem_alloc(sizeof *peers);
    *peers = (struct peers){.name = {"local"},
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .catalogue_changed = PTHREAD_COND_INITIALIZER};
    if (membership) {
        peers->transport = &membership->transport;
        peers->name = membership->node;
        peers->gate_passed_us = peers->merged_us = clock_steady_us();
        peers->changed_seq = mem_zeroed(HOME_END, sizeof *peers->changed_seq);
        peers->spans = pool_new("span", SPAN_THREADS, SPANS_WAITING);
        peers->settlers =
            pool_new("settler", (size_t)2 * REPLICAS_MAX, 0); /* an intent and a late entry */
    }
    return peers;
}

void peers_free(struct peers *peers)
{
    while (peers->replicas) {
        struct replica *replica = peers->replicas;
        peers->replicas = replica->next;
        buffer_free(&replica->epoch_ends);
        buffer_free(&replica->outgoing);
        buffer_free(&replica->audited.entries);
        free(replica);
    }
    map_free(&peers->routes);
    free(peers->changed_seq);
    free(peers);
}

void peers_serve(struct store *store, enum procedure procedure, peer_handler handler, void *context)
{
    store->peers->handlers[procedure].run = handler;
    store->peers->handlers[procedure].context = context;
}

enum status peers_malformed(struct error *err)
{
    return error_set(err, ST_DAMAGED, "a message between nodes is malformed");
}

bool store_is_clustered(const struct store *store)
{
    return store->is_clustered;
}

const struct node_name *peers_own_name(const struct store *store)
{
    return &store->peers->name;
}

bool peers_owns(struct store *store, uint32_t home)
{
    return !store->is_clustered || home == HOME_GLOBAL || replica_is_owned(replica_of(store, home));
}

bool peers_find_owner(struct store *store, uint32_t home, struct node_name *owner)
{
    const struct transport *transport = store->peers->transport;
    *owner = store->peers->name;
    return peers_owns(store, home) || transport->find_owner(transport->context, home, owner);
}

static _Thread_local enum { MAY_WAIT, MUST_NOT_WAIT, WOULD_HAVE_WAITED } leave;

void peers_forbid_waiting(void)
{
    leave = MUST_NOT_WAIT;
}

bool peers_allow_waiting(void)
{
    bool would_have = leave == WOULD_HAVE_WAITED;
    leave = MAY_WAIT;
    return would_have;
}

static bool ask_to_wait(void)
{
    if (leave != MAY_WAIT)
        leave = WOULD_HAVE_WAITED;
    return leave == MAY_WAIT;
}

struct backoff backoff_start(int64_t patience_us)
{
    return (struct backoff){clock_steady_us() + patience_us, FIRST_STEP_US};
}

bool backoff_wait(struct store *store, struct backoff *backoff)
{
    const struct transport *transport = store->peers->transport;
    int64_t now_us = clock_steady_us();
    if (!transport || now_us >= backoff->until_us || transport->is_stopping(transport->context) ||
        !ask_to_wait())
        return false;
    pool_stand_aside();
    /* The clock's last digits keep two rivals from staying in step. */
    usleep((useconds_t)(backoff->step_us / 2 + now_us % backoff->step_us));
    pool_step_back();
    backoff->step_us = MIN(2 * backoff->step_us, LONGEST_STEP_US);
    return true;
}

bool peers_is_ready(const struct store *store)
{
    return !store->is_clustered || clock_steady_us() < store->peers->ready_until_us;
}

void peers_set_ready(struct store *store, int64_t until_us)
{
    store->peers->ready_until_us = until_us;
}

bool peers_is_full(const struct store *store)
{
    return clock_steady_us() < store->peers->full_until_us;
}

/* Whoever hangs in a write or a sync that others depend on holds one of these two locks. */
bool peers_is_stuck(struct store *store)
{
    enum { GATE_STUCK_US = 6000000, CHECKPOINT_STUCK_US = 30000000 };
    struct peers *peers = store->peers;
    int64_t now_us = clock_steady_us();
    if (pthread_rwlock_trywrlock(&store->gate) == 0) {
        pthread_rwlock_unlock(&store->gate);
        peers->gate_passed_us = now_us;
    }
    if (pthread_mutex_trylock(&store->checkpoint_lock) == 0) {
        pthread_mutex_unlock(&store->checkpoint_lock);
        peers->merged_us = now_us;
    }
    return now_us - peers->gate_passed_us > GATE_STUCK_US ||
           now_us - peers->merged_us > CHECKPOINT_STUCK_US;
}

static enum status out_of_touch(struct store *store, struct error *err)
{
    error_set(err, ST_UNAVAILABLE, "node %s could not keep up with the cluster's catalogue",
              store->peers->name.text);
    return error_hint(err, "Send the request again shortly, or to another node.");
}

enum status peers_await_ready(struct store *store, struct error *err)
{
    for (struct backoff backoff = backoff_start(PEERS_PATIENCE_US); !peers_is_ready(store);)
        if (!backoff_wait(store, &backoff))
            return out_of_touch(store, err);
    return ST_OK;
}

uint64_t peers_catalogue_number(const struct store *store)
{
    return store->peers->catalogue_number;
}

void peers_note_catalogue(struct store *store, uint64_t number)
{
    struct peers *peers = store->peers;
    pthread_mutex_lock(&peers->lock);
    peers->catalogue_number = number;
    pthread_cond_broadcast(&peers->catalogue_changed);
    pthread_mutex_unlock(&peers->lock);
}

enum status peers_await_catalogue(struct store *store, uint64_t number, struct error *err)
{
    enum { STEP_MS = 100 };
    struct peers *peers = store->peers;
    if (peers->catalogue_number >= number)
        return ST_OK;
    int64_t until_us = clock_steady_us() + PEERS_PATIENCE_US;
    pthread_mutex_lock(&peers->lock);
    while (peers->catalogue_number < number && clock_steady_us() < until_us && ask_to_wait() &&
           !peers->transport->is_stopping(peers->transport->context))
        thread_wait_ms(&peers->catalogue_changed, &peers->lock, STEP_MS);
    pthread_mutex_unlock(&peers->lock);
    return peers->catalogue_number >= number ? ST_OK : out_of_touch(store, err);
}

/* One that is not ready may hold entries that the cluster has lost, for which nobody must wait. */
static uint64_t vouched_number(const struct store *store)
{
    return peers_is_ready(store) ? store->peers->catalogue_number : 0;
}

static enum status run_handler(enum procedure procedure, uint64_t loan,
                               struct peer_request *request, struct buffer *reply,
                               struct error *err)
{
    struct store *store = request->store;
    peer_handler handler = store->peers->handlers[procedure].run;
    void *context = store->peers->handlers[procedure].context;
    if (!handler || (request->home != HOME_END && !peers_owns(store, request->home)))
        return error_set(err, ST_ELSEWHERE, "its owner has changed");
    return loan ? loan_use(store, loan, handler, context, request, reply, err)
                : handler(context, request, reply, err);
}

static enum status answer(struct store *store, struct decoder *in, struct audit_note *note,
                          struct buffer *reply, struct error *err)
{
    uint64_t protocol = decode_be(in, 1);
    uint64_t procedure = decode_be(in, 1);
    uint64_t flags = decode_be(in, 1);
    uint64_t number = decode_varint(in);
    uint64_t home = decode_varint(in);
    uint64_t loan = decode_varint(in);
    struct node_name from = node_name_of(decode_sized(in));
    if (protocol != PEERS_PROTOCOL)
        return error_set(err, ST_NEWER_FORMAT, "node %s runs another version of suifang",
                         store->peers->name.text);
    if (flags & CALL_HAS_NOTE) {
        pthread_mutex_lock(&store->peers->lock);
        audit_note_read(in, &store->peers->routes, note);
        pthread_mutex_unlock(&store->peers->lock);
    }
    struct peer_request request = {store, &from, (uint32_t)home, decode_rest(in), NULL};
    if (in->failed || procedure >= PROCEDURE_COUNT || home > HOME_END)
        return peers_malformed(err);
    if (!(flags & CALL_IS_BARE) && (peers_await_ready(store, err) != ST_OK ||
                                    peers_await_catalogue(store, number, err) != ST_OK)) {
        /* Nothing has been done, so the caller can go to whoever takes over. */
        const struct transport *transport = store->peers->transport;
        if (transport->is_stopping(transport->context))
            return error_set(err, ST_ELSEWHERE, "the node is stopping");
        return err->status;
    }
    audit_note_switch(flags & CALL_HAS_NOTE ? note : NULL);
    enum status st = run_handler(procedure, loan, &request, reply, err);
    audit_note_switch(NULL);
    if (st == ST_OK && flags & CALL_HAS_NOTE && !note->is_recorded)
        audit_record(store, note);
    return st;
}

void peers_answer(struct store *store, struct bytes message, struct buffer *reply)
{
    struct decoder in = decoder_of(message);
    struct audit_note note = {0};
    struct buffer body = {0};
    struct error err = {0};
    enum status st = answer(store, &in, &note, &body, &err);
    buffer_add_byte(reply, (uint8_t)st);
    buffer_add_byte(reply, st == ST_OK && note.is_recorded);
    buffer_add_varint(reply, vouched_number(store));
    buffer_add_sized(reply, st == ST_OK ? BYTES_NONE : bytes_of(err.message));
    buffer_add_sized(reply, st == ST_OK ? BYTES_NONE : bytes_of(err.hint));
    buffer_add(reply, buffer_bytes(&body));
    buffer_free(&body);
    audit_note_free(&note);
}

static uint32_t home_of(const struct peer_call *call)
{
    return *call->node.text ? HOME_END : call->home;
}

static struct flight *send_to(struct store *store, const struct node_name *node,
                              const struct peer_call *call)
{
    const struct transport *transport = store->peers->transport;
    struct audit_note *note = call->with_note ? audit_note_current() : NULL;
    struct buffer message = {0};
    buffer_add_byte(&message, PEERS_PROTOCOL);
    buffer_add_byte(&message, (uint8_t)call->procedure);
    buffer_add_byte(&message, (call->is_bare ? CALL_IS_BARE : 0) | (note ? CALL_HAS_NOTE : 0));
    buffer_add_varint(&message, vouched_number(store));
    buffer_add_varint(&message, home_of(call));
    buffer_add_varint(&message, call->loan);
    buffer_add_sized(&message, bytes_of(store->peers->name.text));
    if (note)
        audit_note_write(note, &message);
    buffer_add(&message, call->body);
    struct flight *flight = transport->send(transport->context, node, buffer_bytes(&message));
    buffer_free(&message);
    return flight;
}

void peers_tell(struct store *store, const struct peer_call *call)
{
    struct buffer ignored = {0};
    if (!node_name_equal(&call->node, &store->peers->name)) {
        store->peers->transport->forget(send_to(store, &call->node, call));
        return;
    }
    struct peer_request request = {store, &call->node, HOME_END, call->body, NULL};
    (void)run_handler(call->procedure, 0, &request, &ignored, &(struct error){0});
    buffer_free(&ignored);
}

/* Leaves it in flight; or ST_OK, to be run here; or ST_ELSEWHERE, with nowhere to go. */
static void start(struct store *store, struct peer_call *call)
{
    struct node_name node = call->node;
    call->result.status = ST_OK;
    call->reply.len = 0;
    if (!*node.text && !peers_find_owner(store, call->home, &node))
        error_set(&call->result, ST_ELSEWHERE, "it has no owner");
    else if (!store->is_clustered || node_name_equal(&node, &store->peers->name))
        return;
    else if (ask_to_wait())
        call->flight = send_to(store, &node, call);
    else
        error_set(&call->result, ST_ELSEWHERE, "this thread may not wait");
}

static enum status run_here(struct store *store, struct peer_call *call)
{
    struct peer_request request = {store, &store->peers->name, home_of(call), call->body,
                                   call->own_snapshot};
    struct audit_note *note = audit_note_current();
    audit_note_switch(call->with_note ? note : NULL);
    enum status st =
        run_handler(call->procedure, call->loan, &request, &call->reply, &call->result);
    audit_note_switch(note);
    return st;
}

static enum status land(struct store *store, struct peer_call *call)
{
    struct flight *flight = call->flight;
    struct error *err = &call->result;
    call->flight = NULL;
    pool_stand_aside();
    enum status st = store->peers->transport->receive(flight, &call->reply, err);
    pool_step_back();
    if (st != ST_OK)
        return st;
    struct decoder in = decoder_of(buffer_bytes(&call->reply));
    uint64_t status = decode_be(&in, 1);
    bool was_entered = decode_be(&in, 1);
    uint64_t number = decode_varint(&in);
    struct bytes message = decode_sized(&in);
    struct bytes hint = decode_sized(&in);
    if (in.failed || status >= ST_COUNT)
        return peers_malformed(err);
    error_set(err, (enum status)status, "%.*s", BYTES_ARGS(message));
    error_hint(err, "%.*s", BYTES_ARGS(hint));
    memmove(call->reply.data, in.at, in.left);
    call->reply.len = in.left;
    if (was_entered && audit_note_current())
        audit_note_mark_recorded(audit_note_current());
    if (!call->is_bare && peers_await_catalogue(store, number, err) != ST_OK)
        return err->status;
    return (enum status)status;
}

static void give_up(struct store *store, struct peer_call *call)
{
    struct error *err = &call->result;
    if (*call->node.text)
        error_prefix(err, "could not use node %s", call->node.text);
    else if (call->home < PATIENT_HOMES)
        error_prefix(err, "could not use shard %u",
                     store->is_clustered ? replica_of(store, call->home)->name.id : 0);
    else
        error_prefix(err, "could not use the %s",
                     call->home == HOME_AUDIT ? "audit trail" : "catalogue");
    err->status = ST_UNAVAILABLE;
    error_hint(err, "Send the request again shortly. A repeat is harmless.");
}

static bool needs_owner(const struct peer_call *call)
{
    return call->result.status == ST_ELSEWHERE && !*call->node.text;
}

/* This node's own share is done while the others are at work. */
static bool make_round(struct store *store, struct peer_call *calls, size_t count, bool is_first)
{
    bool *is_here = mem_zeroed(count, sizeof *is_here);
    for (size_t i = 0; i < count; i++) {
        if (is_first || needs_owner(&calls[i])) {
            start(store, &calls[i]);
            is_here[i] = !calls[i].flight && calls[i].result.status == ST_OK;
        }
    }
    for (size_t i = 0; i < count; i++)
        if (is_here[i])
            calls[i].result.status = run_here(store, &calls[i]);
    free(is_here);
    bool is_done = true;
    for (size_t i = 0; i < count; i++) {
        if (calls[i].flight)
            calls[i].result.status = land(store, &calls[i]);
        is_done &= !needs_owner(&calls[i]);
    }
    return is_done;
}

enum status peers_call(struct store *store, struct peer_call *calls, size_t count,
                       struct error *err)
{
    struct backoff backoff = backoff_start(PEERS_PATIENCE_US);
    for (bool is_first = true;
         !make_round(store, calls, count, is_first) && backoff_wait(store, &backoff);)
        is_first = false;
    enum status st = ST_OK;
    for (size_t i = 0; i < count; i++) {
        if (calls[i].result.status == ST_ELSEWHERE)
            give_up(store, &calls[i]);
        if (st == ST_OK && (st = calls[i].result.status) != ST_OK)
            *err = calls[i].result;
    }
    return st;
}

struct peer_calls peers_calls_to_others(struct store *store, const struct peer_call *call,
                                        bool only_owners)
{
    const struct transport *transport = store->peers->transport;
    struct node_name nodes[NODES_MAX];
    size_t count = transport ? transport->list_others(transport->context, only_owners, nodes) : 0;
    struct peer_call *each = mem_resize(NULL, count + 1, sizeof *each); /* with room for this one */
    for (size_t i = 0; i < count; i++) {
        each[i] = *call;
        each[i].node = nodes[i];
    }
    return (struct peer_calls){each, count};
}

struct peer_calls peers_calls_to_all(struct store *store, const struct peer_call *call)
{
    struct peer_calls calls = peers_calls_to_others(store, call, false);
    calls.each[calls.count] = *call;
    calls.each[calls.count++].node = store->peers->name;
    return calls;
}

void peer_calls_free(struct peer_calls *calls)
{
    for (size_t i = 0; i < calls->count; i++)
        buffer_free(&calls->each[i].reply);
    free(calls->each);
    *calls = (struct peer_calls){0};
}
