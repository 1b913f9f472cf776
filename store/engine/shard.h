/* shard.h: one LMDB environment of blocks (block.h), and the changes on their way into it. */
#ifndef STORE_ENGINE_SHARD_H
#define STORE_ENGINE_SHARD_H
#include <lmdb.h>
#include <pthread.h>

#include "base/error.h"
#include "store/engine/memtable.h"
#include "store/engine/pages.h"
#include "store/engine/readers.h"
#include "store/load.h"

/* These come before every block's key. */
#define SHARD_MARK_KEY bytes_at("\0", 1)
#define SHARD_DICTIONARY_KEY bytes_at("\0d", 2)

struct shard {
    uint32_t id, first_home, last_home;
    uint64_t owner; /* the start of its store's key check */
    char *path;
    const char *name; /* the end of `path`, for messages */
    MDB_env *env;
    MDB_dbi table;
    size_t spare_bytes;              /* of address space, that its map has beyond the file */
    size_t remap_bytes;              /* the size of file at which it needs a larger map */
    pthread_mutex_t file_lock;       /* held to write the file */
    atomic_bool rewriting;           /* so bulk transactions must go through the journal */
    atomic_bool holds_large_buffers; /* by a large commit: see shard_reopen_if_due */
    _Atomic enum page_verdict pages;
    struct dictionary *dictionary; /* NULL if the file has none */
    struct replica *replica;       /* NULL unless a cluster copies it */

    /* Every view changes these, so they are kept off the cache lines of what it only reads. */
    struct readers readers;
    atomic_uint references;
    _Atomic uint64_t counts[SHARD_COUNTS];
    uint64_t tallied_writes, tallied_bytes;

    /* Changed under the store's view_lock. `frozen` is older, and on its way to the file. */
    struct memtable *active, *frozen;
};

/* Stored beside the blocks, in the commit that makes it true. */
struct shard_mark {
    uint64_t seq; /* the file holds all of this shard's changes up to this journal frame */
    int64_t records;
};

enum shard_opening {
    SHARD_STORED,
    SHARD_NEW,
    SHARD_DRAFT, /* new, and beside the stored one until shard_adopt_draft */
};

/* What this process may map in all: the kernel's limit, or a lower one that was set for it. */
size_t shard_address_space(void);

MUST_CHECK enum status shard_open(const struct store *store, struct shard_name name,
                                  enum shard_opening opening, struct shard **shard,
                                  struct error *err);

/* Both are durable on ST_OK, and leave open views as they are. */
MUST_CHECK enum status shard_adopt_draft(struct shard *shard, struct error *err);
enum status shard_remove_files(const struct shard *shard, struct error *err);

/* Removes the files that a rewrite left: all that are not of these shards. */
MUST_CHECK enum status shard_remove_leftovers(const char *folder, struct shard *const *shards,
                                              size_t count, struct error *err);

/* For as long as LMDB is open it keeps the buffers of its largest commit, and its map cannot grow.
 * So this reopens a shard that is holds_large_buffers or is filling its map, if no view has it. The
 * caller is the file's only writer, and has no transaction open. */
void shard_reopen_if_due(struct store *store, struct shard *shard);

/* For a new shard, before it has any entry. */
MUST_CHECK enum status shard_set_dictionary(struct shard *shard, struct bytes dictionary,
                                            struct error *err);

static inline bool shard_owns(const struct shard *shard, uint32_t home)
{
    return shard->first_home <= home && home <= shard->last_home;
}

/* Tallies a change, for shard_count_commit to publish. The caller holds the gate exclusively, or
 * shares it and holds file_lock. */
static inline void shard_tally(struct shard *shard, const struct change *change)
{
    shard->tallied_writes += key_table_of(change->key) == TABLE_RECORDS;
    shard->tallied_bytes += change->key.len + change->value.len;
}

void shard_count_commit(struct shard *shard, int64_t started_us);
void shard_copy_counts(const struct shard *from, struct shard *to);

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
