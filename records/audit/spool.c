#include "records/audit/spool.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/sort.h"
#include "records/audit/anchor.h"
#include "records/audit/segment.h"
#include "store/peers/node.h"

#define TAKEN_BYTES (2 * MIB) /* from one node in one round */
#define LINK_BYTES (128 * KIB)

/* The anchor is kept behind, so that the trail can go on should a damaged stream lose its end. */
enum { ANCHOR_LAG_US = 300000000 };
enum { COUNT_BYTES = 6, RANDOM_BYTES = 8, ORIGIN_BYTES = COUNT_BYTES + RANDOM_BYTES };

struct spool {
    struct store *store;
    void (*store_waiting)(struct store *store);
    uint64_t count, random; /* these and the drafts are the writer's */
    struct map drafts;      /* by a replica's first home */

    pthread_mutex_t collecting; /* over the rest */
    struct audit_head next_anchor;
    int64_t next_anchor_us;
};

void spool_free(struct spool *spool)
{
    if (!spool)
        return;
    for (size_t i = 0; i < spool->drafts.count; i++)
        buffer_free(&((struct audit_draft *)spool->drafts.entries[i].value)->entries);
    map_free(&spool->drafts);
    free(spool);
}

struct bytes spool_key(struct spool *spool, struct key *key)
{
    key_start(key, TABLE_SPOOL);
    key_add_be(key, ++spool->count, COUNT_BYTES);
    key_add_be(key, spool->random, RANDOM_BYTES);
    return key_bytes(key);
}

struct audit_draft *spool_draft(struct spool *spool, const struct replica *replica)
{
    return map_add(&spool->drafts, KEY_BYTES(&replica->name.first_home), NULL);
}

void spool_send(struct spool *spool, struct replica *replica, struct buffer *own)
{
    struct audit_draft *draft = spool_draft(spool, replica);
    struct buffer *entries = &draft->entries;
    if (!entries->len)
        return;
    struct key key;
    struct buffer value = {0};
    change_encode(&(struct change){spool_key(spool, &key), buffer_bytes(entries), 0}, own);
    buffer_add(&value, bytes_skip(key_bytes(&key), 1));
    buffer_add(&value, buffer_bytes(entries));
    key_of_replica(&key, replica->name.first_home, KEY_AUDITED);
    change_encode(&(struct change){key_bytes(&key), buffer_bytes(&value), 0}, &replica->outgoing);
    buffer_free(&value);
    audit_draft_clear(draft);
}

struct recovered_entries {
    struct spool *spool;
    struct bytes audited;
};

static enum status decide_recovery(void *context, struct txn *txn, struct error *err)
{
    const struct recovered_entries *found = context;
    struct key key;
    (void)err;
    spool_key(found->spool, &key);
    key_add(&key, bytes_at(found->audited.data, ORIGIN_BYTES));
    txn_put(txn, key_bytes(&key), bytes_skip(found->audited, ORIGIN_BYTES));
    return ST_OK;
}

enum status spool_recover(struct spool *spool, struct bytes audited, struct error *err)
{
    if (audited.len <= ORIGIN_BYTES ||
        be_get(audited.data + COUNT_BYTES, RANDOM_BYTES) == spool->random)
        return ST_OK;
    return commit_run(spool->store, decide_recovery, &(struct recovered_entries){spool, audited},
                      err);
}

static const uint8_t spool_table[] = {TABLE_SPOOL};

/* A key that is not there was dropped before, or is from an earlier folder of this name. */
static enum status decide_dropping(void *context, struct txn *txn, struct error *err)
{
    const struct bytes *last = context;
    struct iter *iter = iter_new(txn_view(txn, HOME_GLOBAL));
    (void)err;
    if (iter_find(iter, *last))
        for (iter_seek(iter, KEY_BYTES(&spool_table));
             iter->valid && bytes_compare(iter->key, *last) <= 0; iter_next(iter))
            txn_delete(txn, iter->key);
    iter_free(iter);
    return ST_OK;
}

static enum status take_spool(void *context, const struct peer_request *request,
                              struct buffer *reply, struct error *err)
{
    struct spool *spool = context;
    struct bytes last = request->body;
    struct iter *iter = NULL;
    spool->store_waiting(spool->store);
    if ((last.len && last.len <= KEY_MAX_BYTES &&
         commit_run(spool->store, decide_dropping, &last, err) != ST_OK) ||
        iter_open(spool->store, HOME_GLOBAL, &iter, err) != ST_OK)
        return err->status;
    for (iter_seek(iter, KEY_BYTES(&spool_table));
         iter_within(iter, KEY_BYTES(&spool_table)) && reply->len < TAKEN_BYTES; iter_next(iter)) {
        buffer_add_sized(reply, iter->key);
        buffer_add_sized(reply, iter->value);
    }
    return iter_close(iter, err);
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

/* One round of collecting from every node. */
struct collection {
    struct peer_calls calls;
    struct key *marks;       /* for each call, the last key that has been collected, or is being */
    struct sort_item *items; /* of taken entries */
    size_t count, capacity;
    struct map counts;    /* a process's random -> the last count that is being collected */
    struct map recovered; /* the origins that are being taken from nodes that recovered them */
    struct arena arena;
    struct audit_head anchor, head;
    uint64_t epoch;
    bool has_keys; /* any spool had some */
};

static void take_entries(struct collection *round, struct bytes entries, struct view *blamed)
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

static uint64_t collected_count(const struct collection *round, struct iter *trail,
                                struct bytes random)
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

/* Notes a key of an spool. False if its entries have been taken before, from another's. */
static bool take_key(struct collection *round, struct iter *trail, struct bytes key)
{
    if (key.len <= ORIGIN_BYTES)
        return false;
    struct key mark;
    struct bytes origin = bytes_skip(key, key.len - ORIGIN_BYTES);
    struct bytes random = bytes_skip(origin, COUNT_BYTES);
    uint64_t count = be_get(origin.data, COUNT_BYTES);
    bool is_new = !map_find(&round->recovered, origin) &&
                  !iter_find(trail, key_of_mark(&mark, KEY_RESCUED, origin));
    if (key.len == 1 + ORIGIN_BYTES) {
        *(uint64_t *)map_add(&round->counts, random, NULL) = count;
        return is_new;
    }
    if (!is_new || count <= collected_count(round, trail, random))
        return false;
    map_add(&round->recovered, origin, NULL);
    return true;
}

/* Whether any node has more. One that fails keeps its entries for a later round. */
static bool take_spools(struct store *store, struct view *trail, struct collection *round)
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

static void put_marks(const struct collection *round, struct txn *txn)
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
    for (size_t i = 0; i < round->recovered.count; i++)
        txn_put(txn, key_of_mark(&key, KEY_RESCUED, round->recovered.entries[i].key), BYTES_NONE);
}

static enum status decide_round(void *context, struct txn *txn, struct error *err)
{
    struct collection *round = context;
    struct audit_draft draft = {0};
    struct view *trail = txn_view(txn, HOME_AUDIT);
    if (trail->epoch != round->epoch) /* another owner may have collected the same */
        return error_set(err, ST_BUSY, "the audit trail changed hands meanwhile");
    struct iter *iter = iter_new(trail);
    round->head = audit_find_head(iter, &round->anchor);
    iter_free(iter);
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

static enum status update_segments_and_anchor(struct spool *spool, const struct collection *round,
                                              struct error *err)
{
    enum status st = audit_segments_catch_up(spool->store, round->head.position, err);
    if (st != ST_OK || clock_steady_us() < spool->next_anchor_us)
        return st;
    if (spool->next_anchor.position > round->anchor.position)
        st = commit_run(spool->store, audit_decide_anchor, &spool->next_anchor, err);
    spool->next_anchor = round->head;
    spool->next_anchor_us = clock_steady_us() + ANCHOR_LAG_US;
    return st;
}

static enum status run_round(struct spool *spool, bool *has_more, struct error *err)
{
    struct store *store = spool->store;
    struct collection round = {.counts.value_size = sizeof(uint64_t),
                               .recovered.value_size = sizeof(bool)};
    struct view *trail = NULL;
    if (audit_read_anchor(store, &round.anchor, err) != ST_OK ||
        view_open_owned(store, HOME_AUDIT, &trail, err) != ST_OK)
        return err->status;
    round.epoch = trail->epoch;
    round.calls = peers_calls_to_all(
        store, &(struct peer_call){.procedure = CALL_TAKE_OUTBOX, .is_bare = true});
    round.marks = mem_zeroed(round.calls.count, sizeof *round.marks);
    *has_more = take_spools(store, trail, &round);
    enum status st = view_status(trail, err);
    if (st == ST_OK && round.has_keys &&
        (st = commit_run(store, decide_round, &round, err)) == ST_OK)
        st = update_segments_and_anchor(spool, &round, err);
    view_close(trail);
    peer_calls_free(&round.calls);
    free(round.marks);
    free(round.items);
    map_free(&round.counts);
    map_free(&round.recovered);
    arena_free(&round.arena);
    return st;
}

enum status spool_collect(struct spool *spool, struct error *err)
{
    enum status st = ST_OK;
    pthread_mutex_lock(&spool->collecting);
    for (bool has_more = true; st == ST_OK && has_more;)
        st = run_round(spool, &has_more, err);
    pthread_mutex_unlock(&spool->collecting);
    return st;
}

static enum status collect_now(void *context, const struct peer_request *request,
                               struct buffer *reply, struct error *err)
{
    (void)request;
    (void)reply;
    return spool_collect(context, err);
}

enum status spool_open(struct store *store, void (*store_waiting)(struct store *store),
                       struct spool **opened, struct error *err)
{
    struct iter *iter = NULL;
    struct spool *spool = *opened = mem_alloc(sizeof *spool);
    *spool = (struct spool){store, store_waiting, .random = vault_random_id(),
                            .drafts.value_size = sizeof(struct audit_draft),
                            .collecting = PTHREAD_MUTEX_INITIALIZER};
    peers_serve(store, CALL_TAKE_OUTBOX, take_spool, spool);
    peers_serve(store, CALL_COLLECT_AUDIT, collect_now, spool);
    if (iter_open(store, HOME_GLOBAL, &iter, err) != ST_OK)
        return err->status;
    iter_seek_before(iter, bytes_at((const uint8_t[]){TABLE_SPOOL + 1}, 1));
    if (iter_within(iter, KEY_BYTES(&spool_table)) && iter->key.len > COUNT_BYTES)
        spool->count = be_get(iter->key.data + 1, COUNT_BYTES);
    return iter_close(iter, err);
}
