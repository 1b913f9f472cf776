/*     CALL_INDEX_CHUNK  index | the state that it serves | the key to start at, if any
 *                       -> the next chunk's home | the key to start that at, if any */
#include "index/build.h"

#include <stdlib.h>

#include "index/lister.h"
#include "store/peers/peers.h"

enum { USUAL_ENTRY_BYTES = 64 };

/* A job may be decided twice, so it reads `from` and writes only what follows. */
struct build_chunk {
    struct database *db;
    const struct kept *kept;
    size_t most_rows;
    uint32_t home;
    struct key from;

    struct key next; /* where the next chunk starts; empty at the end of the shard */
    uint32_t next_home;
};

enum status build_stopped(struct error *err)
{
    return error_set(err, ST_BUSY, "the work on the index was stopped");
}

static void end_chunk(struct build_chunk *chunk, struct iter *iter, struct bytes prefix)
{
    chunk->next.len = 0;
    chunk->next_home = view_facts(iter->view).last_home + 1;
    if (iter_within(iter, prefix)) {
        key_add(&chunk->next, iter->key);
        chunk->next_home = chunk->home;
    }
}

static void put_entry(void *txn, struct bytes key, struct bytes value)
{
    txn_put(txn, key, value);
}

/* The first from `home` on that presorting has left undone. */
static uint32_t next_to_fill(const struct index *index, uint32_t home)
{
    while (index->changed_homes && home < PATIENT_HOMES && !index->changed_homes[home])
        home++;
    return home;
}

static enum status fill_chunk(void *context, struct txn *txn, struct error *err)
{
    struct build_chunk *chunk = context;
    if (chunk->kept->state != INDEX_BUILDING) /* its removal may have passed already */
        return build_stopped(err);
    struct lister lister = {.index = &chunk->kept->index, .put = put_entry, .context = txn};
    lister_open(&lister, chunk->db, txn_view(txn, chunk->home));
    iter_seek(lister.iter, key_bytes(&chunk->from));
    enum status st = ST_OK;
    uint32_t home = 0;
    while (st == ST_OK && (home = lister_home(&lister)) < PATIENT_HOMES &&
           lister.rows < chunk->most_rows) {
        uint32_t wanted = next_to_fill(lister.index, home);
        if (wanted == home)
            st = lister_step(&lister, err);
        else
            lister_seek(&lister, wanted);
    }
    end_chunk(chunk, lister.iter, bytes_at(chunk->from.data, 1));
    if (chunk->next.len)
        chunk->next_home = home;
    lister_close(&lister);
    return st;
}

static enum status empty_chunk(void *context, struct txn *txn, struct error *err)
{
    struct build_chunk *chunk = context;
    struct bytes prefix = bytes_at(chunk->from.data, ENTRY_PREFIX_BYTES);
    struct iter *iter = iter_new(txn_view(txn, chunk->home));
    iter_seek(iter, key_bytes(&chunk->from));
    for (size_t rows = 0; rows < chunk->most_rows && iter_within(iter, prefix);
         rows++, iter_next(iter))
        txn_delete(txn, iter->key);
    end_chunk(chunk, iter, prefix);
    enum status st = view_status(iter->view, err);
    iter_free(iter);
    return st;
}

static struct buffer take_room(struct build_site *site, size_t rows)
{
    pthread_mutex_lock(&site->lock);
    struct buffer room = site->room_count ? site->rooms[--site->room_count] : (struct buffer){0};
    pthread_mutex_unlock(&site->lock);
    if (!room.data) {
        room.capacity = rows * USUAL_ENTRY_BYTES;
        room.data = mem_alloc_large(room.capacity);
    }
    return room;
}

static void give_room_back(struct build_site *site, struct buffer room)
{
    pthread_mutex_lock(&site->lock);
    if (site->room_count < COUNT_OF(site->rooms))
        site->rooms[site->room_count++] = room;
    else
        buffer_free(&room);
    pthread_mutex_unlock(&site->lock);
}

void build_site_shed(struct build_site *site)
{
    pthread_mutex_lock(&site->lock);
    while (site->room_count)
        buffer_free(&site->rooms[--site->room_count]);
    pthread_mutex_unlock(&site->lock);
}

static void start_chunk(struct build_chunk *chunk, bool fills, struct bytes from)
{
    if (from.len) {
        key_add(&chunk->from, from);
    } else if (fills) {
        key_start(&chunk->from, TABLE_RECORDS);
    } else {
        entry_prefix(&chunk->from, &chunk->kept->index);
        chunk->from.data[0] = chunk->home == HOME_GLOBAL ? TABLE_GLOBAL_INDEX : TABLE_INDEX;
    }
}

static enum status run_chunk(void *context, const struct peer_request *request,
                             struct buffer *reply, struct error *err)
{
    struct build_site *site = context;
    struct decoder in = decoder_of(request->body);
    struct build_chunk chunk = {
        .db = site->db,
        .kept = kept_numbered(site->db->indexes, (uint32_t)decode_varint(&in)),
        .most_rows = store_is_clustered(request->store)
                         ? BUILD_REPLICATED_CHUNK_ROWS
                         : commit_bulk_records(request->store, BUILD_CHUNK_ROWS),
        .home = request->home};
    bool fills = decode_varint(&in) == INDEX_BUILDING;
    struct bytes from = decode_rest(&in);
    if (in.failed || from.len > KEY_MAX_BYTES || chunk.home == HOME_END)
        return peers_malformed(err);
    if (!chunk.kept)
        return build_stopped(err);
    start_chunk(&chunk, fills, from);

    bool goes_apart = fills && chunk.kept->index.table == TABLE_GLOBAL_INDEX;
    struct buffer room = take_room(site, chunk.most_rows);
    enum status st = commit_bulk_in(&room, request->store, goes_apart ? HOME_GLOBAL : chunk.home,
                                    fills ? fill_chunk : empty_chunk, &chunk, err);
    give_room_back(site, room);
    buffer_add_varint(reply, chunk.next_home);
    buffer_add(reply, key_bytes(&chunk.next));
    return st;
}

void build_site_open(struct build_site *site, struct database *db)
{
    *site = (struct build_site){.db = db, .lock = PTHREAD_MUTEX_INITIALIZER};
    peers_serve(db->store, CALL_INDEX_CHUNK, run_chunk, site);
}

bool build_may_go_on(struct build_site *site, const struct kept *kept)
{
    return progress_check(kept->progress, &(struct error){0}) == ST_OK &&
           peers_is_leader(site->db->store) && peers_is_ready(site->db->store);
}

/* What is left of a shard. Homes name the same patients even if it is split meanwhile. */
struct stretch {
    uint32_t home, end;
    struct buffer body; /* of the call for its next chunk */
    bool is_taken;
};

struct build {
    struct build_site *site;
    struct kept *kept;
    enum index_state state;
    atomic_bool has_failed;
    pthread_mutex_t lock; /* over which stretches are taken */
    struct stretch stretches[STORE_MAX_SHARDS + 1];
    size_t count;
};

/* One chunk for each node, to be run side by side. */
struct build_round {
    struct stretch *stretches[NODES_MAX];
    struct node_name owners[NODES_MAX];
    struct peer_call calls[NODES_MAX];
    size_t count;
};

static void aim(const struct build *build, struct stretch *stretch, uint32_t home,
                struct bytes from)
{
    stretch->home = home;
    stretch->body.len = 0;
    buffer_add_varint(&stretch->body, build->kept->index.number);
    buffer_add_varint(&stretch->body, build->state);
    buffer_add(&stretch->body, from);
}

static void add_stretch(struct build *build, uint32_t first_home, uint32_t last_home)
{
    struct stretch *stretch = &build->stretches[build->count++];
    stretch->end = last_home + 1;
    aim(build, stretch, first_home, BYTES_NONE);
}

static void offer(struct store *store, struct build_round *round, struct stretch *stretch)
{
    struct node_name *owner = &round->owners[round->count];
    if (!peers_find_owner(store, stretch->home, owner))
        *owner = (struct node_name){0};
    for (size_t i = 0; i < round->count; i++)
        if (node_name_equal(&round->owners[i], owner))
            return;
    stretch->is_taken = true;
    round->stretches[round->count] = stretch;
    round->calls[round->count++] = (struct peer_call){
        .procedure = CALL_INDEX_CHUNK, .home = stretch->home, .body = buffer_bytes(&stretch->body)};
}

/* Gives the last round's stretches back, and takes the next's. False if none is left to take. */
static bool start_round(struct build *build, struct build_round *round)
{
    pthread_mutex_lock(&build->lock);
    while (round->count)
        round->stretches[--round->count]->is_taken = false;
    for (size_t i = 0; i < build->count && round->count < NODES_MAX && !build->has_failed; i++) {
        struct stretch *stretch = &build->stretches[i];
        if (!stretch->is_taken && stretch->home < stretch->end)
            offer(build->site->db->store, round, stretch);
    }
    pthread_mutex_unlock(&build->lock);
    return round->count;
}

static void move_on(struct build *build, struct stretch *stretch, struct bytes reply)
{
    struct decoder in = decoder_of(reply);
    uint64_t next_home = decode_varint(&in);
    uint32_t home = (uint32_t)MIN(next_home, stretch->end);
    kept_advance(build->kept, home - stretch->home);
    aim(build, stretch, home, decode_rest(&in));
}

static enum status run_rounds(void *context, size_t task, size_t worker, struct error *err)
{
    struct build *build = context;
    struct build_round *round = mem_zeroed(1, sizeof *round);
    enum status st = ST_OK;
    (void)task;
    (void)worker;
    while (st == ST_OK && start_round(build, round)) {
        st = build_may_go_on(build->site, build->kept)
                 ? peers_call(build->site->db->store, round->calls, round->count, err)
                 : build_stopped(err);
        for (size_t i = 0; i < round->count; i++) {
            if (st == ST_OK)
                move_on(build, round->stretches[i], buffer_bytes(&round->calls[i].reply));
            buffer_free(&round->calls[i].reply);
        }
    }
    if (st != ST_OK)
        build->has_failed = true;
    free(round);
    return st;
}

static enum status run_build(struct build_site *site, struct kept *kept, enum index_state state,
                             size_t workers, struct error *err)
{
    struct build build = {
        .site = site, .kept = kept, .state = state, .lock = PTHREAD_MUTEX_INITIALIZER};
    struct shard_name shards[STORE_MAX_SHARDS];
    size_t count = store_list_shards(site->db->store, shards);
    for (size_t i = 0; i < count; i++)
        add_stretch(&build, shards[i].first_home, shards[i].last_home);
    /* It may have entries in the shards too, from a time in a cluster. */
    if (state == INDEX_DROPPING && kept->index.table == TABLE_GLOBAL_INDEX)
        add_stretch(&build, HOME_GLOBAL, HOME_GLOBAL);
    enum status st = thread_share(workers, run_rounds, &build, err);
    for (size_t i = 0; i < build.count; i++)
        buffer_free(&build.stretches[i].body);
    return st;
}

enum status build_fill(struct build_site *site, struct kept *kept, struct error *err)
{
    kept->homes_done = 0;
    if (kept->index.changed_homes && build_presorted(site, kept, err) != ST_OK)
        return err->status;
    return run_build(site, kept, INDEX_BUILDING, thread_workers(), err);
}

/* Nobody waits for it, so it leaves the other cores alone. */
enum status build_empty(struct build_site *site, struct kept *kept, struct error *err)
{
    return run_build(site, kept, INDEX_DROPPING, 1, err);
}
