/* Opening views of other nodes' shards (store/peers/remote_view.h), and the owner's side of them.
 *
 *     CALL_OPEN_VIEWS  whether it is to copy 1; to a home for its shard, or to a node for all that
 *                      it owns -> handle 8 | node, sized | for each view: id, first home, last
 *                      home, records, bytes, epoch, frame
 */
#include <stdlib.h>

#include "base/clock.h"
#include "cluster/calls/rpc.h"
#include "store/peers/node.h"
#include "store/peers/remote_view.h"

enum { LOCK_PAUSE_US = 60000, IDLE_LIMIT_US = 300000000, LEAST_ENTRIES = 2 };

/* The views that this node can give now. ST_ELSEWHERE, with none, if it should be asked again. */
static enum status snapshot_open_owned(struct store *store, struct snapshot *snapshot,
                                       struct error *err)
{
    snapshot_open_all(store, snapshot);
    struct view **views = snapshot->views;
    size_t total = snapshot->count + SPECIAL_SHARDS;
    enum status st = ST_OK;
    snapshot->count = 0;
    for (size_t from = 0, to = 0; from < total; from++) {
        struct view *view = views[from];
        bool is_patients = view->first_home < PATIENT_HOMES;
        bool is_owned = view->shard->replica && replica_is_owned(view->shard->replica);
        if (is_patients && !is_owned) {
            view_close(view);
            continue;
        }
        views[to++] = view;
        snapshot->count += is_patients;
        /* Few readers want the audit trail, so its absence fails only those. */
        if (view->first_home == HOME_AUDIT && view_check_owned(view, &view->failure) != ST_OK)
            error_set(&view->failure, ST_UNAVAILABLE, "could not reach the audit trail");
        if (is_patients && st == ST_OK)
            st = view_check_owned(view, err);
        if (view->was_locked)
            store->peers->cluster->no_locks_until_us = clock_steady_us() + LOCK_PAUSE_US;
    }
    if (st != ST_OK)
        snapshot_close(snapshot);
    return st;
}

static void describe(struct view *view, struct buffer *out)
{
    struct shard_facts facts = view_facts(view);
    const uint64_t numbers[] = {facts.id,    facts.first_home, facts.last_home, facts.records,
                                facts.bytes, view->epoch,      view->seq};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        buffer_add_varint(out, numbers[i]);
}

/* As a snapshot of one view, wherever in it that belongs. */
static enum status open_one(const struct peer_request *request, struct snapshot *snapshot,
                            struct error *err)
{
    struct view *view = NULL;
    if (request->body.len && request->body.data[0])
        view = view_new(request->store, request->home, false);
    else if (view_open_owned(request->store, request->home, &view, err) != ST_OK)
        return err->status;
    *snapshot = (struct snapshot){mem_zeroed(1 + SPECIAL_SHARDS, sizeof(struct view *)), 1, NULL};
    snapshot->views[0] = view;
    return ST_OK;
}

static void close_views(void *snapshot)
{
    snapshot_close(snapshot);
    free(snapshot);
}

static enum status open_views(void *cluster, const struct peer_request *request,
                              struct buffer *reply, struct error *err)
{
    struct snapshot *snapshot = mem_zeroed(1, sizeof *snapshot);
    bool is_whole = request->home == HOME_END;
    enum status st = is_whole ? snapshot_open_owned(request->store, snapshot, err)
                              : open_one(request, snapshot, err);
    buffer_add_be(reply, 0, 8); /* for the handle */
    buffer_add_sized(reply, bytes_of(peers_own_name(request->store)->text));
    for (size_t i = 0; i < snapshot->count && st == ST_OK; i++) {
        describe(snapshot->views[i], reply);
        st = view_status(snapshot->views[i], err);
    }
    if (st != ST_OK) {
        close_views(snapshot);
        return st;
    }
    struct view *audit = is_whole ? snapshot_view(snapshot, HOME_AUDIT) : NULL;
    if (audit && audit->failure.status == ST_OK)
        describe(audit, reply);
    be_put(reply->data, cluster_keep(cluster, snapshot, close_views, IDLE_LIMIT_US), 8);
    return ST_OK;
}

static struct view *find_view(const struct snapshot *snapshot, uint64_t first_home)
{
    for (size_t i = 0; i < snapshot->count + SPECIAL_SHARDS; i++)
        if (snapshot->views[i] && snapshot->views[i]->first_home == first_home)
            return snapshot->views[i];
    return NULL;
}

static enum status serve_read(void *context, const struct peer_request *request,
                              struct buffer *reply, struct error *err)
{
    (void)context;
    struct decoder in = decoder_of(request->body);
    struct view *view = request->snapshot ? find_view(request->snapshot, decode_varint(&in)) : NULL;
    uint64_t most_bytes = decode_varint(&in);
    struct bytes key = decode_rest(&in);
    if (!view || key.len > KEY_MAX_BYTES)
        return peers_malformed(err);
    struct iter *iter = iter_new(view);
    if (!most_bytes && iter_seek_before(iter, key))
        change_encode(&(struct change){iter->key, iter->value, 0}, reply);
    if (most_bytes)
        iter_seek(iter, key);
    for (size_t count = 0;
         most_bytes && iter->valid && (count < LEAST_ENTRIES || reply->len < most_bytes);
         count++, iter_next(iter))
        change_encode(&(struct change){iter->key, iter->value, 0}, reply);
    buffer_add_byte(reply, most_bytes && !iter->valid);
    iter_free(iter);
    return view_status(view, err);
}

void views_serve(struct cluster *cluster)
{
    peers_serve(cluster->store, CALL_OPEN_VIEWS, open_views, cluster);
    peers_serve(cluster->store, CALL_READ_VIEW, serve_read, NULL);
}

static struct view_host *read_host(struct store *store, struct decoder *in)
{
    struct view_host *host = mem_alloc(sizeof *host);
    *host = (struct view_host){.store = store, .handle = decode_be(in, 8), .references = 1};
    host->node = node_name_of(decode_sized(in));
    return host;
}

static struct view *read_view(struct view_host *host, struct decoder *in)
{
    struct remote_view *remote = mem_alloc(sizeof *remote);
    struct shard_facts *facts = &remote->facts;
    host->references++;
    remote->host = host;
    facts->id = (uint32_t)decode_varint(in);
    facts->first_home = (uint32_t)decode_varint(in) % HOME_END;
    facts->last_home = (uint32_t)decode_varint(in) % HOME_END;
    facts->records = decode_varint(in);
    facts->bytes = decode_varint(in);
    struct view *view = view_of_nothing(host->store, facts->first_home);
    view->remote = remote;
    view->first_home = facts->first_home;
    view->last_home = facts->last_home;
    view->epoch = decode_varint(in);
    view->seq = decode_varint(in);
    if (in->failed)
        view_damaged(view, "another node's description");
    return view;
}

static struct view *open_remote(struct store *store, uint32_t home, bool to_copy)
{
    uint8_t body = to_copy;
    struct peer_call call = {
        .procedure = CALL_OPEN_VIEWS, .home = home, .body = KEY_BYTES(&body), .is_bare = to_copy};
    struct error err;
    struct view *view = NULL;
    if (peers_call(store, &call, 1, &err) == ST_OK) {
        struct decoder in = decoder_of(buffer_bytes(&call.reply));
        struct view_host *host = read_host(store, &in);
        view = read_view(host, &in);
        view_host_release(host);
    } else {
        view = view_of_nothing(store, home);
        view->failure = err;
    }
    buffer_free(&call.reply);
    return view;
}

struct view *remote_view_open(struct store *store, uint32_t home)
{
    return open_remote(store, home, false);
}

struct view *remote_view_open_to_copy(struct store *store, uint32_t home)
{
    return open_remote(store, home, true);
}

static int compare_views(const void *a, const void *b)
{
    uint32_t left = (*(struct view *const *)a)->first_home;
    uint32_t right = (*(struct view *const *)b)->first_home;
    return (left > right) - (left < right);
}

/* Adds a node's views to the patients', or in place of the audit trail's. */
static void take_views(struct snapshot *snapshot, size_t *capacity, struct view **audit,
                       struct view_host *host, struct decoder *in)
{
    size_t before = snapshot->count;
    while (in->left) {
        struct view *view = read_view(host, in);
        if (view->first_home >= PATIENT_HOMES) {
            view_close(*audit);
            *audit = view;
            continue;
        }
        snapshot->views =
            mem_grow(snapshot->views, snapshot->count, capacity, sizeof(struct view *));
        snapshot->views[snapshot->count++] = view;
    }
    if (snapshot->count > before)
        snapshot->gathered->hosts[snapshot->gathered->host_count++] = host;
}

static void assemble(struct store *store, struct gathered *gathered, struct peer_call *calls,
                     size_t call_count, struct snapshot *snapshot)
{
    struct snapshot *own = &gathered->own;
    struct view **special = own->views + own->count;
    size_t capacity = own->count + 1;
    *snapshot =
        (struct snapshot){mem_zeroed(capacity, sizeof(struct view *)), own->count, gathered};
    memcpy(snapshot->views, own->views, own->count * sizeof(struct view *));
    for (size_t i = 0; i < call_count; i++) {
        struct decoder in = decoder_of(buffer_bytes(&calls[i].reply));
        if (calls[i].result.status != ST_OK)
            continue;
        struct view_host *host = read_host(store, &in);
        take_views(snapshot, &capacity, &special[HOME_AUDIT - PATIENT_HOMES], host, &in);
        view_host_release(host);
    }
    qsort(snapshot->views, snapshot->count, sizeof(struct view *), compare_views);
    snapshot->views =
        mem_resize(snapshot->views, snapshot->count + SPECIAL_SHARDS, sizeof(struct view *));
    memcpy(snapshot->views + snapshot->count, special, SPECIAL_SHARDS * sizeof(struct view *));
}

/* Invariant 9: every home, once. */
static enum status check_cover(struct store *store, const struct snapshot *snapshot,
                               struct error *err)
{
    uint32_t home = 0;
    size_t at = 0;
    for (; at < snapshot->count && snapshot->views[at]->first_home == home; at++) {
        if (view_status(snapshot->views[at], err) != ST_OK)
            return err->status;
        home = snapshot->views[at]->last_home + 1;
    }
    if (at == snapshot->count && home == PATIENT_HOMES)
        return ST_OK;
    return error_set(err, ST_ELSEWHERE, "could not reach shard %u",
                     replica_of(store, home % PATIENT_HOMES)->name.id);
}

static enum status gather_once(struct store *store, struct snapshot *snapshot, struct error *err)
{
    uint64_t number = peers_catalogue_number(store);
    struct gathered *gathered = mem_zeroed(1, sizeof *gathered);
    if (snapshot_open_owned(store, &gathered->own, err) != ST_OK) {
        free(gathered);
        return err->status;
    }
    struct node_name owners[NODES_MAX];
    struct peer_calls calls = {.count = members_others(&store->peers->cluster->members,
                                                       &store->peers->name, true, owners)};
    calls.each = mem_zeroed(calls.count + 1, sizeof *calls.each);
    for (size_t i = 0; i < calls.count; i++)
        calls.each[i] = (struct peer_call){CALL_OPEN_VIEWS, .node = owners[i]};
    /* One that fails may own nothing by now. */
    (void)!peers_call(store, calls.each, calls.count, err);
    assemble(store, gathered, calls.each, calls.count, snapshot);
    enum status st = check_cover(store, snapshot, err);
    for (size_t i = 0; i < calls.count; i++) {
        enum status failure = calls.each[i].result.status;
        if (st == ST_ELSEWHERE && failure != ST_OK && failure != ST_UNAVAILABLE)
            st = (*err = calls.each[i].result).status;
    }
    peer_calls_free(&calls);
    /* A transaction on several shards changes the catalogue while it has them all locked. So if
     * that has stood still, these views hold the whole of each such transaction or none of it. */
    if (st == ST_OK && number != peers_catalogue_number(store))
        st = error_set(err, ST_ELSEWHERE, "could not find a pause in the catalogue's changes");
    if (st != ST_OK)
        snapshot_close(snapshot);
    return st;
}

enum status remote_snapshot_open(struct store *store, struct snapshot *snapshot, struct error *err)
{
    *snapshot = (struct snapshot){0};
    struct backoff backoff = backoff_start(PEERS_PATIENCE_US);
    enum status st = ST_OK;
    while ((st = gather_once(store, snapshot, err)) == ST_ELSEWHERE) {
        if (!backoff_wait(store, &backoff)) {
            err->status = ST_UNAVAILABLE;
            return error_hint(err, "Send the request again shortly.");
        }
    }
    return st;
}
