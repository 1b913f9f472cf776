/* checkpoint.h: moving the memtables into the shards' files, so that the journal can be trimmed. */
#ifndef STORE_ENGINE_CHECKPOINT_H
#define STORE_ENGINE_CHECKPOINT_H
#include "store/engine/state.h"

/* Keys are random, so a checkpoint rewrites about a block for each record until it is rewriting
 * them all. The more it gathers first, the less each record costs. */
#define CHECKPOINT_BYTES (128 * MIB)
#define LARGE_COMMITS_WAIT_BYTES (CHECKPOINT_BYTES * 3 / 2)
#define STALL_BYTES (2 * CHECKPOINT_BYTES)

/* The thread that checkpoints when the memtables are large, or old, or writing has paused. */
MUST_CHECK enum status checkpointer_start(struct store *store, struct error *err);
void checkpointer_stop(struct store *store); /* after a last checkpoint */

/* For the writer, before a group: waits for a checkpoint if writes have outrun them. */
MUST_CHECK enum status checkpoint_make_room(struct store *store, struct error *err);

/* store_checkpoint, for a caller that holds checkpoint_lock. */
MUST_CHECK enum status checkpoint_locked(struct store *store, struct error *err);

/* Empties one shard's memtables. The caller holds the gate and the shard's file_lock. */
MUST_CHECK enum status checkpoint_shard(struct store *store, struct shard *shard,
                                        struct error *err);
#endif
