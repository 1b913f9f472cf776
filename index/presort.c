/* Filling an index that is kept apart. A shard's entries are spread over the whole of that one
 * file, so chunks would each rewrite all of it, in turn. Instead all cores read and sort entries
 * while no write waits, and they are then stored in order.
 *
 * What was read may be out of date by then, but only for a home that upkeep has marked as changed.
 * Those are left out here, and are all that the chunks then have to do. */
#include <stdlib.h>

#include "base/sort.h"
#include "index/build.h"
#include "index/lister.h"
#include "store/change.h"

#define PASS_BYTES (192 * MIB) /* of entries that are held at once */
enum { SLICE_HOMES = 256, LOOK_AHEAD = 16 };

/* What one worker has read in a pass. */
struct pile {
    struct buffer entries;   /* as changes */
    struct sort_item *items; /* `tag` is the length of the whole change */
    size_t count;
    size_t stored, listed; /* positions in `items`: before the job in hand, and after it */
};

struct presort {
    struct build_site *site;
    struct kept *kept;
    atomic_uint next_home;
    atomic_size_t held_bytes;
    struct pile piles[THREAD_WORKERS_MAX];
    size_t pile_count;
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

static void sort_pile(struct pile *pile)
{
    pile->items = mem_resize(NULL, pile->count + 1, sizeof *pile->items);
    struct decoder in = decoder_of(buffer_bytes(&pile->entries));
    struct change change;
    for (size_t i = 0, left = in.left; change_decode(&in, &change); i++, left = in.left)
        pile->items[i] = (struct sort_item){change.key.data, (uint32_t)change.key.len,
                                            (uint32_t)(left - in.left), 0};
    sort_items(pile->items, pile->count);
}

static enum status fill_pile(void *context, size_t task, size_t worker, struct error *err)
{
    struct presort *presort = context;
    struct pile pile = {.entries.capacity = PASS_BYTES / presort->pile_count};
    enum status st = ST_OK;
    (void)worker;
    pile.entries.data = mem_alloc_large(pile.entries.capacity);
    while (st == ST_OK && presort->held_bytes < PASS_BYTES) {
        uint32_t home = atomic_fetch_add(&presort->next_home, SLICE_HOMES);
        if (home >= PATIENT_HOMES)
            break;
        size_t before = pile.entries.len + pile.count * sizeof *pile.items;
        st = build_may_go_on(presort->site) ? ST_OK : build_stopped(err);
        for (uint32_t end = home + SLICE_HOMES; st == ST_OK && home < end;)
            st = read_homes(presort, &pile, &home, end, err);
        presort->held_bytes += pile.entries.len + pile.count * sizeof *pile.items - before;
    }
    if (st == ST_OK)
        sort_pile(&pile);
    presort->piles[task] = pile;
    return st;
}

static struct bytes next_key(const struct pile *pile)
{
    return bytes_at(pile->items[pile->listed].key, pile->items[pile->listed].len);
}

/* The one whose next entry is the lowest; NULL once all have been listed. */
static struct pile *lowest_pile(struct presort *presort)
{
    struct pile *lowest = NULL;
    for (struct pile *pile = presort->piles; pile < presort->piles + presort->pile_count; pile++)
        if (pile->listed < pile->count &&
            (!lowest || bytes_compare(next_key(pile), next_key(lowest)) < 0))
            lowest = pile;
    return lowest;
}

static enum status store_some(void *context, struct txn *txn, struct error *err)
{
    struct presort *presort = context;
    if (presort->kept->state != INDEX_BUILDING || !build_may_go_on(presort->site))
        return build_stopped(err);
    for (size_t i = 0; i < presort->pile_count; i++)
        presort->piles[i].listed = presort->piles[i].stored;
    struct pile *pile = NULL;
    for (size_t rows = 0; rows < BUILD_CHUNK_ROWS && (pile = lowest_pile(presort)); rows++) {
        const struct sort_item *item = &pile->items[pile->listed++];
        if (pile->listed + LOOK_AHEAD < pile->count) {
            __builtin_prefetch(item[LOOK_AHEAD].key);
            __builtin_prefetch(item[LOOK_AHEAD].key + item[LOOK_AHEAD].len);
        }
        if (presort->kept->index.changed_homes[entry_home(bytes_at(item->key, item->len))])
            continue;
        struct decoder in = decoder_of(bytes_at(item->key - CHANGE_KEY_OFFSET, item->tag));
        struct change change;
        if (change_decode(&in, &change))
            txn_put(txn, change.key, change.value);
    }
    return ST_OK;
}

static enum status run_pass(struct presort *presort, struct buffer *room, struct error *err)
{
    presort->held_bytes = 0;
    enum status st = thread_share(presort->pile_count, fill_pile, presort, err);
    while (st == ST_OK && lowest_pile(presort)) {
        st = commit_bulk_in(room, presort->site->db->store, HOME_GLOBAL, store_some, presort, err);
        for (size_t i = 0; i < presort->pile_count; i++)
            presort->piles[i].stored = presort->piles[i].listed;
    }
    for (size_t i = 0; i < presort->pile_count; i++) {
        buffer_free(&presort->piles[i].entries);
        free(presort->piles[i].items);
        presort->piles[i] = (struct pile){0};
    }
    return st;
}

enum status build_presorted(struct build_site *site, struct kept *kept, struct error *err)
{
    struct presort presort = {.site = site, .kept = kept, .pile_count = thread_workers()};
    struct buffer room = {0};
    enum status st = ST_OK;
    while (st == ST_OK && kept->homes_done < PATIENT_HOMES) {
        st = run_pass(&presort, &room, err);
        uint32_t reached = presort.next_home;
        kept->homes_done = MIN(reached, PATIENT_HOMES);
    }
    buffer_free(&room);
    return st;
}
