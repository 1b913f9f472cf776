#include "ingest/write/partitions.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/thread.h"
#include "ingest/write/entry.h"
#include "store/files/spill.h"
#include "store/vault.h"

#define BLOCK_BYTES (32 * KIB)
#define SLAB_BYTES (8 * MIB)
#define MOST_MEMORY_BYTES (512 * MIB)

struct entry_partition {
    struct entry_block *blocks;
    size_t count, capacity;
};

struct partitions {
    struct spill *spill;
    struct entry_block (*open)[PARTITION_COUNT]; /* those that each worker is filling */
    atomic_size_t spilled_bytes;

    pthread_mutex_t lock; /* over the rest */
    struct entry_partition each[PARTITION_COUNT];
    uint8_t *slabs[MOST_MEMORY_BYTES / SLAB_BYTES];
    size_t memory_used, memory_limit;
};

/* Room for one block; NULL once the memory is used up. */
static uint8_t *take_room(struct partitions *partitions)
{
    uint8_t *room = NULL;
    pthread_mutex_lock(&partitions->lock);
    if (partitions->memory_used < partitions->memory_limit) {
        uint8_t **slab = &partitions->slabs[partitions->memory_used / SLAB_BYTES];
        if (!*slab)
            *slab = mem_alloc_large(SLAB_BYTES);
        room = *slab + partitions->memory_used % SLAB_BYTES;
        partitions->memory_used += BLOCK_BYTES;
    }
    pthread_mutex_unlock(&partitions->lock);
    return room;
}

static void free_slabs(struct partitions *partitions)
{
    for (size_t i = 0; i < COUNT_OF(partitions->slabs); i++) {
        free(partitions->slabs[i]);
        partitions->slabs[i] = NULL;
    }
}

struct partitions *partitions_new(struct store *store, size_t memory_bytes)
{
    struct partitions *partitions = mem_zeroed(1, sizeof *partitions);
    partitions->spill = spill_new(store_folder(store), BLOCK_BYTES);
    pthread_mutex_init(&partitions->lock, NULL);
    partitions->memory_limit =
        MIN(MAX(memory_bytes, thread_workers() * PARTITION_COUNT * BLOCK_BYTES), MOST_MEMORY_BYTES);
    partitions->open = mem_zeroed(thread_workers(), sizeof *partitions->open);
    /* Each worker's first blocks are taken now, so that none can find the memory gone. */
    for (size_t i = 0; i < thread_workers() * PARTITION_COUNT; i++)
        partitions->open[i / PARTITION_COUNT][i % PARTITION_COUNT].data = take_room(partitions);
    return partitions;
}

void partitions_free(struct partitions *partitions)
{
    if (!partitions)
        return;
    for (size_t i = 0; i < PARTITION_COUNT; i++)
        free(partitions->each[i].blocks);
    spill_free(partitions->spill);
    pthread_mutex_destroy(&partitions->lock);
    free(partitions->open);
    free_slabs(partitions);
    free(partitions);
}

static void list_block(struct partitions *partitions, size_t at, struct entry_block block)
{
    struct entry_partition *partition = &partitions->each[at];
    pthread_mutex_lock(&partitions->lock);
    partition->blocks =
        mem_grow(partition->blocks, partition->count, &partition->capacity, sizeof block);
    partition->blocks[partition->count++] = block;
    pthread_mutex_unlock(&partitions->lock);
}

static enum status spill_block(struct partitions *partitions, struct entry_block *block,
                               struct error *err)
{
    struct bytes entries = bytes_at(block->data, block->len);
    block->data = NULL;
    partitions->spilled_bytes += entries.len;
    return spill_put(partitions->spill, entries, &block->offset, err);
}

static enum status spill_and_list(struct partitions *partitions, size_t partition,
                                  struct entry_block block, struct error *err)
{
    enum status st = spill_block(partitions, &block, err);
    if (st == ST_OK)
        list_block(partitions, partition, block);
    return st;
}

/* Lists the open block, and leaves an empty one in its place. */
static enum status renew(struct partitions *partitions, struct entry_block *open, size_t partition,
                         struct error *err)
{
    struct entry_block full = *open;
    const uint8_t *room = take_room(partitions);
    *open = (struct entry_block){.data = room ? room : full.data};
    if (!room)
        return spill_and_list(partitions, partition, full, err);
    list_block(partitions, partition, full);
    return ST_OK;
}

enum status partitions_add(struct partitions *partitions, size_t worker, struct bytes entry,
                           uint64_t place, struct error *err)
{
    size_t partition = entry_patient(entry)->bytes[0];
    if (entry.len > BLOCK_BYTES)
        return spill_and_list(
            partitions, partition,
            (struct entry_block){entry.data, 0, (uint32_t)entry.len, 1, place, place}, err);
    struct entry_block *block = &partitions->open[worker][partition];
    if (block->len + entry.len > BLOCK_BYTES && renew(partitions, block, partition, err) != ST_OK)
        return err->status;
    block->first_place = block->count++ ? MIN(block->first_place, place) : place;
    block->last_place = MAX(block->last_place, place);
    bytes_put((uint8_t *)block->data + block->len, entry);
    block->len += (uint32_t)entry.len;
    return ST_OK;
}

static int by_first_place(const void *a, const void *b)
{
    uint64_t left = ((const struct entry_block *)a)->first_place;
    uint64_t right = ((const struct entry_block *)b)->first_place;
    return (left > right) - (left < right);
}

static enum status spill_partition(void *context, size_t at, size_t worker, struct error *err)
{
    struct partitions *partitions = context;
    struct entry_partition *partition = &partitions->each[at];
    enum status st = ST_OK;
    (void)worker;
    for (size_t i = 0; i < partition->count && st == ST_OK; i++)
        if (partition->blocks[i].data)
            st = spill_block(partitions, &partition->blocks[i], err);
    return st;
}

enum status partitions_finish(struct partitions *partitions, struct error *err)
{
    for (size_t at = 0; at < PARTITION_COUNT; at++) {
        for (size_t worker = 0; worker < thread_workers(); worker++)
            if (partitions->open[worker][at].count)
                list_block(partitions, at, partitions->open[worker][at]);
        struct entry_partition *partition = &partitions->each[at];
        if (partition->count)
            qsort(partition->blocks, partition->count, sizeof *partition->blocks, by_first_place);
    }
    /* The larger the input, the more memory writing it takes, and the less it saves to hold some.
     */
    if (partitions->spilled_bytes < partitions->memory_limit / 4)
        return ST_OK;
    enum status st = thread_share(PARTITION_COUNT, spill_partition, partitions, err);
    free_slabs(partitions);
    mem_give_back(0);
    return st;
}

size_t partitions_blocks(const struct partitions *partitions, size_t partition,
                         const struct entry_block **blocks)
{
    *blocks = partitions->each[partition].blocks;
    return partitions->each[partition].count;
}

enum status partitions_read(struct partitions *partitions, const struct entry_block *block,
                            struct arena *arena, struct bytes *entries, struct error *err)
{
    *entries = bytes_at(block->data, block->len);
    if (block->data)
        return ST_OK;
    uint8_t *copy = arena_alloc(arena, block->len + VAULT_SEAL_OVERHEAD);
    entries->data = copy;
    return spill_get(partitions->spill, block->offset, copy, block->len, err);
}
