#include "index/build.h"

#include "base/thread.h"
#include "index/entry.h"
#include "index/walk.h"

/* Other writes wait for a chunk, which at this size takes about a tenth of a second. */
enum { CHUNK_ROWS = 300000, USUAL_ENTRY_BYTES = 64 };

struct build {
    struct database *db;
    const struct index *index;
    struct build_progress *progress;
    struct shard_facts shards[STORE_MAX_SHARDS];
    struct buffer rooms[THREAD_WORKERS_MAX]; /* where each worker lists its chunks' entries */
};

/* A job may be decided twice, so it reads `from` and writes only what follows. */
struct chunk {
    struct database *db;
    const struct index *index;
    uint32_t home;
    struct key from;

    struct key next; /* where the next chunk starts; empty at the end of the shard */
    uint32_t next_home;
};

static void end_chunk(struct chunk *chunk, struct iter *iter, struct bytes prefix)
{
    chunk->next.len = 0;
    chunk->next_home = view_facts(iter->view).last_home + 1;
    if (iter_within(iter, prefix))
        key_add(&chunk->next, iter->key);
}

/* Lists the entries of the patient that `iter` has reached, and counts the rows passed. */
static enum status fill_patient(struct txn *txn, const struct index *index, struct iter *iter,
                                struct index_entry *entry, struct arena *arena, size_t *rows,
                                struct error *err)
{
    struct patient patient;
    if (!walk_patient(iter, arena, &patient))
        return view_status(iter->view, err);
    for (const struct rowkey *key; (key = walk_row(iter, &patient)); iter_next(iter), ++*rows) {
        struct row row;
        if (rowkey_item(key) != index->dataset->number || patient.state & PATIENT_RESTRICTED)
            continue;
        if (!row_decode(iter->value, &row))
            return error_set(err, ST_DAMAGED, "a record is malformed");
        if (row.flags & ROW_VOIDED)
            continue;
        if (entry_make(entry, index, &patient, arena, key, &row, err) != ST_OK)
            return err->status;
        txn_put(txn, key_bytes(&entry->key), buffer_bytes(&entry->value));
    }
    return ST_OK;
}

static enum status fill_chunk(void *context, struct txn *txn, struct error *err)
{
    struct chunk *chunk = context;
    struct bytes table = bytes_at(chunk->from.data, 1);
    struct index_entry entry = {
        .vault = store_vault(chunk->db->store),
        .dataset = schema_dataset(chunk->db->schema, chunk->index->dataset->number)};
    struct arena arena = {0};
    struct iter *iter = iter_new(txn_view(txn, chunk->home));
    iter_seek(iter, key_bytes(&chunk->from));
    enum status st = ST_OK;
    for (size_t rows = 0; st == ST_OK && rows < CHUNK_ROWS && iter_within(iter, table);) {
        arena_reset(&arena);
        st = fill_patient(txn, chunk->index, iter, &entry, &arena, &rows, err);
    }
    end_chunk(chunk, iter, table);
    if (chunk->next.len)
        chunk->next_home = key_home(key_bytes(&chunk->next));
    iter_free(iter);
    arena_free(&arena);
    buffer_free(&entry.value);
    return st;
}

static enum status empty_chunk(void *context, struct txn *txn, struct error *err)
{
    struct chunk *chunk = context;
    struct bytes prefix = bytes_at(chunk->from.data, ENTRY_PREFIX_BYTES);
    struct iter *iter = iter_new(txn_view(txn, chunk->home));
    iter_seek(iter, key_bytes(&chunk->from));
    for (size_t rows = 0; rows < CHUNK_ROWS && iter_within(iter, prefix); rows++, iter_next(iter))
        txn_delete(txn, iter->key);
    end_chunk(chunk, iter, prefix);
    enum status st = view_status(iter->view, err);
    iter_free(iter);
    return st;
}

static enum status run_chunk(struct build *build, size_t worker, struct chunk *chunk,
                             commit_decide decide, struct error *err)
{
    if (build->progress->cancelled)
        return error_set(err, ST_BUSY, "the work on the index was stopped");
    uint32_t target = build->index->table == TABLE_GLOBAL_INDEX ? HOME_GLOBAL : chunk->home;
    struct buffer *room = &build->rooms[worker];
    if (!room->data) {
        room->capacity = (size_t)CHUNK_ROWS * USUAL_ENTRY_BYTES;
        room->data = mem_alloc_large(room->capacity);
    }
    return commit_bulk_in(room, build->db->store, target, decide, chunk, err);
}

static void build_free(struct build *build)
{
    for (size_t i = 0; i < COUNT_OF(build->rooms); i++)
        buffer_free(&build->rooms[i]);
}

/* These go by homes, which name the same patients even if the shard is split meanwhile. */
static enum status fill_shard(void *context, size_t shard, size_t worker, struct error *err)
{
    struct build *build = context;
    uint32_t end = build->shards[shard].last_home + 1;
    struct chunk chunk = {
        .db = build->db, .index = build->index, .home = build->shards[shard].first_home};
    for (; chunk.home < end; chunk.home = chunk.next_home) {
        chunk.from = chunk.next;
        if (!chunk.from.len)
            key_start(&chunk.from, TABLE_RECORDS);
        if (run_chunk(build, worker, &chunk, fill_chunk, err) != ST_OK)
            return err->status;
        build->progress->homes_done += MIN(chunk.next_home, end) - chunk.home;
    }
    return ST_OK;
}

enum status build_fill(struct database *db, const struct index *index,
                       struct build_progress *progress, struct error *err)
{
    struct build build = {.db = db, .index = index, .progress = progress};
    struct snapshot snapshot;
    if (snapshot_open(db->store, &snapshot, err) != ST_OK)
        return err->status;
    size_t count = snapshot.count;
    for (size_t i = 0; i < count; i++)
        build.shards[i] = view_facts(snapshot.views[i]);
    snapshot_close(&snapshot);
    enum status st = thread_share(count, fill_shard, &build, err);
    build_free(&build);
    return st;
}

enum status build_empty(struct database *db, const struct index *index,
                        struct build_progress *progress, struct error *err)
{
    struct build build = {.db = db, .index = index, .progress = progress};
    bool global = index->table == TABLE_GLOBAL_INDEX;
    struct chunk chunk = {.db = db, .index = index, .home = global ? HOME_GLOBAL : 0};
    enum status st = ST_OK;
    do {
        entry_prefix(&chunk.from, index);
        st = run_chunk(&build, 0, &chunk, empty_chunk, err);
        if (!chunk.next.len)
            chunk.home = global ? PATIENT_HOMES : chunk.next_home;
    } while (st == ST_OK && chunk.home != PATIENT_HOMES);
    build_free(&build);
    return st;
}
