/* Filling an index in the order of its keys. A chunk's entries are spread over the whole of an
 * index, so many chunks for one file would each rewrite all of it, in turn: the file of those kept
 * apart, or a large shard's. Instead entries are read and sorted while no write waits, and are then
 * stored in order.
 *
 * What was read may be out of date by then, but only for a home that upkeep has marked as changed.
 * Those are left out here, and are all that the chunks then have to do. */
#include "index/build.h"
#include "index/lister.h"
#include "store/files/sorter.h"

#define BYTES_PER_THREAD (64 * MIB)
enum { SLICE_HOMES = 64, LARGE_SHARD_ROWS = 2 * BUILD_CHUNK_ROWS };

struct presort {
    struct build_site *site;
    struct kept *kept;
    uint32_t first_home, end_home;
    struct sorter *sorter;
    atomic_uint next_home;
    atomic_size_t entry_count;
    pthread_mutex_t lock; /* over taking from the sorter */
};

/* One thread's state while it reads entries. */
struct presort_reader {
    struct presort *presort;
    size_t worker, entry_count;
    struct error failure;
};

/* Some of the entries, in order, on their way into the index. */
struct sorted_chunk {
    const struct presort *presort;
    struct buffer entries; /* as pairs */
    size_t count;
};

static void sort_entry(void *context, struct bytes key, struct bytes value)
{
    struct presort_reader *reader = context;
    struct error err;
    reader->entry_count++;
    if (sorter_add(reader->presort->sorter, reader->worker, (struct pair){key, value}, &err) !=
        ST_OK)
        reader->failure = err;
}

/* Reads from `*home` up to `end` or the end of its shard, and leaves `*home` there. */
static enum status read_homes(struct presort_reader *reader, uint32_t *home, uint32_t end,
                              struct error *err)
{
    const struct presort *presort = reader->presort;
    struct database *db = presort->site->db;
    struct view *view = NULL;
    if (view_open(db->store, *home, &view, err) != ST_OK)
        return err->status;
    struct lister lister = {.index = &presort->kept->index, .put = sort_entry, .context = reader};
    enum status st = ST_OK;
    lister_open(&lister, db, view);
    for (lister_seek(&lister, *home); st == ST_OK && lister_home(&lister) < end;)
        st = lister_step(&lister, err);
    lister_close(&lister);
    if (reader->failure.status != ST_OK)
        st = (*err = reader->failure).status;
    if (st == ST_OK)
        st = view_status(view, err);
    uint32_t shard_end = view_facts(view).last_home + 1;
    *home = MIN(shard_end, end);
    view_close(view);
    return st;
}

/* Reading counts as the first half of the work, and storing as the second. */
static enum status read_entries(void *context, size_t task, size_t worker, struct error *err)
{
    struct presort *presort = context;
    struct presort_reader reader = {.presort = presort, .worker = task};
    enum status st = ST_OK;
    (void)worker;
    for (uint32_t home = 0; st == ST_OK && home < presort->end_home;) {
        uint32_t start = home = atomic_fetch_add(&presort->next_home, SLICE_HOMES);
        st = build_may_go_on(presort->site, presort->kept) ? ST_OK : build_stopped(err);
        for (uint32_t end = MIN(home + SLICE_HOMES, presort->end_home); st == ST_OK && home < end;)
            st = read_homes(&reader, &home, end, err);
        kept_advance(presort->kept, (home - start) / 2);
    }
    presort->entry_count += reader.entry_count;
    return st;
}

static enum status store_chunk(void *context, struct txn *txn, struct error *err)
{
    const struct sorted_chunk *chunk = context;
    const struct kept *kept = chunk->presort->kept;
    if (kept->state != INDEX_BUILDING || !build_may_go_on(chunk->presort->site, kept))
        return build_stopped(err);
    struct decoder in = decoder_of(buffer_bytes(&chunk->entries));
    for (struct pair entry; pair_decode(&in, &entry) && entry.key.data;)
        if (!kept->index.changed_homes[entry_home(entry.key)])
            txn_put(txn, entry.key, entry.value);
    return ST_OK;
}

static enum status take_chunk(struct presort *presort, struct sorted_chunk *chunk,
                              struct error *err)
{
    enum status st = ST_OK;
    struct pair entry;
    chunk->entries.len = chunk->count = 0;
    pthread_mutex_lock(&presort->lock);
    for (; chunk->count < BUILD_CHUNK_ROWS &&
           (st = sorter_next(presort->sorter, &entry, err)) == ST_OK && entry.key.len;
         chunk->count++)
        pair_encode(entry, &chunk->entries);
    pthread_mutex_unlock(&presort->lock);
    return st;
}

static enum status store_entries(void *context, size_t task, size_t worker, struct error *err)
{
    struct presort *presort = context;
    struct sorted_chunk chunk = {.presort = presort};
    struct buffer room = {0};
    uint32_t home = presort->kept->index.table == TABLE_INDEX ? presort->first_home : HOME_GLOBAL;
    size_t homes = presort->end_home - presort->first_home;
    enum status st = ST_OK;
    (void)task;
    (void)worker;
    while (st == ST_OK && (st = take_chunk(presort, &chunk, err)) == ST_OK && chunk.count) {
        st = commit_bulk_in(&room, presort->site->db->store, home, store_chunk, &chunk, err);
        kept_advance(presort->kept, (uint32_t)(chunk.count * homes / 2 / presort->entry_count));
    }
    buffer_free(&chunk.entries);
    buffer_free(&room);
    return st;
}

static enum status fill_homes(struct presort *presort, size_t threads, struct error *err)
{
    enum { STORERS = 2 }; /* one merges the next chunk while the other writes */
    presort->next_home = presort->first_home;
    presort->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    presort->sorter = sorter_new(store_folder(presort->site->db->store), threads,
                                 threads * BYTES_PER_THREAD, SIZE_MAX);
    enum status st = thread_share(threads, read_entries, presort, err);
    if (st == ST_OK)
        st = thread_share(MIN(threads, STORERS), store_entries, presort, err);
    sorter_free(presort->sorter);
    return st;
}

struct shard_list {
    struct build_site *site;
    struct kept *kept;
    struct shard_name shards[STORE_MAX_SHARDS];
};

/* A small shard is quicker to leave to the chunks, as if all of it had changed. */
static enum status fill_shard(void *context, size_t at, size_t worker, struct error *err)
{
    const struct shard_list *list = context;
    const struct shard_name *shard = &list->shards[at];
    struct view *view = NULL;
    (void)worker;
    if (view_open(list->site->db->store, shard->first_home, &view, err) != ST_OK)
        return err->status;
    bool is_large = view_facts(view).records > LARGE_SHARD_ROWS;
    view_close(view);
    struct presort presort = {.site = list->site,
                              .kept = list->kept,
                              .first_home = shard->first_home,
                              .end_home = shard->last_home + 1};
    if (is_large)
        return fill_homes(&presort, 1, err);
    for (uint32_t home = presort.first_home; home < presort.end_home; home++)
        list->kept->index.changed_homes[home] = true;
    return ST_OK;
}

enum status build_presorted(struct build_site *site, struct kept *kept, struct error *err)
{
    if (kept->index.table == TABLE_GLOBAL_INDEX)
        return fill_homes(&(struct presort){.site = site, .kept = kept, .end_home = PATIENT_HOMES},
                          thread_workers(), err);
    struct shard_list list = {.site = site, .kept = kept};
    return thread_share(store_list_shards(site->db->store, list.shards), fill_shard, &list, err);
}
