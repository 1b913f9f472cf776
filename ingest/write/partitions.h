/* partitions.h: packed entries (entry.h), partitioned by the first byte of their patient's key.
 *
 * Keys are uniform hashes, so each partition can be sorted alone and on its own core, with no merge
 * to follow as store/files/sorter.h would need. What outgrows memory goes to a spill. */
#ifndef INGEST_WRITE_PARTITIONS_H
#define INGEST_WRITE_PARTITIONS_H
#include "base/arena.h"
#include "store/store.h"

enum { PARTITION_COUNT = 256 };

/* Some of one partition's entries, in the order in which one worker added them. */
struct entry_block {
    const uint8_t *data; /* NULL if it is in the spill */
    uint64_t offset;
    uint32_t len, count;
    uint64_t first_place, last_place; /* the lowest and the highest */
};

/* Keeps up to about `memory_bytes` of entries in memory. The current allowance must outlast it. */
struct partitions *partitions_new(struct store *store, size_t memory_bytes);
void partitions_free(struct partitions *partitions);

/* Copies one entry. `worker` is below thread_workers(), and has one thread at a time. */
MUST_CHECK enum status partitions_add(struct partitions *partitions, size_t worker,
                                      struct bytes entry, uint64_t place, struct error *err);

/* Ends the adding. What follows may then be called from any thread. */
MUST_CHECK enum status partitions_finish(struct partitions *partitions, struct error *err);

/* A partition's blocks in order of their first place; borrowed. */
size_t partitions_blocks(const struct partitions *partitions, size_t partition,
                         const struct entry_block **blocks);

/* `entries` is borrowed from the partitions, or held by `arena`. */
MUST_CHECK enum status partitions_read(struct partitions *partitions,
                                       const struct entry_block *block, struct arena *arena,
                                       struct bytes *entries, struct error *err);
#endif
