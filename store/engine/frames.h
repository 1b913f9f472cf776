/* frames.h: the journal's frames in the memtables, as they are made and after a restart.
 * Threads: the writer's, which holds the gate. */
#ifndef STORE_ENGINE_FRAMES_H
#define STORE_ENGINE_FRAMES_H
#include "store/engine/state.h"

/* Opens the journal, and replays what the shards' files lack. */
MUST_CHECK enum status frames_recover(struct store *store, struct error *err);

/* Claims `bytes` of the journal for a transaction. What its changes are of decides whether it may
 * use the reserve, so that a node which copies them decides the same. */
MUST_CHECK enum status frames_claim(struct store *store, struct bytes changes, size_t bytes,
                                    struct error *err);

/* Adds changes of the next frame, which only the writer sees until it is published. */
void frames_apply(struct store *store, struct bytes changes);

/* The same, and to the journal, in space that has been claimed. */
MUST_CHECK enum status frames_add(struct store *store, struct bytes changes, struct error *err);

/* Lets readers see everything in the memtables, all of which is synced. */
void frames_publish(struct store *store);
#endif
