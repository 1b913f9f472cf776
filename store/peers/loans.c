/* The owner's side of borrowed.h. */
#include <stdlib.h>

#include "base/clock.h"
#include "store/peers/borrowed.h"
#include "store/peers/node.h"

enum { HUSH_US = 60000, LEAST_ENTRIES = 2 };

struct loan {
    uint64_t id;
    struct snapshot snapshot;
    pthread_mutex_t in_use;
    unsigned references; /* these three are under the peers' lock */
    int64_t used_us;
    struct loan *next;
};

/* A view is good if the lease outlasted its opening, and no job had the shard locked. */
static enum status check_owned(struct view *view, struct error *err)
{
    struct replica *replica = view->shard->replica;
    if (!replica || !replica_is_owned(replica) || view->epoch != replica->epoch)
        return error_set(err, ST_ELSEWHERE, "its owner has changed");
    if (view->was_locked)
        return error_set(err, ST_ELSEWHERE, "a change to several shards has it locked");
    return ST_OK;
}

enum status view_open_owned(struct store *store, uint32_t home, struct view **view,
                            struct error *err)
{
    *view = NULL;
    if (!peers_owns(store, home))
        return error_set(err, ST_ELSEWHERE, "its owner has changed");
    struct view *opened = view_new(store, home, false);
    if (check_owned(opened, err) != ST_OK) {
        view_close(opened);
        return err->status;
    }
    view_start_counting(store, opened, home);
    *view = opened;
    return ST_OK;
}

enum status snapshot_open_owned(struct store *store, struct snapshot *snapshot, struct error *err)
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
        if (view->first_home == HOME_AUDIT && check_owned(view, &view->failure) != ST_OK)
            error_set(&view->failure, ST_UNAVAILABLE, "could not reach the audit trail");
        if (is_patients && st == ST_OK)
            st = check_owned(view, err);
        if (view->was_locked)
            store->peers->hush_until_us = clock_steady_us() + HUSH_US;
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
    if (request->body.len && request->body.data[0] == BORROW_TO_COPY)
        view = view_new(request->store, request->home, false);
    else if (view_open_owned(request->store, request->home, &view, err) != ST_OK)
        return err->status;
    *snapshot = (struct snapshot){mem_zeroed(1 + SPECIAL_SHARDS, sizeof(struct view *)), 1, NULL};
    snapshot->views[0] = view;
    return ST_OK;
}

static enum status open_views(void *context, const struct peer_request *request,
                              struct buffer *reply, struct error *err)
{
    struct peers *peers = context;
    struct snapshot snapshot;
    bool is_whole = request->home == HOME_END;
    enum status st = is_whole ? snapshot_open_owned(request->store, &snapshot, err)
                              : open_one(request, &snapshot, err);
    if (st != ST_OK)
        return st;
    struct loan *loan = mem_alloc(sizeof *loan);
    *loan = (struct loan){0, snapshot, PTHREAD_MUTEX_INITIALIZER, 1, clock_steady_us(), NULL};
    loan->id = vault_random_id();
    buffer_add_be(reply, loan->id, 8);
    buffer_add_sized(reply, bytes_of(peers->name.text));
    for (size_t i = 0; i < snapshot.count && st == ST_OK; i++) {
        describe(snapshot.views[i], reply);
        st = view_status(snapshot.views[i], err);
    }
    struct view *audit = is_whole ? snapshot_view(&snapshot, HOME_AUDIT) : NULL;
    if (audit && audit->failure.status == ST_OK)
        describe(audit, reply);
    if (st != ST_OK) {
        snapshot_close(&loan->snapshot);
        free(loan);
        return st;
    }
    pthread_mutex_lock(&peers->lock);
    loan->next = peers->loans;
    peers->loans = loan;
    pthread_mutex_unlock(&peers->lock);
    return ST_OK;
}

static void release(struct peers *peers, struct loan *loan)
{
    pthread_mutex_lock(&peers->lock);
    bool is_last = !--loan->references;
    loan->used_us = clock_steady_us();
    pthread_mutex_unlock(&peers->lock);
    if (!is_last)
        return;
    snapshot_close(&loan->snapshot);
    free(loan);
}

/* Ends the loan with that id, and any that has been idle since then. */
static void end_loans(struct peers *peers, uint64_t id, int64_t unused_since_us)
{
    struct loan *ended = NULL;
    pthread_mutex_lock(&peers->lock);
    for (struct loan **link = &peers->loans, *loan; (loan = *link);) {
        if (loan->id == id || (loan->references == 1 && loan->used_us < unused_since_us)) {
            *link = loan->next;
            loan->next = ended;
            ended = loan;
        } else {
            link = &loan->next;
        }
    }
    pthread_mutex_unlock(&peers->lock);
    while (ended) {
        struct loan *loan = ended;
        ended = loan->next;
        release(peers, loan);
    }
}

void loans_free(struct store *store, int64_t unused_since_us)
{
    end_loans(store->peers, 0, unused_since_us);
}

static enum status close_views(void *context, const struct peer_request *request,
                               struct buffer *reply, struct error *err)
{
    (void)reply;
    (void)err;
    struct decoder in = decoder_of(request->body);
    end_loans(context, decode_be(&in, 8), INT64_MIN);
    return ST_OK;
}

enum status loan_use(struct store *store, uint64_t id, peer_handler handler, void *context,
                     struct peer_request *request, struct buffer *reply, struct error *err)
{
    struct peers *peers = store->peers;
    pthread_mutex_lock(&peers->lock);
    struct loan *loan = peers->loans;
    while (loan && loan->id != id)
        loan = loan->next;
    if (loan)
        loan->references++;
    pthread_mutex_unlock(&peers->lock);
    if (!loan)
        return error_set(err, ST_ELSEWHERE, "it no longer holds the views of this reading");
    pthread_mutex_lock(&loan->in_use);
    request->snapshot = &loan->snapshot;
    enum status st = handler(context, request, reply, err);
    pthread_mutex_unlock(&loan->in_use);
    release(peers, loan);
    return st;
}

static struct view *find_view(const struct snapshot *snapshot, uint64_t first_home)
{
    for (size_t i = 0; i < snapshot->count + SPECIAL_SHARDS; i++)
        if (snapshot->views[i] && snapshot->views[i]->first_home == first_home)
            return snapshot->views[i];
    return NULL;
}

static enum status read_view(void *context, const struct peer_request *request,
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

void loans_serve(struct store *store)
{
    peers_serve(store, CALL_OPEN_VIEWS, open_views, store->peers);
    peers_serve(store, CALL_READ_VIEW, read_view, NULL);
    peers_serve(store, CALL_CLOSE_VIEWS, close_views, store->peers);
}
