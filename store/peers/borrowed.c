#include "store/peers/borrowed.h"

#include <stdlib.h>

#include "store/peers/node.h"

/* A seek most often wants one patient; an iterator that walks on wants more each time. */
#define FIRST_RUN_BYTES (4 * KIB)
#define LONGEST_RUN_BYTES (1024 * KIB)

/* One loan, which ends with the last of its views. */
struct lender {
    struct store *store;
    struct node_name node;
    uint64_t loan;
    atomic_uint references;
};

/* Where a snapshot's views are. */
struct gathered {
    struct snapshot own; /* its views are closed with the whole's */
    struct lender *lenders[NODES_MAX];
    size_t lender_count;
};

static void lender_release(struct lender *lender)
{
    if (--lender->references)
        return;
    uint8_t loan[8];
    be_put(loan, lender->loan, sizeof loan);
    peers_tell(lender->store, &(struct peer_call){.procedure = CALL_CLOSE_VIEWS,
                                                  .node = lender->node,
                                                  .body = KEY_BYTES(&loan),
                                                  .is_bare = true});
    free(lender);
}

void borrowed_free(struct borrowed *borrowed)
{
    if (borrowed)
        lender_release(borrowed->lender);
    free(borrowed);
}

static struct lender *read_lender(struct store *store, struct decoder *in)
{
    struct lender *lender = mem_alloc(sizeof *lender);
    *lender = (struct lender){.store = store, .loan = decode_be(in, 8), .references = 1};
    lender->node = node_name_of(decode_sized(in));
    return lender;
}

static struct view *read_view(struct lender *lender, struct decoder *in)
{
    struct borrowed *borrowed = mem_alloc(sizeof *borrowed);
    struct shard_facts *facts = &borrowed->facts;
    lender->references++;
    borrowed->lender = lender;
    facts->id = (uint32_t)decode_varint(in);
    facts->first_home = (uint32_t)decode_varint(in) % HOME_END;
    facts->last_home = (uint32_t)decode_varint(in) % HOME_END;
    facts->records = decode_varint(in);
    facts->bytes = decode_varint(in);
    struct view *view = view_of_nothing(lender->store, facts->first_home);
    view->borrowed = borrowed;
    view->first_home = facts->first_home;
    view->last_home = facts->last_home;
    view->epoch = decode_varint(in);
    view->seq = decode_varint(in);
    if (in->failed)
        view_damaged(view, "another node's description");
    return view;
}

struct view *view_borrow(struct store *store, uint32_t home, enum borrow_purpose purpose)
{
    uint8_t body = (uint8_t)purpose;
    struct peer_call call = {.procedure = CALL_OPEN_VIEWS,
                             .home = home,
                             .body = KEY_BYTES(&body),
                             .is_bare = purpose == BORROW_TO_COPY};
    struct error err;
    struct view *view = NULL;
    if (peers_call(store, &call, 1, &err) == ST_OK) {
        struct decoder in = decoder_of(buffer_bytes(&call.reply));
        struct lender *lender = read_lender(store, &in);
        view = read_view(lender, &in);
        lender_release(lender);
    } else {
        view = view_of_nothing(store, home);
        view->failure = err;
    }
    buffer_free(&call.reply);
    return view;
}

struct view *view_reach(struct store *store, uint32_t home)
{
    struct view *view = NULL;
    struct error ignored;
    if (home == HOME_CATALOGUE || home == HOME_GLOBAL)
        return view_new(store, home, false);
    return view_open_owned(store, home, &view, &ignored) == ST_OK
               ? view
               : view_borrow(store, home, BORROW_TO_READ);
}

void gathered_free(struct gathered *gathered)
{
    if (gathered)
        free(gathered->own.views);
    free(gathered);
}

static int compare_views(const void *a, const void *b)
{
    uint32_t left = (*(struct view *const *)a)->first_home;
    uint32_t right = (*(struct view *const *)b)->first_home;
    return (left > right) - (left < right);
}

/* Adds a node's views to the patients', or in place of the audit trail's. */
static void take_views(struct snapshot *snapshot, size_t *capacity, struct view **audit,
                       struct lender *lender, struct decoder *in)
{
    size_t before = snapshot->count;
    while (in->left) {
        struct view *view = read_view(lender, in);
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
        snapshot->gathered->lenders[snapshot->gathered->lender_count++] = lender;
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
        struct lender *lender = read_lender(store, &in);
        take_views(snapshot, &capacity, &special[HOME_AUDIT - PATIENT_HOMES], lender, &in);
        lender_release(lender);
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
    uint8_t body = BORROW_TO_READ;
    struct peer_call call = {.procedure = CALL_OPEN_VIEWS, .body = KEY_BYTES(&body)};
    struct peer_calls calls = peers_calls_to_others(store, &call, true);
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
    /* A job on several shards changes the catalogue while it has them all locked. So if that has
     * stood still, these views hold the whole of each such job or none of it. */
    if (st == ST_OK && number != peers_catalogue_number(store))
        st = error_set(err, ST_ELSEWHERE, "could not find a pause in the catalogue's changes");
    if (st != ST_OK)
        snapshot_close(snapshot);
    return st;
}

enum status snapshot_gather(struct store *store, struct snapshot *snapshot, struct error *err)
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

struct peer_calls snapshot_calls(struct store *store, const struct snapshot *snapshot,
                                 const struct peer_call *call)
{
    const struct gathered *gathered = snapshot->gathered;
    const struct snapshot *own = gathered ? &gathered->own : snapshot;
    size_t lender_count = gathered ? gathered->lender_count : 0;
    struct peer_call *calls = mem_resize(NULL, lender_count + 1, sizeof *calls);
    size_t count = 0;
    for (; count < lender_count; count++) {
        calls[count] = *call;
        calls[count].node = gathered->lenders[count]->node;
        calls[count].loan = gathered->lenders[count]->loan;
    }
    if (own->count) {
        calls[count] = *call;
        calls[count].node = store->peers->name;
        calls[count++].own_snapshot = own;
    }
    return (struct peer_calls){calls, count};
}

void view_address_call(const struct view *borrowed, struct peer_call *call)
{
    call->node = borrowed->borrowed->lender->node;
    call->loan = borrowed->borrowed->lender->loan;
}

struct run {
    struct buffer entries; /* all that there are from `first` on, as far as they go */
    struct key first;
    bool is_last;
    struct decoder rest;
    size_t wanted_bytes;
};

struct run *run_new(void)
{
    return mem_zeroed(1, sizeof(struct run));
}

void run_free(struct run *run)
{
    if (run)
        buffer_free(&run->entries);
    free(run);
}

static bool step(struct run *run, struct iter *iter)
{
    struct change change;
    iter->valid = change_decode(&run->rest, &change);
    if (iter->valid) {
        iter->key = change.key;
        iter->value = change.value;
    }
    return iter->valid;
}

static bool fetch(struct run *run, struct iter *iter, struct bytes key, size_t most_bytes)
{
    struct view *view = iter->view;
    struct lender *lender = view->borrowed->lender;
    struct buffer body = {0};
    buffer_add_varint(&body, view->first_home);
    buffer_add_varint(&body, most_bytes);
    buffer_add(&body, key);
    struct peer_call call = {.procedure = CALL_READ_VIEW,
                             .node = lender->node,
                             .body = buffer_bytes(&body),
                             .is_bare = true,
                             .loan = lender->loan};
    bool has_come = view->failure.status == ST_OK &&
                    peers_call(lender->store, &call, 1, &view->failure) == ST_OK && call.reply.len;
    run->first.len = 0;
    key_add(&run->first, bytes_skip(buffer_bytes(&body), body.len - key.len));
    buffer_free(&body);
    buffer_free(&run->entries);
    run->entries = call.reply;
    run->entries.len = has_come ? run->entries.len - 1 : 0;
    run->is_last = has_come && run->entries.data[run->entries.len];
    run->rest = decoder_of(buffer_bytes(&run->entries));
    run->wanted_bytes = most_bytes;
    return step(run, iter);
}

bool run_seek(struct run *run, struct iter *iter, struct bytes key)
{
    if (run->wanted_bytes && bytes_compare(key_bytes(&run->first), key) <= 0) {
        if (!iter->valid || bytes_compare(key, iter->key) < 0) {
            run->rest = decoder_of(buffer_bytes(&run->entries));
            step(run, iter);
        }
        while (iter->valid && bytes_compare(iter->key, key) < 0)
            step(run, iter);
        if (iter->valid || run->is_last)
            return iter->valid;
    }
    return fetch(run, iter, key, FIRST_RUN_BYTES);
}

bool run_seek_before(struct run *run, struct iter *iter, struct bytes key)
{
    return fetch(run, iter, key, 0);
}

bool run_next(struct run *run, struct iter *iter)
{
    if (run->rest.left || run->is_last)
        return step(run, iter);
    size_t most_bytes = MIN(MAX(4 * run->wanted_bytes, FIRST_RUN_BYTES), LONGEST_RUN_BYTES);
    if (!fetch(run, iter, iter->key, most_bytes)) /* which starts with the one that it was at */
        return false;
    return step(run, iter);
}
