/* load.h: how much each shard is used. Threads: any. */
#ifndef STORE_LOAD_H
#define STORE_LOAD_H
#include "base/latency.h"
#include "store/view.h"

/* Totals since the store was opened, or the shard was made by a split. */
enum shard_count {
    COUNT_READS, /* views that were read from */
    COUNT_READ_BYTES,
    COUNT_READ_US, /* for which those views were open */
    COUNT_WRITES,  /* rows and spellings */
    COUNT_WRITTEN_BYTES,
    COUNT_COMMIT_US,    /* from the first decision of a commit until it was durable */
    COUNT_READ_BUCKETS, /* the two times as histograms */
    COUNT_COMMIT_BUCKETS = COUNT_READ_BUCKETS + LATENCY_BUCKETS,
    SHARD_COUNTS = COUNT_COMMIT_BUCKETS + LATENCY_BUCKETS,
};

struct shard_load {
    struct shard_facts facts;
    uint64_t counts[SHARD_COUNTS];
    uint64_t used_bytes; /* in pages that hold blocks; a rewrite frees the rest of the file */
};

/* Of the shards that this node owns, in order of home, so with the special ones last. It asks no
 * other node. The caller frees the array, whatever the result. */
MUST_CHECK enum status store_loads(struct store *store, struct shard_load **loads, size_t *count,
                                   struct error *err);

/* Reads of one patient and writes, by patient home, since the last call, which starts them again
 * from zero. They show where a shard's load divides, and whether it can be divided at all. */
void store_take_home_loads(struct store *store, uint32_t loads[PATIENT_HOMES]);

/* Writes on their way to the shards' files. */
struct store_backlog {
    size_t queued_bytes, memtable_bytes;
    enum status checkpoint_status; /* of the last periodic one */
};

struct store_backlog store_backlog(struct store *store);
#endif
