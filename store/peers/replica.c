#include <stdlib.h>

#include "base/clock.h"
#include "store/engine/watchers.h"
#include "store/peers/node.h"
#include "store/rewrite.h"

/* A copy that has missed more changes of owner than this is taken to have diverged. */
enum { POSITION_BYTES = 16, ENDS_MAX_BYTES = 4096 * POSITION_BYTES, SAVE_OVERHEAD_BYTES = 160 };

struct bytes key_of_replica(struct key *key, uint32_t home, enum replica_key kind)
{
    key_start(key, TABLE_REPLICA);
    key_add_be(key, home, 4);
    key_add_be(key, kind, 1);
    return key_bytes(key);
}

void replica_state_advance(struct vault *vault, struct replica_state *state,
                           const struct replica_entry *entry)
{
    state->position = (struct log_position){entry->epoch, state->position.number + 1};
    state->stream_seq = entry->stream_seq;
    if (!entry->wipes)
        return;
    state->wipe_owed = state->position.number;
    vault_hash(vault, HASH_NEXT_STREAM_KEY, KEY_BYTES(&state->stream_key), state->stream_key,
               sizeof state->stream_key);
}

static void add_put(uint32_t home, enum replica_key kind, struct bytes value,
                    struct buffer *changes)
{
    struct key key;
    change_encode(&(struct change){key_of_replica(&key, home, kind), value, 0}, changes);
}

static void add_state(uint32_t home, const struct replica_state *state, struct buffer *changes)
{
    const uint64_t numbers[] = {state->position.epoch, state->position.number, state->stream_seq,
                                state->wipe_owed, state->wipe_done};
    uint8_t value[sizeof numbers + sizeof state->stream_key];
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        be_put(value + 8 * i, numbers[i], 8);
    memcpy(value + sizeof numbers, state->stream_key, sizeof state->stream_key);
    add_put(home, KEY_STATE, KEY_BYTES(&value), changes);
}

void replica_save(struct replica *replica, const struct replica_state *state,
                  struct buffer *changes)
{
    struct buffer *ends = &replica->epoch_ends;
    struct log_position before = replica->state.position;
    if (before.number && before.epoch != state->position.epoch) {
        if (ends->len == ENDS_MAX_BYTES)
            memmove(ends->data, ends->data + POSITION_BYTES, ends->len -= POSITION_BYTES);
        buffer_add_be(ends, before.epoch, 8);
        buffer_add_be(ends, before.number, 8);
        add_put(replica->name.first_home, KEY_EPOCH_ENDS, buffer_bytes(ends), changes);
    }
    replica->state = *state;
    add_state(replica->name.first_home, state, changes);
}

size_t replica_save_room(const struct replica *replica)
{
    return replica->epoch_ends.len + SAVE_OVERHEAD_BYTES;
}

struct view *replica_view(struct replica *replica)
{
    return view_new(replica->store, replica->name.first_home, false);
}

/* Appends the value of one of its own keys, if it has that. */
static enum status read_own(struct replica *replica, enum replica_key kind, struct buffer *value,
                            struct error *err)
{
    struct key key;
    struct view *view = replica_view(replica);
    struct iter *iter = iter_new(view);
    if (iter_find(iter, key_of_replica(&key, replica->name.first_home, kind)))
        buffer_add(value, iter->value);
    iter_free(iter);
    enum status st = view_status(view, err);
    view_close(view);
    return st;
}

/* Needs the gate. */
static enum status load(struct replica *replica, struct error *err)
{
    struct buffer value = {0};
    replica->epoch_ends.len = 0;
    enum status st = read_own(replica, KEY_STATE, &value, err);
    if (st == ST_OK)
        st = read_own(replica, KEY_EPOCH_ENDS, &replica->epoch_ends, err);
    struct decoder in = decoder_of(buffer_bytes(&value));
    struct replica_state *state = &replica->state;
    state->position.epoch = decode_be(&in, 8);
    state->position.number = decode_be(&in, 8);
    state->stream_seq = decode_be(&in, 8);
    state->wipe_owed = decode_be(&in, 8);
    state->wipe_done = decode_be(&in, 8);
    decode_into(&in, state->stream_key, sizeof state->stream_key);
    buffer_wipe(&value);
    if (replica->name.first_home == HOME_CATALOGUE) {
        replica->store->peers->watched_number = state->position.number;
        peers_note_catalogue(replica->store, state->position.number);
    }
    return st;
}

struct replica *replica_new(struct store *store, struct shard_name name)
{
    struct peers *peers = store->peers;
    struct replica *replica = mem_zeroed(1, sizeof *replica);
    replica->store = store;
    replica->name = name;
    pthread_mutex_lock(&peers->lock);
    replica->next = peers->replicas;
    peers->replicas = replica;
    pthread_mutex_unlock(&peers->lock);
    return replica;
}

enum status replicas_load(struct store *store, struct error *err)
{
    enum status st = ST_OK;
    pthread_rwlock_wrlock(&store->gate);
    for (size_t i = 0; i < store->shard_count && st == ST_OK; i++) {
        struct replica *replica = store->shards[i]->replica;
        if (replica && !replica->state.position.number)
            st = load(replica, err);
    }
    pthread_rwlock_unlock(&store->gate);
    return st;
}

static enum status decide_founding(void *context, struct txn *txn, struct error *err)
{
    (void)context;
    (void)err;
    txn_pin(txn, NULL, TXN_COPIED);
    for (size_t i = 0; i < txn->store->shard_count; i++) {
        struct replica_state state = {.position.number = 1};
        vault_random((uint8_t *)&state.position.epoch, sizeof state.position.epoch);
        vault_random(state.stream_key, sizeof state.stream_key);
        if (txn->store->shards[i]->replica)
            add_state(txn->store->shards[i]->first_home, &state, &txn->changes);
    }
    return ST_OK;
}

enum status replicas_found(struct store *store, struct error *err)
{
    /* A cluster keeps every index in the patients' shards. */
    struct rewrite_order order = {.home = HOME_GLOBAL, .replaces = true};
    if (rewrite_own_file(store, &order, err) != ST_OK)
        return err->status;
    return commit_run(store, decide_founding, NULL, err);
}

size_t replicas_list(struct store *store, struct replica *replicas[REPLICAS_MAX])
{
    size_t count = 0;
    pthread_mutex_lock(&store->view_lock);
    for (size_t i = 0; i < store->shard_count; i++)
        if (store->shards[i]->replica)
            replicas[count++] = store->shards[i]->replica;
    pthread_mutex_unlock(&store->view_lock);
    return count;
}

struct replica *replica_of(struct store *store, uint32_t home)
{
    pthread_mutex_lock(&store->view_lock);
    struct replica *replica = store->shards[store_shard_at(store, home)]->replica;
    pthread_mutex_unlock(&store->view_lock);
    return replica;
}

struct replica_state replica_state(struct replica *replica)
{
    pthread_rwlock_rdlock(&replica->store->gate);
    struct replica_state state = replica->state;
    pthread_rwlock_unlock(&replica->store->gate);
    return state;
}

bool replica_has_passed(struct replica *replica, struct log_position position)
{
    pthread_rwlock_rdlock(&replica->store->gate);
    struct log_position last = replica->state.position;
    struct decoder in = decoder_of(buffer_bytes(&replica->epoch_ends));
    while (last.epoch != position.epoch && in.left) {
        last.epoch = decode_be(&in, 8);
        last.number = decode_be(&in, 8);
    }
    pthread_rwlock_unlock(&replica->store->gate);
    return last.epoch == position.epoch && last.number >= position.number;
}

bool replica_is_owned(const struct replica *replica)
{
    int64_t until_us = replica->lease_until_us;
    return until_us && clock_steady_us() < until_us;
}

enum status replica_lead(struct replica *replica, uint64_t epoch, struct error *err)
{
    struct buffer intent = {0};
    struct buffer audited = {0};
    enum status st = read_own(replica, KEY_AUDITED, &audited, err);
    if (st == ST_OK)
        st = replica->store->notes->take_over(replica->store, buffer_bytes(&audited), err);
    if (st == ST_OK || st == ST_STORAGE_FULL) /* which must not keep it from serving reads */
        st = read_own(replica, KEY_INTENT, &intent, err);
    if (st == ST_OK) {
        replica->locked_by = intent.len >= 8 ? be_get(intent.data, 8) : 0;
        replica->locked_us = 0;
        replica->epoch = epoch;
    }
    buffer_free(&intent);
    buffer_free(&audited);
    return st;
}

void replica_set_lease(struct replica *replica, int64_t until_us)
{
    replica->lease_until_us = until_us;
}

/* A transaction that changes this node's copy alone. */
struct copying {
    struct replica *replica;
    const struct replica_entry *entries;
    size_t count;
    uint64_t wipe_done;
    uint32_t cut;
};

static enum status decide_entries(void *context, struct txn *txn, struct error *err)
{
    struct copying *copying = context;
    struct replica *replica = copying->replica;
    (void)err;
    txn_pin(txn, replica, TXN_COPIED);
    struct replica_state state = replica->state;
    for (size_t i = 0; i < copying->count; i++) {
        buffer_add(&txn->changes, copying->entries[i].changes);
        replica_state_advance(txn->store->vault, &state, &copying->entries[i]);
        if (i + 1 == copying->count || copying->entries[i + 1].epoch != state.position.epoch)
            replica_save(replica, &state, &txn->changes);
    }
    return ST_OK;
}

static enum status decide_wiped(void *context, struct txn *txn, struct error *err)
{
    struct copying *copying = context;
    (void)err;
    txn_pin(txn, copying->replica, TXN_COPIED);
    struct replica_state state = copying->replica->state;
    state.wipe_done = copying->wipe_done;
    replica_save(copying->replica, &state, &txn->changes);
    return ST_OK;
}

/* Were the key kept by one half, an erasure in the other would leave its old messages readable. */
static struct replica_state state_of_half(struct replica *replica, uint8_t half)
{
    struct replica_state state = replica->state;
    uint8_t seed[sizeof state.stream_key + 1];
    *bytes_put(seed, KEY_BYTES(&state.stream_key)) = half;
    vault_hash(replica->store->vault, HASH_NEXT_STREAM_KEY, KEY_BYTES(&seed), state.stream_key,
               sizeof state.stream_key);
    state.stream_seq = 0;
    return state;
}

static enum status decide_halves(void *context, struct txn *txn, struct error *err)
{
    struct copying *copying = context;
    struct replica *replica = copying->replica;
    struct key key;
    (void)err;
    txn_pin(txn, replica, TXN_COPIED);
    struct iter *iter = iter_new(txn_view(txn, copying->cut));
    bool was_done = iter_find(iter, key_of_replica(&key, copying->cut, KEY_STATE));
    /* Only a copy that missed the seal can be locked. */
    if (!was_done && iter_find(iter, key_of_replica(&key, replica->name.first_home, KEY_INTENT)))
        add_put(copying->cut, KEY_INTENT, iter->value, &txn->changes);
    iter_free(iter);
    if (was_done) /* before a crash; the keys must move on only once */
        return ST_OK;
    struct replica_state lower = state_of_half(replica, 0);
    struct replica_state upper = state_of_half(replica, 1);
    replica_save(replica, &lower, &txn->changes);
    add_state(copying->cut, &upper, &txn->changes);
    add_put(copying->cut, KEY_EPOCH_ENDS, buffer_bytes(&replica->epoch_ends), &txn->changes);
    return ST_OK;
}

static enum status reload(struct replica *replica, struct error *err)
{
    pthread_rwlock_wrlock(&replica->store->gate);
    enum status st = load(replica, err);
    pthread_rwlock_unlock(&replica->store->gate);
    return st;
}

/* The transaction has moved the state in memory on, so if it is not stored that must be read again.
 */
static enum status run_copying(struct copying *copying, commit_decide decide, struct error *err)
{
    struct error failure;
    enum status st = commit_run(copying->replica->store, decide, copying, err);
    if (st != ST_OK && reload(copying->replica, &failure) != ST_OK)
        store_stop(copying->replica->store, &failure);
    return st;
}

enum status replica_apply(struct replica *replica, const struct replica_entry *entries,
                          size_t count, struct error *err)
{
    return run_copying(&(struct copying){replica, entries, count, 0, 0}, decide_entries, err);
}

enum status replica_replace(struct replica *replica, struct view *source,
                            const atomic_bool *abandon, struct error *err)
{
    struct store *store = replica->store;
    struct rewrite_order order = {
        .home = replica->name.first_home, .abandon = abandon, .replaces = true, .source = source};
    struct view *old = order.home == HOME_CATALOGUE ? replica_view(replica) : NULL;
    if (old)
        peers_set_ready(store, 0);
    enum status st = rewrite_own_file(store, &order, err);
    pthread_rwlock_wrlock(&store->gate);
    if (st == ST_OK && old)
        watchers_tell_differences(store, old);
    if (st == ST_OK)
        st = load(replica, err);
    pthread_rwlock_unlock(&store->gate);
    view_close(old);
    return st;
}

static enum status decide_wipe(void *context, struct txn *txn, struct error *err)
{
    struct replica *replica = context;
    txn_pin(txn, replica, TXN_PROPOSED);
    if (!replica_is_owned(replica))
        return error_set(err, ST_ELSEWHERE, "its owner has changed");
    /* An entry must change something. */
    struct key key;
    txn_put(txn, key_of_replica(&key, replica->name.first_home, KEY_FENCE), BYTES_NONE);
    txn->wipes = true;
    return ST_OK;
}

enum status replica_order_wipe(struct replica *replica, struct error *err)
{
    return commit_run(replica->store, decide_wipe, replica, err);
}

enum status replica_do_wipe(struct replica *replica, const atomic_bool *abandon, struct error *err)
{
    struct replica_state state = replica_state(replica);
    struct rewrite_order order = {.home = replica->name.first_home, .abandon = abandon};
    if (state.wipe_done == state.wipe_owed)
        return ST_OK;
    if (rewrite_own_file(replica->store, &order, err) != ST_OK)
        return err->status;
    return run_copying(&(struct copying){.replica = replica, .wipe_done = state.wipe_owed},
                       decide_wiped, err);
}

enum status replica_split(struct replica *replica, uint32_t cut, const uint32_t ids[2],
                          struct error *err)
{
    struct rewrite_order order = {.home = cut, .splits = true, .ids = {ids[0], ids[1]}};
    if (replica_state(replica).position.number &&
        run_copying(&(struct copying){.replica = replica, .cut = cut}, decide_halves, err) != ST_OK)
        return err->status;
    if (rewrite_own_file(replica->store, &order, err) != ST_OK)
        return err->status;
    return replicas_load(replica->store, err);
}

enum status view_check_owned(struct view *view, struct error *err)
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
    if (view_check_owned(opened, err) != ST_OK) {
        view_close(opened);
        return err->status;
    }
    view_start_counting(store, opened, home);
    *view = opened;
    return ST_OK;
}
