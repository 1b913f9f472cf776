#include "ingest/write/bulk.h"

#include <stdlib.h>

#include "base/thread.h"
#include "index/upkeep.h"
#include "ingest/write/decide.h"
#include "ingest/write/owners.h"
#include "ingest/write/partitions.h"
#include "store/peers/peers.h"

/* What all the workers may have in hand at once. Each entry costs its own bytes twice, as itself
 * and as changes, and about this much beside. */
#define WORKING_BYTES (340 * MIB)
#define OVERHEAD_BYTES 380
/* Later slices reuse only some of what earlier ones freed, so the rest would mount up. */
#define SPARE_BYTES (200 * MIB)
/* Slices that go through the journal are kept small, as it holds up other writes.
 * So are those that are sent to another node. */
#define JOURNAL_SLICE_BYTES (16 * MIB)
#define USUAL_ENTRY_BYTES 700 /* with that overhead */

enum {
    HOMES_PER_PARTITION = PATIENT_HOMES / PARTITION_COUNT,
    DIRECT_MIN_RECORDS = 20000, /* for fewer, the journal is quicker than a commit in each shard */
};

struct bulk_worker {
    _Alignas(64) struct packer packer;
    struct buffer entry; /* while adding; then room for a slice's changes */
    uint64_t count;
};

struct bulk {
    struct bulk_worker workers[THREAD_WORKERS_MAX];
    struct database *db;
    struct write_options options;
    struct partitions *partitions;
    struct bytes *new_hospitals;

    /* Set by bulk_write. */
    bool dry_run, direct;
    size_t working_bytes, slice_bytes;
    uint32_t range_ends[STORE_MAX_SHARDS]; /* the home after each one's last (divide_homes) */
    struct buffer assumptions;             /* in a cluster */
    bulk_report report;
    void *report_context;
    pthread_mutex_t report_lock;
};

/* Entries that are decided together: those of some partitions, between two places. */
struct bulk_slice {
    struct bulk *bulk;
    struct buffer *room;
    size_t first_partition, end_partition;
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
                          .partitions = partitions_new(db->store, room / 3),
                          .working_bytes = MIN(room / 3, WORKING_BYTES),
                          .report_lock = PTHREAD_MUTEX_INITIALIZER};
    for (size_t i = 0; i < COUNT_OF(bulk->workers); i++)
        bulk->workers[i].packer = (struct packer){.db = db, .scope = options->scope};
    return bulk;
}

void bulk_free(struct bulk *bulk)
{
    if (!bulk)
        return;
    for (size_t i = 0; i < COUNT_OF(bulk->workers); i++) {
        packer_free(&bulk->workers[i].packer);
        buffer_free(&bulk->workers[i].entry);
    }
    partitions_free(bulk->partitions);
    buffer_free(&bulk->assumptions);
    free(bulk->new_hospitals);
    free(bulk);
}

enum status bulk_add(struct bulk *bulk, size_t worker, const struct record *record, uint64_t place,
                     struct error *err)
{
    struct bulk_worker *own = &bulk->workers[worker];
    own->entry.len = 0;
    enum status st = entry_pack(&own->packer, record, place, &own->entry, err);
    if (st != ST_OK)
        return st;
    own->count++;
    return partitions_add(bulk->partitions, worker, buffer_bytes(&own->entry), place, err);
}

uint64_t bulk_count(const struct bulk *bulk)
{
    uint64_t count = 0;
    for (size_t i = 0; i < COUNT_OF(bulk->workers); i++)
        count += bulk->workers[i].count;
    return count;
}

size_t bulk_new_hospitals(struct bulk *bulk, const struct bytes **texts)
{
    struct map listed = {0};
    size_t capacity = 0;
    for (size_t worker = 0; worker < COUNT_OF(bulk->workers); worker++) {
        const struct map *seen = &bulk->workers[worker].packer.hospitals;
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

static bool slice_holds(const struct bulk_slice *slice, uint64_t first_place, uint64_t last_place)
{
    return last_place >= slice->first_place && first_place <= slice->last_place;
}

static enum status gather(struct bulk_slice *slice, struct arena *arena, struct error *err)
{
    size_t capacity = 0;
    for (size_t partition = slice->first_partition; partition < slice->end_partition; partition++) {
        const struct entry_block *block = NULL;
        size_t start = slice->count;
        for (size_t left = partitions_blocks(slice->bulk->partitions, partition, &block); left;
             left--, block++) {
            struct bytes entries = BYTES_NONE;
            if (slice_holds(slice, block->first_place, block->last_place) &&
                partitions_read(slice->bulk->partitions, block, arena, &entries, err) != ST_OK)
                return err->status;
            struct decoder in = decoder_of(entries);
            for (struct sort_item item; entry_next(&in, &item);) {
                slice->items = mem_grow(slice->items, slice->count, &capacity, sizeof item);
                if (slice_holds(slice, entry_place(&item), entry_place(&item)))
                    slice->items[slice->count++] = item;
            }
        }
        if (slice->count > start) /* now, while the partition is in the cache */
            sort_items(slice->items + start, slice->count - start);
    }
    return ST_OK;
}

/* Whether other writes are waiting behind its transactions. */
static bool must_yield(const struct bulk *bulk)
{
    return !bulk->dry_run && commit_bulk_records(bulk->db->store, SIZE_MAX) < SIZE_MAX;
}

static enum status decide_slice(void *context, struct txn *txn, struct error *err)
{
    const struct bulk_slice *slice = context;
    struct write_options options = slice->bulk->options;
    options.is_brief = must_yield(slice->bulk);
    return decide_entries(slice->bulk->db, txn, &options, slice->items, slice->count,
                          slice->outcomes, err);
}

static enum status commit_piece(void *slice, const struct sort_item *items, size_t count,
                                struct error *err)
{
    struct bulk_slice piece = *(struct bulk_slice *)slice;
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
        return commit_dry_run(store, decide_slice, &piece, err);
    uint32_t home = patient_home(entry_item_patient(piece.items));
    if (bulk->direct)
        return commit_bulk_in(piece.room, store, home, decide_slice, &piece, err);
    commit_await_room(store);
    return commit_run(store, decide_slice, &piece, err);
}

/* `part` is within one range. */
static enum status commit_slice(struct bulk_slice *part, struct error *err)
{
    struct bulk *bulk = part->bulk;
    for (uint32_t i = 0; i < part->count; i++)
        part->items[i].tag = i;
    enum status st = decide_in_pieces(commit_piece, part, part->items, part->count, err);
    if (st != ST_OK)
        return st;
    /* It would tell a clinic, unseen, which of any list of people are other hospitals' patients. */
    if (bulk->dry_run && !bulk->options.scope.has_every_hospital)
        for (size_t i = 0; i < part->count; i++)
            part->outcomes[i].warnings &= (uint8_t)~WARNING_NOT_IN_FORCE;
    pthread_mutex_lock(&bulk->report_lock);
    st = bulk->report(bulk->report_context, part->outcomes, part->count, err);
    pthread_mutex_unlock(&bulk->report_lock);
    return st;
}

static enum status write_slice(struct bulk_slice slice, struct error *err)
{
    struct arena arena = {0};
    enum status st = gather(&slice, &arena, err);
    slice.outcomes = mem_resize(NULL, slice.count, sizeof *slice.outcomes);

    /* A partition may straddle ranges. */
    const uint32_t *range_end = slice.bulk->range_ends;
    for (size_t done = 0; st == ST_OK && done < slice.count; range_end++) {
        struct bulk_slice part = slice;
        part.items += done;
        part.count -= done;
        while (part.count && patient_home(entry_item_patient(part.items)) < *range_end &&
               patient_home(entry_item_patient(&part.items[part.count - 1])) >= *range_end)
            part.count--;
        if (patient_home(entry_item_patient(part.items)) >= *range_end)
            continue;
        st = commit_slice(&part, err);
        done += part.count;
    }
    free(slice.outcomes);
    free(slice.items);
    arena_free(&arena);
    mem_give_back(SPARE_BYTES);
    return st;
}

static size_t working_bytes(const struct entry_block *block)
{
    return 2 * (size_t)block->len + OVERHEAD_BYTES * (size_t)block->count;
}

static size_t slice_limit(const struct bulk *bulk)
{
    size_t records = bulk->slice_bytes / USUAL_ENTRY_BYTES + 1;
    return (bulk->dry_run ? records : commit_bulk_records(bulk->db->store, records)) *
           USUAL_ENTRY_BYTES;
}

/* A partition that is too large for one slice goes in several, in the order of the input. */
static enum status write_large_partition(struct bulk *bulk, struct buffer *room, size_t partition,
                                         struct error *err)
{
    const struct entry_block *blocks = NULL;
    size_t count = partitions_blocks(bulk->partitions, partition, &blocks);
    enum status st = ST_OK;
    for (size_t next = 0; next < count && st == ST_OK;) {
        struct bulk_slice slice = {
            bulk, room, partition, partition + 1, blocks[next].first_place, .items = NULL};
        for (size_t bytes = 0, limit = slice_limit(bulk); next < count && bytes < limit;)
            bytes += working_bytes(&blocks[next++]);
        slice.last_place = next < count ? blocks[next].first_place - 1 : UINT64_MAX;
        st = write_slice(slice, err);
    }
    return st;
}

static size_t partition_bytes(const struct bulk *bulk, size_t partition)
{
    const struct entry_block *blocks = NULL;
    size_t bytes = 0;
    for (size_t i = partitions_blocks(bulk->partitions, partition, &blocks); i--;)
        bytes += working_bytes(&blocks[i]);
    return bytes;
}

/* Writes the partitions that start in one range, as many at a time as fit. */
static enum status write_range(void *context, size_t range, size_t worker, struct error *err)
{
    struct bulk *bulk = context;
    struct buffer *room = &bulk->workers[worker].entry;
    size_t partition = range ? howmany(bulk->range_ends[range - 1], HOMES_PER_PARTITION) : 0;
    size_t end = howmany(bulk->range_ends[range], HOMES_PER_PARTITION);
    enum status st = ST_OK;
    while (partition < end && st == ST_OK) {
        size_t first = partition;
        size_t limit = slice_limit(bulk);
        for (size_t bytes = 0;
             partition < end && (bytes += partition_bytes(bulk, partition)) <= limit;)
            partition++;
        if (partition > first)
            st = write_slice(
                (struct bulk_slice){bulk, room, first, partition, .last_place = UINT64_MAX}, err);
        else
            st = write_large_partition(bulk, room, partition++, err);
    }
    return st;
}

static enum status decide_hospitals(void *context, struct txn *txn, struct error *err)
{
    const struct bulk *bulk = context;
    enum status st = ST_OK;
    for (size_t i = 0; i < COUNT_OF(bulk->workers) && st == ST_OK; i++)
        st = packer_confirm(&bulk->workers[i].packer, txn, err);
    return st;
}

/* Each range of homes has one worker at a time. On one machine it is a shard. In a cluster
 * owners_decide divides a slice further, so the ranges are only as many as the workers. */
static size_t divide_homes(struct bulk *bulk)
{
    if (store_is_clustered(bulk->db->store)) {
        for (size_t i = 0; i < thread_workers(); i++)
            bulk->range_ends[i] =
                (uint32_t)((i + 1) * PARTITION_COUNT / thread_workers() * HOMES_PER_PARTITION);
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
    bulk->slice_bytes = bulk->working_bytes / thread_workers();
    if (is_clustered || (!bulk->direct && !dry_run))
        bulk->slice_bytes = MIN(bulk->slice_bytes, JOURNAL_SLICE_BYTES);
    for (size_t i = 0; is_clustered && !dry_run && i < COUNT_OF(bulk->workers); i++)
        packer_write_assumptions(&bulk->workers[i].packer, &bulk->assumptions);
    bulk->report = report;
    bulk->report_context = context;
    enum status st = partitions_finish(bulk->partitions, err);
    if (st == ST_OK && !dry_run)
        st = commit_run(bulk->db->store, decide_hospitals, bulk, err);
    return st == ST_OK ? thread_share(divide_homes(bulk), write_range, bulk, err) : st;
}
