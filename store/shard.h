/* shard.h: one LMDB environment of blocks (block.h), and the changes on their way into it. */
#ifndef STORE_SHARD_H
#define STORE_SHARD_H
#include <lmdb.h>
#include <pthread.h>

#include "base/error.h"
#include "store/memtable.h"

struct shard {
    uint32_t id, first_home, last_home;
    char *path;
    const char *name; /* the end of `path`, for messages */
    MDB_env *env;
    MDB_dbi table;
    atomic_uint references;
    pthread_mutex_t file_lock; /* held to write the file */

    /* Changed under the store's view_lock. `frozen` is older, and on its way to the file. */
    struct memtable *active, *frozen;
};

/* Stored beside the blocks, in the commit that makes it true. */
struct shard_mark {
    uint64_t seq; /* the file holds all of this shard's changes up to this journal frame */
    int64_t records;
};

/* Opens the file that a shard with this id and range has in `folder`; with `create`, a new one. */
MUST_CHECK enum status shard_open(const char *folder, uint32_t id, uint32_t first_home,
                                  uint32_t last_home, bool create, struct shard **shard,
                                  struct error *err);
struct shard *shard_hold(struct shard *shard);
void shard_release(struct shard *shard);

MUST_CHECK enum status shard_read_mark(const struct shard *shard, MDB_txn *txn,
                                       struct shard_mark *mark, struct error *err);
MUST_CHECK enum status shard_write_mark(const struct shard *shard, MDB_txn *txn,
                                        const struct shard_mark *mark, struct error *err);

/* Turn an LMDB result, or damage to `what`, into an error that names the file. */
enum status shard_error(const struct shard *shard, int result, struct error *err);
enum status shard_damaged(const struct shard *shard, const char *what, struct error *err);

static inline MDB_val val_of(struct bytes b)
{
    return (MDB_val){b.len, (void *)b.data};
}

static inline struct bytes bytes_of_val(MDB_val val)
{
    return bytes_at(val.mv_data, val.mv_size);
}
#endif
