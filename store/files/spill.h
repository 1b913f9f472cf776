/* spill.h: room on disk for what one piece of work cannot hold in memory.
 *
 * A spill holds any number of blocks and temporary files in one file that has no name, so it takes
 * one descriptor, and none until something is stored. Blocks are sealed under a key that only this
 * process has. A file's read or write fails as allowance_check does once the request must stop. Any
 * write fails with ST_STORAGE_FULL while the disk still has room for the store's own writes.
 *
 * Threads: any may use a spill, and one at a time each of its files.
 */
#ifndef STORE_FILES_SPILL_H
#define STORE_FILES_SPILL_H
#include "base/bytes.h"
#include "base/error.h"

/* How much to hold in memory before spilling: `most_bytes`, or less if the budget is short. */
size_t spill_threshold(size_t most_bytes);

/* It borrows `folder` and draws on the current allowance, which must both outlast it.
 * `block_bytes` is the size of its files' blocks. */
struct spill *spill_new(const char *folder, size_t block_bytes);
void spill_free(struct spill *spill); /* after its files */

/* Stores a block of any size that belongs to no file, and gives its offset. */
MUST_CHECK enum status spill_put(struct spill *spill, struct bytes block, uint64_t *offset,
                                 struct error *err);

/* Reads the whole of that block. `out` has room for `size` and VAULT_SEAL_OVERHEAD more. */
MUST_CHECK enum status spill_get(struct spill *spill, uint64_t offset, uint8_t *out, size_t size,
                                 struct error *err);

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
