/* writer.h: the thread that runs queued transactions in groups, with one journal sync for each
 * group. */
#ifndef STORE_ENGINE_WRITER_H
#define STORE_ENGINE_WRITER_H
#include "store/engine/state.h"

/* Replays the journal into the memtables, then starts the thread. */
MUST_CHECK enum status writer_start(struct store *store, struct error *err);

size_t writer_queued_bytes(struct store *store);

/* Finishes the queue first. */
void writer_stop(struct store *store);
#endif
