#include "ingest/write/bulk.h"

#include <stdlib.h>

#include "base/thread.h"
#include "index/upkeep.h"
#include "ingest/write/decide.h"
#include "ingest/write/owners.h"
#include "ingest/write/piles.h"
#include "store/peers/peers.h"

/* What all the workers may have in hand at once. Each entry costs its own bytes twice, as itself
 * and as changes, and about this much beside. */
#define WORKING_BYTES (340 * MIB)
#define OVERHEAD_BYTES 380
/* Later shares reuse only some of what earlier ones freed, so the rest would mount up. */
#define SPARE_BYTES (200 * MIB)
/* Shares that go through the journal are kept small, as it holds up other writes.
 * So are those that are sent to another node. */
#define JOURNAL_SHARE_BYTES (16 * MIB)
#define USUAL_ENTRY_BYTES 700 /* with that overhead */

enum {
    HOMES_A_PILE = PATIENT_HOMES / PILE_COUNT,
    DIRECT_MIN_RECORDS = 20000, /* for fewer, the journal is quicker than a commit in each shard */
};

struct lane {
    _Alignas(64) struct packer packer;
    struct buffer entry; /* while adding; then room for a share's changes */
    uint64_t count;
};

struct bulk {
    struct lane lanes[THREAD_WORKERS_MAX];
    struct database *db;
    struct write_options options;
    struct piles *piles;
    struct bytes *new_hospitals;

    /* Set by bulk_write. */
    bool dry_run, direct;
    size_t working_bytes, share_bytes;
    uint32_t range_ends[STORE_MAX_SHARDS]; /* the home after each one's last (divide_homes) */
    struct buffer assumptions;             /* in a cluster */
    bulk_report report;
    void *report_context;
    pthread_mutex_t report_lock;
};

/* Entries that are decided together: those of some piles, between two places. */
struct share {
    struct bulk *bulk;
    struct buffer *room;
    size_t first_pile, end_pile;
    uint64_t first_place, last_place;
    struct sort_item *items;
    size_t count;
    struct outcome *outcomes;
};

struct bulk *bulk_new(struct database *db, const struct write_options *options)
{
    struct bulk *bulk = mem_checked(aligned_alloc(_Alignof(struct bulk), sizeof *bulk));
    size_t room = allowance_room(); /* not all is planned for, since others may come meanwhile */
    *bulk = (struct bulk){.db = db,
                          .options = *options,
                          .piles = piles_new(db->store, room / 3),
                          .working_bytes = MIN(room / 3, WORKING_BYTES),
                          .report_lock = PTHREAD_MUTEX_INITIALIZER};
    for (size_t i = 0; i < COUNT_OF(bulk->lanes); i++)
        bulk->lanes[i].packer = (struct packer){.db = db, .scope = options->scope};
    return bulk;
}

void bulk_free(struct bulk *bulk)
{
    if (!bulk)
        return;
    for (size_t i = 0; i < COUNT_OF(bulk->lanes); i++) {
        packer_free(&bulk->lanes[i].packer);
        buffer_free(&bulk->lanes[i].entry);
    }
    piles_free(bulk->piles);
    buffer_free(&bulk->assumptions);
    free(bulk->new_hospitals);
    free(bulk);
}

enum status bulk_add(struct bulk *bulk, size_t lane, const struct record *record, uint64_t place,
                     struct error *err)
{
    struct lane *own = &bulk->lanes[lane];
    own->entry.len = 0;
    enum status st = entry_pack(&own->packer, record, place, &own->entry, err);
    if (st != ST_OK)
        return st;
    own->count++;
    return piles_add(bulk->piles, lane, buffer_bytes(&own->entry), place, err);
}

uint64_t bulk_count(const struct bulk *bulk)
{
    uint64_t count = 0;
    for (size_t i = 0; i < COUNT_OF(bulk->lanes); i++)
        count += bulk->lanes[i].count;
    return count;
}

size_t bulk_new_hospitals(struct bulk *bulk, const struct bytes **texts)
{
    struct map listed = {0};
    size_t capacity = 0;
    for (size_t lane = 0; lane < COUNT_OF(bulk->lanes); lane++) {
        const struct map *seen = &bulk->lanes[lane].packer.hospitals;
        for (size_t i = 0; i < seen->count; i++) {
            const struct hospital *hospital = seen->entries[i].value;
            if (!hospital->is_new || map_find(&listed, hospital->text))
                continue;
            bulk->new_hospitals =
                mem_grow(bulk->new_hospitals, listed.count, &capacity, sizeof(struct bytes));
            bulk->new_hospitals[listed.count] = hospital->text;
            map_add(&listed, hospital->text, NULL);
        }
    }
    size_t count = listed.count;
    map_free(&listed);
    *texts = bulk->new_hospitals;
    return count;
}

static bool share_holds(const struct share *share, uint64_t first_place, uint64_t last_place)
{
    return last_place >= share->first_place && first_place <= share->last_place;
}

static enum status gather(struct share *share, struct arena *arena, struct error *err)
{
    size_t capacity = 0;
    for (size_t pile = share->first_pile; pile < share->end_pile; pile++) {
        const struct sheaf *sheaf = NULL;
        size_t start = share->count;
        for (size_t left = piles_sheaves(share->bulk->piles, pile, &sheaf); left; left--, sheaf++) {
            struct bytes entries = BYTES_NONE;
            if (share_holds(share, sheaf->first_place, sheaf->last_place) &&
                piles_read(share->bulk->piles, sheaf, arena, &entries, err) != ST_OK)
                return err->status;
            struct decoder in = decoder_of(entries);
            for (struct sort_item item; entry_next(&in, &item);) {
                share->items = mem_grow(share->items, share->count, &capacity, sizeof item);
                if (share_holds(share, entry_place(&item), entry_place(&item)))
                    share->items[share->count++] = item;
            }
        }
        if (share->count > start) /* now, while the pile is in the cache */
            sort_items(share->items + start, share->count - start);
    }
    return ST_OK;
}

/* Whether other writes are waiting behind its jobs. */
static bool must_yield(const struct bulk *bulk)
{
    return !bulk->dry_run && commit_bulk_records(bulk->db->store, SIZE_MAX) < SIZE_MAX;
}

static enum status decide_share(void *context, struct txn *txn, struct error *err)
{
    const struct share *share = context;
    struct write_options options = share->bulk->options;
    options.is_brief = must_yield(share->bulk);
    return decide_entries(share->bulk->db, txn, &options, share->items, share->count,
                          share->outcomes, err);
}

static enum status run_part(void *share, const struct sort_item *items, size_t count,
                            struct error *err)
{
    struct share piece = *(struct share *)share;
    piece.items += items - piece.items;
    piece.count = count;
    struct bulk *bulk = piece.bulk;
    struct store *store = bulk->db->store;
    if (store_is_clustered(store)) {
        struct forwarded_write write = {&bulk->options, buffer_bytes(&bulk->assumptions),
                                        piece.items, piece.count, bulk->dry_run};
        return owners_decide(bulk->db, &write, piece.outcomes, err);
    }
    if (bulk->dry_run)
        return commit_dry_run(store, decide_share, &piece, err);
    uint32_t home = patient_home(entry_item_patient(piece.items));
    if (bulk->direct)
        return commit_bulk_in(piece.room, store, home, decide_share, &piece, err);
    commit_await_room(store);
    return commit_run(store, decide_share, &piece, err);
}

/* `part` is within one range. */
static enum status commit_part(struct share *part, struct error *err)
{
    struct bulk *bulk = part->bulk;
    for (uint32_t i = 0; i < part->count; i++)
        part->items[i].tag = i;
    enum status st = decide_in_pieces(run_part, part, part->items, part->count, err);
    if (st != ST_OK)
        return st;
    pthread_mutex_lock(&bulk->report_lock);
    st = bulk->report(bulk->report_context, part->outcomes, part->count, err);
    pthread_mutex_unlock(&bulk->report_lock);
    return st;
}

static enum status write_share(struct share share, struct error *err)
{
    struct arena arena = {0};
    enum status st = gather(&share, &arena, err);
    share.outcomes = mem_resize(NULL, share.count, sizeof *share.outcomes);

    /* A pile may straddle ranges. */
    const uint32_t *range_end = share.bulk->range_ends;
    for (size_t done = 0; st == ST_OK && done < share.count; range_end++) {
        struct share part = share;
        part.items += done;
        part.count -= done;
        while (part.count && patient_home(entry_item_patient(part.items)) < *range_end &&
               patient_home(entry_item_patient(&part.items[part.count - 1])) >= *range_end)
            part.count--;
        if (patient_home(entry_item_patient(part.items)) >= *range_end)
            continue;
        st = commit_part(&part, err);
        done += part.count;
    }
    free(share.outcomes);
    free(share.items);
    arena_free(&arena);
    mem_give_back(SPARE_BYTES);
    return st;
}

static size_t working_bytes(const struct sheaf *sheaf)
{
    return 2 * (size_t)sheaf->len + OVERHEAD_BYTES * (size_t)sheaf->count;
}

static size_t share_limit(const struct bulk *bulk)
{
    size_t records = bulk->share_bytes / USUAL_ENTRY_BYTES + 1;
    return (bulk->dry_run ? records : commit_bulk_records(bulk->db->store, records)) *
           USUAL_ENTRY_BYTES;
}

/* A pile that is too large for one share goes in several, in the order of the input. */
static enum status write_large_pile(struct bulk *bulk, struct buffer *room, size_t pile,
                                    struct error *err)
{
    const struct sheaf *sheaves = NULL;
    size_t count = piles_sheaves(bulk->piles, pile, &sheaves);
    enum status st = ST_OK;
    for (size_t next = 0; next < count && st == ST_OK;) {
        struct share share = {bulk, room, pile, pile + 1, sheaves[next].first_place, .items = NULL};
        for (size_t bytes = 0, limit = share_limit(bulk); next < count && bytes < limit;)
            bytes += working_bytes(&sheaves[next++]);
        share.last_place = next < count ? sheaves[next].first_place - 1 : UINT64_MAX;
        st = write_share(share, err);
    }
    return st;
}

static size_t pile_bytes(const struct bulk *bulk, size_t pile)
{
    const struct sheaf *sheaves = NULL;
    size_t bytes = 0;
    for (size_t i = piles_sheaves(bulk->piles, pile, &sheaves); i--;)
        bytes += working_bytes(&sheaves[i]);
    return bytes;
}

/* Writes the piles that start in one range, as many at a time as fit. */
static enum status write_range(void *context, size_t range, size_t worker, struct error *err)
{
    struct bulk *bulk = context;
    struct buffer *room = &bulk->lanes[worker].entry;
    size_t pile = range ? howmany(bulk->range_ends[range - 1], HOMES_A_PILE) : 0;
    size_t end = howmany(bulk->range_ends[range], HOMES_A_PILE);
    enum status st = ST_OK;
    while (pile < end && st == ST_OK) {
        size_t first = pile;
        size_t limit = share_limit(bulk);
        for (size_t bytes = 0; pile < end && (bytes += pile_bytes(bulk, pile)) <= limit;)
            pile++;
        if (pile > first)
            st =
                write_share((struct share){bulk, room, first, pile, .last_place = UINT64_MAX}, err);
        else
            st = write_large_pile(bulk, room, pile++, err);
    }
    return st;
}

static enum status decide_hospitals(void *context, struct txn *txn, struct error *err)
{
    const struct bulk *bulk = context;
    enum status st = ST_OK;
    for (size_t i = 0; i < COUNT_OF(bulk->lanes) && st == ST_OK; i++)
        st = packer_confirm(&bulk->lanes[i].packer, txn, err);
    return st;
}

/* Each range of homes has one worker at a time. On one machine it is a shard. In a cluster
 * owners_decide divides a share further, so the ranges are only as many as the workers. */
static size_t divide_homes(struct bulk *bulk)
{
    if (store_is_clustered(bulk->db->store)) {
        for (size_t i = 0; i < thread_workers(); i++)
            bulk->range_ends[i] =
                (uint32_t)((i + 1) * PILE_COUNT / thread_workers() * HOMES_A_PILE);
        return thread_workers();
    }
    struct shard_name shards[STORE_MAX_SHARDS];
    size_t count = store_list_shards(bulk->db->store, shards);
    for (size_t i = 0; i < count; i++)
        bulk->range_ends[i] = shards[i].last_home + 1;
    return count;
}

enum status bulk_write(struct bulk *bulk, bool dry_run, bulk_report report, void *context,
                       struct error *err)
{
    bool is_clustered = store_is_clustered(bulk->db->store);
    bulk->dry_run = dry_run;
    bulk->direct =
        !is_clustered && bulk_count(bulk) >= DIRECT_MIN_RECORDS && upkeep_is_local(bulk->db);
    bulk->share_bytes = bulk->working_bytes / thread_workers();
    if (is_clustered || (!bulk->direct && !dry_run))
        bulk->share_bytes = MIN(bulk->share_bytes, JOURNAL_SHARE_BYTES);
    for (size_t i = 0; is_clustered && !dry_run && i < COUNT_OF(bulk->lanes); i++)
        packer_write_assumptions(&bulk->lanes[i].packer, &bulk->assumptions);
    bulk->report = report;
    bulk->report_context = context;
    enum status st = piles_finish(bulk->piles, err);
    if (st == ST_OK && !dry_run)
        st = commit_run(bulk->db->store, decide_hospitals, bulk, err);
    return st == ST_OK ? thread_share(divide_homes(bulk), write_range, bulk, err) : st;
}
