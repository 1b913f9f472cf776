/* directory.h: the blocks of one version of a shard's file, listed in memory.
 *
 * Finding a block here misses the processor's cache about twice, where LMDB's tree does a dozen
 * times. It keeps no entries: each block is still read from the file, and verified (invariant 8).
 *
 * It points into the file's map: use it only while a transaction on the same version is open.
 * Threads: any, at once.
 */
#ifndef STORE_ENGINE_DIRECTORY_H
#define STORE_ENGINE_DIRECTORY_H
#include <lmdb.h>

#include "store/engine/block.h"

/* Of what `txn` shows, which is `count` values. NULL if that is not what its pages hold. They must
 * have been verified (pages.h). */
struct directory *directory_new(MDB_txn *txn, MDB_dbi table, size_t count);
void directory_free(struct directory *directory);

/* The position of the block that should cover `key`. It starts to fetch that block from memory. */
size_t directory_find(const struct directory *directory, struct bytes key);

enum { DIRECTORY_SEARCHES_MAX = 32 };

struct directory_search {
    const struct directory *directory;
    struct bytes key;
};

/* Has the processor fetch what finding those keys will read, and the start of each one's block.
 * Together they wait for memory no longer than one would. */
void directory_prefetch(const struct directory_search *searches, size_t count);

/* A block's LMDB key and value, not yet verified. False past the last. */
bool directory_block(const struct directory *directory, size_t position, struct bytes *upper,
                     struct bytes *stored);

/* True only if no key in the file starts with `prefix`. Once it has often been asked, it can tell
 * for most search terms that the file lacks, and spare their seeks. */
bool directory_lacks(struct directory *directory, const struct dictionary *dictionary,
                     struct bytes prefix);
#endif
