/* Filling an index that is kept apart. A shard's entries are spread over the whole of that one
 * file, so chunks would each rewrite all of it, in turn. Instead all cores read and sort entries
 * while no write waits, and they are then stored in order.
 *
 * What was read may be out of date by then, but only for a home that upkeep has marked as changed.
 * Those are left out here, and are all that the chunks then have to do. */
#include "index/build.h"
#include "index/lister.h"
#include "store/change.h"
#include "store/sorter.h"

#define PILE_BYTES (24 * MIB)
enum { SLICE_HOMES = 64 };

/* What a worker has read, and not yet handed in to be sorted. */
struct pile {
    struct buffer entries; /* as changes */
    size_t count;
};

struct presort {
    struct build_site *site;
    struct kept *kept;
    struct sorter *sorter;
    atomic_uint next_home;
    atomic_size_t read_bytes, stored_bytes;
};

/* Some of the entries, in order. */
struct chunk {
    const struct presort *presort;
    struct buffer entries;
};

static void add_to_pile(void *context, struct bytes key, struct bytes value)
{
    struct pile *pile = context;
    change_encode(&(struct change){key, value, 0}, &pile->entries);
    pile->count++;
}

/* Reads from `*home` up to `end` or the end of its shard, and leaves `*home` there. */
static enum status read_homes(struct presort *presort, struct pile *pile, uint32_t *home,
                              uint32_t end, struct error *err)
{
    struct database *db = presort->site->db;
    struct view *view = NULL;
    if (view_open(db->store, *home, &view, err) != ST_OK)
        return err->status;
    struct lister lister = {.index = &presort->kept->index, .put = add_to_pile, .context = pile};
    enum status st = ST_OK;
    lister_open(&lister, db, view);
    for (lister_seek(&lister, *home); st == ST_OK && lister_home(&lister) < end;)
        st = lister_step(&lister, err);
    lister_close(&lister);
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
    struct pile pile = {
        .entries = {.data = mem_alloc_large(2 * PILE_BYTES), .capacity = 2 * PILE_BYTES}};
    enum status st = ST_OK;
    (void)task;
    for (uint32_t home = 0; st == ST_OK && home < PATIENT_HOMES;) {
        home = atomic_fetch_add(&presort->next_home, SLICE_HOMES);
        st = build_may_go_on(presort->site) ? ST_OK : build_stopped(err);
        for (uint32_t end = MIN(home + SLICE_HOMES, PATIENT_HOMES); st == ST_OK && home < end;)
            st = read_homes(presort, &pile, &home, end, err);
        presort->kept->homes_done = MIN(home, PATIENT_HOMES) / 2;
        if (st != ST_OK || (pile.entries.len < PILE_BYTES && home < PATIENT_HOMES))
            continue;
        st = sorter_add_run(presort->sorter, worker, buffer_bytes(&pile.entries), pile.count, err);
        presort->read_bytes += pile.entries.len;
        pile.entries.len = pile.count = 0;
    }
    buffer_free(&pile.entries);
    return st;
}

static enum status store_chunk(void *context, struct txn *txn, struct error *err)
{
    const struct chunk *chunk = context;
    const struct kept *kept = chunk->presort->kept;
    if (kept->state != INDEX_BUILDING || !build_may_go_on(chunk->presort->site))
        return build_stopped(err);
    struct decoder in = decoder_of(buffer_bytes(&chunk->entries));
    for (struct change entry; change_decode(&in, &entry);)
        if (!kept->index.changed_homes[entry_home(entry.key)])
            txn_put(txn, entry.key, entry.value);
    return ST_OK;
}

static enum status store_entries(void *context, size_t task, size_t worker, struct error *err)
{
    struct presort *presort = context;
    struct chunk chunk = {.presort = presort};
    struct buffer room = {0};
    enum status st = ST_OK;
    (void)task;
    (void)worker;
    while (st == ST_OK &&
           (st = sorter_take(presort->sorter, BUILD_CHUNK_ROWS, &chunk.entries, err)) == ST_OK &&
           chunk.entries.len) {
        st = commit_bulk_in(&room, presort->site->db->store, HOME_GLOBAL, store_chunk, &chunk, err);
        size_t stored =
            atomic_fetch_add(&presort->stored_bytes, chunk.entries.len) + chunk.entries.len;
        presort->kept->homes_done =
            (uint32_t)((presort->read_bytes + stored) * (PATIENT_HOMES / 2) / presort->read_bytes);
        chunk.entries.len = 0;
    }
    buffer_free(&chunk.entries);
    buffer_free(&room);
    return st;
}

enum status build_presorted(struct build_site *site, struct kept *kept, struct error *err)
{
    enum { STORERS = 2 }; /* one merges the next chunk while the other writes */
    struct presort presort = {.site = site, .kept = kept, .sorter = sorter_new(site->db->store)};
    enum status st = thread_share(thread_workers(), read_entries, &presort, err);
    if (st == ST_OK)
        st = thread_share(STORERS, store_entries, &presort, err);
    sorter_free(presort.sorter);
    return st;
}
