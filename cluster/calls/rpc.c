#include "cluster/calls/rpc.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/pool.h"
#include "base/thread.h"
#include "records/audit/trail.h"
#include "store/peers/node.h"

enum { CALL_IS_BARE = 1, CALL_HAS_NOTE = 2 };
enum { FIRST_STEP_US = 500, LONGEST_STEP_US = 50000 };

struct backoff backoff_start(int64_t patience_us)
{
    return (struct backoff){clock_steady_us() + patience_us, FIRST_STEP_US};
}

bool backoff_wait(struct store *store, struct backoff *backoff)
{
    int64_t now_us = clock_steady_us();
    if (now_us >= backoff->until_us || store->peers->cluster->leaving || !peers_ask_to_wait())
        return false;
    pool_stand_aside();
    /* The clock's last digits keep two rivals from staying in step. */
    usleep((useconds_t)(backoff->step_us / 2 + now_us % backoff->step_us));
    pool_step_back();
    backoff->step_us = MIN(2 * backoff->step_us, LONGEST_STEP_US);
    return true;
}

static enum status out_of_touch(struct store *store, struct error *err)
{
    error_set(err, ST_UNAVAILABLE, "node %s could not keep up with the cluster's catalogue",
              store->peers->name.text);
    return error_hint(err, "Send the request again shortly, or to another node.");
}

enum status rpc_await_ready(struct store *store, struct error *err)
{
    for (struct backoff backoff = backoff_start(PEERS_PATIENCE_US); !peers_is_ready(store);)
        if (!backoff_wait(store, &backoff))
            return out_of_touch(store, err);
    return ST_OK;
}

enum status rpc_await_catalogue(struct store *store, uint64_t number, struct error *err)
{
    enum { STEP_MS = 100 };
    struct peers *peers = store->peers;
    if (peers->catalogue_number >= number)
        return ST_OK;
    int64_t until_us = clock_steady_us() + PEERS_PATIENCE_US;
    pthread_mutex_lock(&peers->lock);
    while (peers->catalogue_number < number && clock_steady_us() < until_us &&
           peers_ask_to_wait() && !peers->cluster->leaving)
        thread_wait_ms(&peers->catalogue_changed, &peers->lock, STEP_MS);
    pthread_mutex_unlock(&peers->lock);
    return peers->catalogue_number >= number ? ST_OK : out_of_touch(store, err);
}

/* One that is not ready may hold entries that the cluster has lost, for which nobody must wait. */
static uint64_t vouched_number(const struct store *store)
{
    return peers_is_ready(store) ? store->peers->catalogue_number : 0;
}

static enum status answer(struct cluster *cluster, struct decoder *in, struct audit_note *note,
                          struct buffer *reply, struct error *err)
{
    struct store *store = cluster->store;
    uint64_t protocol = decode_be(in, 1);
    uint64_t procedure = decode_be(in, 1);
    uint64_t flags = decode_be(in, 1);
    uint64_t number = decode_varint(in);
    uint64_t home = decode_varint(in);
    uint64_t handle = decode_varint(in);
    struct node_name from = node_name_of(decode_sized(in));
    if (protocol != PEERS_PROTOCOL)
        return error_set(err, ST_NEWER_FORMAT, "node %s runs another version of suifang",
                         store->peers->name.text);
    if (flags & CALL_HAS_NOTE) {
        pthread_mutex_lock(&cluster->lock);
        audit_note_read(in, &cluster->routes, note);
        pthread_mutex_unlock(&cluster->lock);
    }
    struct peer_request request = {store, &from, (uint32_t)home, decode_rest(in), .object = NULL};
    if (in->failed || procedure >= PROCEDURE_COUNT || home > HOME_END)
        return peers_malformed(err);
    if (!(flags & CALL_IS_BARE) && (rpc_await_ready(store, err) != ST_OK ||
                                    rpc_await_catalogue(store, number, err) != ST_OK)) {
        /* Nothing has been done, so the caller can go to whoever takes over. */
        if (cluster->leaving)
            return error_set(err, ST_ELSEWHERE, "the node is stopping");
        return err->status;
    }
    if (procedure == CALL_RELEASE_HANDLE) {
        handles_release(cluster, handle);
        return ST_OK;
    }
    if (handles_hold(cluster, handle, &request.object, err) != ST_OK)
        return err->status;
    audit_note_switch(flags & CALL_HAS_NOTE ? note : NULL);
    enum status st = peers_handle(procedure, &request, reply, err);
    audit_note_switch(NULL);
    handles_return(cluster, handle);
    if (st == ST_OK && flags & CALL_HAS_NOTE && !note->is_recorded)
        audit_record(store, note);
    return st;
}

void rpc_answer(void *context, struct bytes message, struct buffer *reply)
{
    struct cluster *cluster = context;
    struct decoder in = decoder_of(message);
    struct audit_note note = {0};
    struct buffer body = {0};
    struct error err = {0};
    enum status st = answer(cluster, &in, &note, &body, &err);
    buffer_add_byte(reply, st == ST_OK && note.is_recorded);
    buffer_add_varint(reply, vouched_number(cluster->store));
    peers_write_status(st, &err, reply);
    buffer_add(reply, buffer_bytes(&body));
    buffer_free(&body);
    audit_note_free(&note);
}

static struct flight *send_to(struct store *store, const struct node_name *node,
                              const struct peer_call *call)
{
    struct audit_note *note = call->with_note ? audit_note_current() : NULL;
    struct buffer message = {0};
    buffer_add_byte(&message, PEERS_PROTOCOL);
    buffer_add_byte(&message, (uint8_t)call->procedure);
    buffer_add_byte(&message, (call->is_bare ? CALL_IS_BARE : 0) | (note ? CALL_HAS_NOTE : 0));
    buffer_add_varint(&message, vouched_number(store));
    buffer_add_varint(&message, *call->node.text ? HOME_END : call->home);
    buffer_add_varint(&message, call->handle);
    buffer_add_sized(&message, bytes_of(store->peers->name.text));
    if (note)
        audit_note_write(note, &message);
    buffer_add(&message, call->body);
    struct flight *flight = bus_send(store->peers->cluster->bus, node, buffer_bytes(&message));
    buffer_free(&message);
    return flight;
}

void rpc_release(struct store *store, const struct node_name *node, uint64_t handle)
{
    struct peer_call call = {CALL_RELEASE_HANDLE, *node, .handle = handle, .is_bare = true};
    if (node_name_equal(node, &store->peers->name))
        handles_release(store->peers->cluster, handle);
    else
        bus_forget(send_to(store, node, &call));
}

/* Leaves it in flight; or ST_OK, to be run here; or ST_ELSEWHERE, with nowhere to go. */
static void start(struct store *store, struct peer_call *call)
{
    struct node_name node = call->node;
    call->result.status = ST_OK;
    call->reply.len = 0;
    if (!*node.text && !peers_find_owner(store, call->home, &node))
        error_set(&call->result, ST_ELSEWHERE, "it has no owner");
    else if (node_name_equal(&node, &store->peers->name))
        return;
    else if (peers_ask_to_wait())
        call->flight = send_to(store, &node, call);
    else
        error_set(&call->result, ST_ELSEWHERE, "this thread may not wait");
}

static enum status run_here(struct store *store, struct peer_call *call)
{
    void *object = NULL;
    if (handles_hold(store->peers->cluster, call->handle, &object, &call->result) != ST_OK)
        return call->result.status;
    enum status st = peers_call_here(store, call, object);
    handles_return(store->peers->cluster, call->handle);
    return st;
}

static enum status receive(struct store *store, struct peer_call *call)
{
    struct flight *flight = call->flight;
    struct error *err = &call->result;
    call->flight = NULL;
    pool_stand_aside();
    enum status st = bus_receive(flight, &call->reply, err);
    pool_step_back();
    if (st != ST_OK)
        return st;
    struct decoder in = decoder_of(buffer_bytes(&call->reply));
    bool was_entered = decode_be(&in, 1);
    uint64_t number = decode_varint(&in);
    st = peers_read_status(&in, err);
    if (in.failed)
        return st;
    memmove(call->reply.data, in.at, in.left);
    call->reply.len = in.left;
    if (was_entered && audit_note_current())
        audit_note_mark_recorded(audit_note_current());
    if (!call->is_bare && rpc_await_catalogue(store, number, err) != ST_OK)
        return err->status;
    return st;
}

static void give_up(struct store *store, struct peer_call *call)
{
    struct error *err = &call->result;
    if (*call->node.text)
        error_prefix(err, "could not use node %s", call->node.text);
    else if (call->home < PATIENT_HOMES)
        error_prefix(err, "could not use shard %u", replica_of(store, call->home)->name.id);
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
            calls[i].result.status = receive(store, &calls[i]);
        is_done &= !needs_owner(&calls[i]);
    }
    return is_done;
}

void rpc_call(struct store *store, struct peer_call *calls, size_t count)
{
    struct backoff backoff = backoff_start(PEERS_PATIENCE_US);
    for (bool is_first = true;
         !make_round(store, calls, count, is_first) && backoff_wait(store, &backoff);)
        is_first = false;
    for (size_t i = 0; i < count; i++)
        if (calls[i].result.status == ST_ELSEWHERE)
            give_up(store, &calls[i]);
}
