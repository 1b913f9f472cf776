#include <stdlib.h>

#include "base/clock.h"
#include "base/pool.h"
#include "store/notes.h"
#include "store/peers/node.h"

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
        peers->hooks = membership->hooks;
        peers->cluster = membership->cluster_state;
        peers->name = membership->node;
        peers->gate_passed_us = peers->merged_us = clock_steady_us();
        peers->changed_seq = mem_zeroed(HOME_END, sizeof *peers->changed_seq);
        peers->finishers = pool_new("late", REPLICAS_MAX, REPLICAS_MAX);
    }
    return peers;
}

void peers_stop(struct store *store)
{
    struct peers *peers = store->peers;
    if (peers->hooks)
        peers->hooks->close(store);
    pthread_mutex_lock(&peers->lock);
    struct pool *finishers = peers->finishers;
    peers->finishers = NULL;
    pthread_mutex_unlock(&peers->lock);
    pool_free(finishers);
}

void peers_free(struct peers *peers)
{
    while (peers->replicas) {
        struct replica *replica = peers->replicas;
        peers->replicas = replica->next;
        buffer_free(&replica->epoch_ends);
        buffer_free(&replica->outgoing);
        free(replica);
    }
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

void peers_write_status(enum status st, const struct error *err, struct buffer *out)
{
    buffer_add_varint(out, st);
    buffer_add_sized(out, st == ST_OK ? BYTES_NONE : bytes_of(err->message));
    buffer_add_sized(out, st == ST_OK ? BYTES_NONE : bytes_of(err->hint));
}

enum status peers_read_status(struct decoder *in, struct error *err)
{
    enum status st = (enum status)decode_below(in, ST_COUNT);
    struct bytes message = decode_sized(in);
    struct bytes hint = decode_sized(in);
    if (in->failed)
        return peers_malformed(err);
    if (st == ST_OK)
        return st;
    error_set(err, st, "%.*s", BYTES_ARGS(message));
    return error_hint(err, "%.*s", BYTES_ARGS(hint));
}

const struct cluster_hooks *peers_hooks(const struct store *store)
{
    return store->peers->hooks;
}

struct cluster *peers_cluster(const struct store *store)
{
    return store->peers->cluster;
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
    *owner = store->peers->name;
    return peers_owns(store, home) || store->peers->hooks->find_owner(store, home, owner);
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

bool peers_ask_to_wait(void)
{
    if (leave != MAY_WAIT)
        leave = WOULD_HAVE_WAITED;
    return leave == MAY_WAIT;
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

enum status peers_await_ready(struct store *store, struct error *err)
{
    return peers_is_ready(store) ? ST_OK : store->peers->hooks->await_ready(store, err);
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

enum status peers_handle(enum procedure procedure, const struct peer_request *request,
                         struct buffer *reply, struct error *err)
{
    struct store *store = request->store;
    peer_handler handler = store->peers->handlers[procedure].run;
    if (!handler || (request->home != HOME_END && !peers_owns(store, request->home)))
        return error_set(err, ST_ELSEWHERE, "its owner has changed");
    return handler(store->peers->handlers[procedure].context, request, reply, err);
}

enum status peers_call_here(struct store *store, struct peer_call *call, void *object)
{
    struct peer_request request = {store, &store->peers->name,
                                   *call->node.text ? HOME_END : call->home, call->body,
                                   .snapshot = call->own_snapshot};
    if (object)
        request.object = object;
    call->reply.len = 0;
    void *note = note_current(store);
    note_switch(store, call->with_note ? note : NULL);
    enum status st = peers_handle(call->procedure, &request, &call->reply, &call->result);
    note_switch(store, note);
    return st;
}

OUT_OF_LINE enum status peers_call(struct store *store, struct peer_call *calls, size_t count,
                                   struct error *err)
{
    if (store->is_clustered)
        store->peers->hooks->call(store, calls, count);
    enum status st = ST_OK;
    for (struct peer_call *call = calls; call < calls + count; call++) {
        if (!store->is_clustered)
            call->result.status = peers_call_here(store, call, NULL);
        if (call->result.status == ST_ELSEWHERE)
            call->result.status = ST_UNAVAILABLE;
        if (st == ST_OK && (st = call->result.status) != ST_OK)
            *err = call->result;
    }
    return st;
}

void peers_release(struct store *store, const struct node_name *node, uint64_t handle)
{
    store->peers->hooks->release(store, node, handle);
}

struct peer_calls peers_calls_to_all(struct store *store, const struct peer_call *call)
{
    struct node_name nodes[NODES_MAX + 1];
    size_t count = store->is_clustered ? store->peers->hooks->list_others(store, nodes) : 0;
    nodes[count++] = store->peers->name;
    struct peer_call *each = mem_resize(NULL, count, sizeof *each);
    for (size_t i = 0; i < count; i++) {
        each[i] = *call;
        each[i].node = nodes[i];
    }
    return (struct peer_calls){each, count};
}

void peer_calls_free(struct peer_calls *calls)
{
    for (size_t i = 0; i < calls->count; i++)
        buffer_free(&calls->each[i].reply);
    free(calls->each);
    *calls = (struct peer_calls){0};
}
