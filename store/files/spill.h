/* spill.h: room on disk for what one piece of work cannot hold in memory.
 *
 * A spill holds any number of temporary files in one that has no name, so it takes one descriptor,
 * and none while each fits in a block. Blocks are sealed under a key that only this process has.
 * Any read or write fails as allowance_check does once the request must stop, and with
 * ST_STORAGE_FULL while the disk still has room for the store's own writes.
 *
 * Threads: any may use a spill, and one at a time each of its files.
 */
#ifndef STORE_FILES_SPILL_H
#define STORE_FILES_SPILL_H
#include "base/bytes.h"
#include "store/store.h"

/* How much to hold in memory before spilling: `most_bytes`, or less if the budget is short. */
size_t spill_threshold(size_t most_bytes);

/* It draws on the current allowance, which must outlast the spill. */
struct spill *spill_new(struct store *store, size_t block_bytes);
void spill_free(struct spill *spill); /* after its files */

/* It starts empty, and holds one block in memory. After a failure it can only be freed. */
struct spill_file *spill_file_new(struct spill *spill);
void spill_file_free(struct spill_file *file);
uint64_t spill_file_size(const struct spill_file *file);

/* Anywhere: a gap after the old end reads as zeros. */
MUST_CHECK enum status spill_file_write(struct spill_file *file, struct bytes content,
                                        uint64_t offset, struct error *err);

/* Reads exactly `size` bytes, which must lie within the file. */
MUST_CHECK enum status spill_file_read(struct spill_file *file, void *out, size_t size,
                                       uint64_t offset, struct error *err);

/* Writes out the block that is in memory, and frees it until the file is next used. */
MUST_CHECK enum status spill_file_flush(struct spill_file *file, struct error *err);
#endif
