/* block_merge.h: writing sorted changes into a shard's blocks. */
#ifndef STORE_ENGINE_BLOCK_MERGE_H
#define STORE_ENGINE_BLOCK_MERGE_H
#include "store/engine/shard.h"

struct merge_order {
    change_source next;
    void *context;
    uint64_t seq;    /* the shard's mark rises to this, if it is lower */
    int64_t records; /* and its count changes by this */
    /* Whether it may commit in pieces, with the mark in the last. LMDB then reuses the pages that
     * earlier pieces freed, where one commit could double the file. Only for changes that readers
     * already see, and that the journal would replay. */
    bool in_pieces;
};

/* Durable on ST_OK. The caller holds the shard's file_lock, unless no one else has it yet. */
MUST_CHECK enum status merge_into_shard(struct store *store, struct shard *shard,
                                        const struct merge_order *order, struct error *err);
#endif
