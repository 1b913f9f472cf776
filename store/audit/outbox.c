#include "store/audit/outbox.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/sort.h"
#include "store/audit/anchor.h"
#include "store/audit/chapter.h"
#include "store/peers/node.h"

#define TAKEN_BYTES (2 * MIB) /* from one node in one round */
#define LINK_BYTES (128 * KIB)

/* The anchor is kept behind, so that the trail can go on should a damaged stream lose its end. */
enum { ANCHOR_LAG_US = 300000000 };
enum { COUNT_BYTES = 6, RANDOM_BYTES = 8, ORIGIN_BYTES = COUNT_BYTES + RANDOM_BYTES };

struct outbox {
    struct store *store;
    void (*store_waiting)(struct store *store);
    uint64_t count, random; /* the writer's */

    pthread_mutex_t collecting; /* over the rest */
    struct audit_head next_anchor;
    int64_t next_anchor_us;
};

struct outbox *outbox_new(void)
{
    struct outbox *outbox = mem_alloc(sizeof *outbox);
    *outbox = (struct outbox){.random = vault_random_id(), .collecting = PTHREAD_MUTEX_INITIALIZER};
    return outbox;
}

void outbox_free(struct outbox *outbox)
{
    free(outbox);
}

struct bytes outbox_key(struct outbox *outbox, struct key *key)
{
    key_start(key, TABLE_OUTBOX);
    key_add_be(key, ++outbox->count, COUNT_BYTES);
    key_add_be(key, outbox->random, RANDOM_BYTES);
    return key_bytes(key);
}

void outbox_add_audited(struct outbox *outbox, struct replica *replica, struct buffer *own)
{
    struct buffer *entries = &replica->audited.entries;
    if (!entries->len)
        return;
    struct key key;
    struct buffer value = {0};
    change_encode(&(struct change){outbox_key(outbox, &key), buffer_bytes(entries), 0}, own);
    buffer_add(&value, bytes_skip(key_bytes(&key), 1));
    buffer_add(&value, buffer_bytes(entries));
    key_of_replica(&key, replica->name.first_home, KEY_AUDITED);
    change_encode(&(struct change){key_bytes(&key), buffer_bytes(&value), 0}, &replica->outgoing);
    buffer_free(&value);
    audit_draft_clear(&replica->audited);
}

struct rescue {
    struct outbox *outbox;
    struct bytes audited;
};

static enum status decide_rescue(void *context, struct txn *txn, struct error *err)
{
    const struct rescue *rescue = context;
    struct key key;
    (void)err;
    outbox_key(rescue->outbox, &key);
    key_add(&key, bytes_at(rescue->audited.data, ORIGIN_BYTES));
    txn_put(txn, key_bytes(&key), bytes_skip(rescue->audited, ORIGIN_BYTES));
    return ST_OK;
}

enum status outbox_rescue(struct outbox *outbox, struct bytes audited, struct error *err)
{
    if (audited.len <= ORIGIN_BYTES ||
        be_get(audited.data + COUNT_BYTES, RANDOM_BYTES) == outbox->random)
        return ST_OK;
    return commit_run(outbox->store, decide_rescue, &(struct rescue){outbox, audited}, err);
}

static const uint8_t outbox_table[] = {TABLE_OUTBOX};

/* A key that is not there was dropped before, or is from an earlier folder of this name. */
static enum status decide_dropping(void *context, struct txn *txn, struct error *err)
{
    const struct bytes *last = context;
    struct iter *iter = iter_new(txn_view(txn, HOME_GLOBAL));
    (void)err;
    if (iter_find(iter, *last))
        for (iter_seek(iter, KEY_BYTES(&outbox_table));
             iter->valid && bytes_compare(iter->key, *last) <= 0; iter_next(iter))
            txn_delete(txn, iter->key);
    iter_free(iter);
    return ST_OK;
}

static enum status take_outbox(void *context, const struct peer_request *request,
                               struct buffer *reply, struct error *err)
{
    struct outbox *outbox = context;
    struct bytes last = request->body;
    struct view *view = NULL;
    outbox->store_waiting(outbox->store);
    if ((last.len && last.len <= KEY_MAX_BYTES &&
         commit_run(outbox->store, decide_dropping, &last, err) != ST_OK) ||
        view_open(outbox->store, HOME_GLOBAL, &view, err) != ST_OK)
        return err->status;
    struct iter *iter = iter_new(view);
    for (iter_seek(iter, KEY_BYTES(&outbox_table));
         iter_within(iter, KEY_BYTES(&outbox_table)) && reply->len < TAKEN_BYTES; iter_next(iter)) {
        buffer_add_sized(reply, iter->key);
        buffer_add_sized(reply, iter->value);
    }
    iter_free(iter);
    enum status st = view_status(view, err);
    view_close(view);
    return st;
}

static struct bytes key_of_mark(struct key *key, enum replica_key kind, struct bytes name)
{
    key_of_replica(key, HOME_AUDIT, kind);
    key_add(key, name);
    return key_bytes(key);
}

/* A link's entries, and the head after them. */
static void put_link(struct txn *txn, struct audit_head *head, struct bytes entries)
{
    struct buffer value = {0};
    struct key key;
    audit_link_key(&key, head->position);
    *head = audit_head_advance(txn->store->vault, head, entries, &value);
    value.len = 0;
    buffer_add(&value, entries);
    buffer_add(&value, KEY_BYTES(&head->seal));
    txn_put(txn, key_bytes(&key), buffer_bytes(&value));
    buffer_free(&value);
}

struct taken_entry {
    uint8_t order[8]; /* its time */
    struct audit_entry entry;
};

/* One round. */
struct round {
    struct peer_calls calls;
    struct key *marks;       /* for each call, the last key that has been collected, or is being */
    struct sort_item *items; /* of taken entries */
    size_t count, capacity;
    struct map counts;  /* a process's random -> the last count that is being collected */
    struct map rescued; /* the origins that are being taken from rescuers */
    struct arena arena;
    struct audit_head anchor, head;
    uint64_t epoch;
    bool has_keys; /* any outbox had some */
};

static void take_entries(struct round *round, struct bytes entries, struct view *blamed)
{
    struct audit_link link = {.view = blamed, .entries = entries, .in = decoder_of(entries)};
    for (struct audit_entry entry; audit_link_next(&link, &entry);) {
        struct taken_entry *taken = arena_alloc(&round->arena, sizeof *taken);
        taken->entry = entry;
        be_put(taken->order, (uint64_t)entry.time_ms, sizeof taken->order);
        round->items = mem_grow(round->items, round->count, &round->capacity, sizeof *round->items);
        round->items[round->count++] = (struct sort_item){taken->order, sizeof taken->order, 0, 0};
    }
}

static uint64_t collected_count(const struct round *round, struct iter *trail, struct bytes random)
{
    struct key key;
    const uint64_t *count = map_find(&round->counts, random);
    if (count)
        return *count;
    return iter_find(trail, key_of_mark(&key, KEY_PROCESS, random)) &&
                   trail->value.len == COUNT_BYTES
               ? be_get(trail->value.data, COUNT_BYTES)
               : 0;
}

/* Notes a key of an outbox. False if its entries have been taken before, from another's. */
static bool take_key(struct round *round, struct iter *trail, struct bytes key)
{
    if (key.len <= ORIGIN_BYTES)
        return false;
    struct key mark;
    struct bytes origin = bytes_skip(key, key.len - ORIGIN_BYTES);
    struct bytes random = bytes_skip(origin, COUNT_BYTES);
    uint64_t count = be_get(origin.data, COUNT_BYTES);
    bool is_new = !map_find(&round->rescued, origin) &&
                  !iter_find(trail, key_of_mark(&mark, KEY_RESCUED, origin));
    if (key.len == 1 + ORIGIN_BYTES) {
        *(uint64_t *)map_add(&round->counts, random, NULL) = count;
        return is_new;
    }
    if (!is_new || count <= collected_count(round, trail, random))
        return false;
    map_add(&round->rescued, origin, NULL);
    return true;
}

/* Whether any node has more. One that fails keeps its entries for a later round. */
static bool take_outboxes(struct store *store, struct view *trail, struct round *round)
{
    struct iter *iter = iter_new(trail);
    for (size_t i = 0; i < round->calls.count; i++) {
        struct key key;
        if (iter_find(iter,
                      key_of_mark(&key, KEY_COLLECTED, bytes_of(round->calls.each[i].node.text))) &&
            iter->value.len <= KEY_MAX_BYTES)
            key_add(&round->marks[i], iter->value);
        round->calls.each[i].body = key_bytes(&round->marks[i]);
    }
    (void)!peers_call(store, round->calls.each, round->calls.count, &(struct error){0});
    bool has_more = false;
    for (size_t i = 0; i < round->calls.count; i++) {
        struct decoder in = decoder_of(buffer_bytes(&round->calls.each[i].reply));
        has_more |= in.left >= TAKEN_BYTES;
        while (round->calls.each[i].result.status == ST_OK && in.left) {
            round->has_keys = true;
            round->marks[i].len = 0;
            key_add(&round->marks[i], decode_sized(&in));
            struct bytes entries = decode_sized(&in);
            if (take_key(round, iter, key_bytes(&round->marks[i])))
                take_entries(round, entries, trail);
        }
    }
    iter_free(iter);
    sort_items(round->items, round->count);
    return has_more;
}

static void put_marks(const struct round *round, struct txn *txn)
{
    struct key key;
    for (size_t i = 0; i < round->calls.count; i++)
        if (round->marks[i].len && round->calls.each[i].reply.len)
            txn_put(txn, key_of_mark(&key, KEY_COLLECTED, bytes_of(round->calls.each[i].node.text)),
                    key_bytes(&round->marks[i]));
    for (size_t i = 0; i < round->counts.count; i++) {
        uint8_t count[COUNT_BYTES];
        be_put(count, *(const uint64_t *)round->counts.entries[i].value, sizeof count);
        txn_put(txn, key_of_mark(&key, KEY_PROCESS, round->counts.entries[i].key),
                KEY_BYTES(&count));
    }
    for (size_t i = 0; i < round->rescued.count; i++)
        txn_put(txn, key_of_mark(&key, KEY_RESCUED, round->rescued.entries[i].key), BYTES_NONE);
}

static enum status decide_round(void *context, struct txn *txn, struct error *err)
{
    struct round *round = context;
    struct audit_draft draft = {0};
    struct view *trail = txn_view(txn, HOME_AUDIT);
    if (trail->epoch != round->epoch) /* another owner may have collected the same */
        return error_set(err, ST_BUSY, "the audit trail changed hands meanwhile");
    round->head = audit_find_head(trail, &round->anchor);
    for (size_t i = 0; i < round->count; i++) {
        audit_draft_copy(&draft, &((const struct taken_entry *)round->items[i].key)->entry);
        if (draft.entries.len < LINK_BYTES && i + 1 < round->count)
            continue;
        put_link(txn, &round->head, buffer_bytes(&draft.entries));
        audit_draft_clear(&draft);
    }
    buffer_free(&draft.entries);
    put_marks(round, txn);
    return ST_OK;
}

static enum status keep_up(struct outbox *outbox, struct view *trail, const struct round *round,
                           struct error *err)
{
    struct iter *iter = iter_new(trail);
    struct audit_chapter last;
    audit_chapter_before(iter, AUDIT_POSITION_MAX, &last);
    iter_free(iter);
    enum status st = view_status(trail, err);
    if (st == ST_OK)
        st = audit_chapters_catch_up(outbox->store, &last.end, round->head.position, err);
    if (st != ST_OK || clock_steady_us() < outbox->next_anchor_us)
        return st;
    if (outbox->next_anchor.position > round->anchor.position)
        st = commit_run(outbox->store, audit_decide_anchor, &outbox->next_anchor, err);
    outbox->next_anchor = round->head;
    outbox->next_anchor_us = clock_steady_us() + ANCHOR_LAG_US;
    return st;
}

static enum status run_round(struct outbox *outbox, bool *has_more, struct error *err)
{
    struct store *store = outbox->store;
    struct round round = {.counts.value_size = sizeof(uint64_t),
                          .rescued.value_size = sizeof(bool)};
    struct view *trail = NULL;
    if (audit_read_anchor(store, &round.anchor, err) != ST_OK ||
        view_open_owned(store, HOME_AUDIT, &trail, err) != ST_OK)
        return err->status;
    round.epoch = trail->epoch;
    round.calls = peers_calls_to_all(
        store, &(struct peer_call){.procedure = CALL_TAKE_OUTBOX, .is_bare = true});
    round.marks = mem_zeroed(round.calls.count, sizeof *round.marks);
    *has_more = take_outboxes(store, trail, &round);
    enum status st = view_status(trail, err);
    if (st == ST_OK && round.has_keys &&
        (st = commit_run(store, decide_round, &round, err)) == ST_OK)
        st = keep_up(outbox, trail, &round, err);
    view_close(trail);
    peer_calls_free(&round.calls);
    free(round.marks);
    free(round.items);
    map_free(&round.counts);
    map_free(&round.rescued);
    arena_free(&round.arena);
    return st;
}

enum status outbox_collect(struct outbox *outbox, struct error *err)
{
    enum status st = ST_OK;
    pthread_mutex_lock(&outbox->collecting);
    for (bool has_more = true; st == ST_OK && has_more;)
        st = run_round(outbox, &has_more, err);
    pthread_mutex_unlock(&outbox->collecting);
    return st;
}

static enum status collect_now(void *context, const struct peer_request *request,
                               struct buffer *reply, struct error *err)
{
    (void)request;
    (void)reply;
    return outbox_collect(context, err);
}

enum status outbox_start(struct outbox *outbox, struct store *store,
                         void (*store_waiting)(struct store *store), struct error *err)
{
    struct view *view = NULL;
    outbox->store = store;
    outbox->store_waiting = store_waiting;
    peers_serve(store, CALL_TAKE_OUTBOX, take_outbox, outbox);
    peers_serve(store, CALL_COLLECT_AUDIT, collect_now, outbox);
    if (view_open(store, HOME_GLOBAL, &view, err) != ST_OK)
        return err->status;
    struct iter *iter = iter_new(view);
    iter_seek_before(iter, bytes_at((const uint8_t[]){TABLE_OUTBOX + 1}, 1));
    if (iter_within(iter, KEY_BYTES(&outbox_table)) && iter->key.len > COUNT_BYTES)
        outbox->count = be_get(iter->key.data + 1, COUNT_BYTES);
    iter_free(iter);
    enum status st = view_status(view, err);
    view_close(view);
    return st;
}
