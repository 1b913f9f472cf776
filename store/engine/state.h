/* state.h: an open store, as this folder's files share it. Only store/ and cluster/ include it.
 *
 * Locks are taken in this order: checkpoint_lock, gate, a shard's file_lock, view_lock.
 * Changing the shard map takes checkpoint_lock, the gate and view_lock, so any is enough to read
 * it.
 */
#ifndef STORE_ENGINE_STATE_H
#define STORE_ENGINE_STATE_H
#include "store/engine/shard.h"
#include "store/manifest.h"
#include "store/notes.h"
#include "store/vault.h"
#include "store/view.h"

enum { SPECIAL_SHARDS = HOME_END - PATIENT_HOMES };

struct store {
    char *folder;
    char *key_file; /* NULL if the key is in the folder */
    int lock_fd;
    size_t address_bytes; /* of the process, for the shards' maps to share */
    int utc_offset_minutes;
    uint8_t key_check[KEY_CHECK_BYTES];
    _Atomic uint8_t compression[STORE_MAX_ITEMS];
    atomic_uint *home_loads; /* load.h */
    struct vault *vault;
    struct journal *journal; /* used under the gate, held exclusively */
    struct writer *writer;
    const struct note_hook *notes; /* NULL until it is set */
    void *notes_context;
    struct buffer notes_change; /* the writer's scratch */
    struct checkpointer *checkpointer;
    struct peers *peers;
    bool is_clustered;
    const struct membership *membership; /* once store.json may say so */

    struct kind_watcher *watchers; /* these two are under the gate */
    struct buffer watched_changes;

    pthread_mutex_t checkpoint_lock; /* one checkpoint, rewrite or new manifest at a time */

    /* Held exclusively from a group's first decision until it is synced, and to freeze the
     * memtables or change the shard map. Bulk transactions share it. */
    pthread_rwlock_t gate;

    /* Held to open views, which gives them one moment. What follows changes only under both this
     * and the gate, held exclusively, so either is enough to read it. */
    pthread_mutex_t view_lock;
    struct shard **shards; /* in order of home, so the special ones are last */
    size_t shard_count;
    uint64_t synced_seq;

    int64_t views_awaited_us; /* under view_lock: see shard_reopen_if_due */

    atomic_size_t active_bytes; /* in the active memtables */
    _Atomic enum status checkpoint_status;
    atomic_size_t notes_bytes; /* the notes' share of those */
    atomic_bool stopped;       /* a sync failed, so nothing more is acknowledged (invariant 1) */
};

/* What a backup says of the store that it was taken from. */
struct store_seed {
    const uint8_t *secret;
    struct manifest manifest;             /* but for its key file and key check */
    uint8_t compression[STORE_MAX_ITEMS]; /* for the shards, which come before the catalogue */
};

/* Makes an empty store in that likeness, which store_open refuses until backup_finish_restore.
 * ST_CONFLICT if the folder holds another. With no `seed` it is store_open. */
MUST_CHECK enum status store_open_seeded(const struct store_options *options,
                                         const struct store_seed *seed, struct store **store,
                                         struct error *err);

/* `seed` may be NULL. */
MUST_CHECK enum status store_watch_compression(struct store *store, const struct store_seed *seed,
                                               struct error *err);

/* For a shard that is new to this process. */
void store_give_replica(struct store *store, struct shard *shard);

/* The position in `shards` of the one that owns `home`. */
size_t store_shard_at(const struct store *store, uint32_t home);

/* Writes store.json for that shard map, special shards included. Needs checkpoint_lock. */
MUST_CHECK enum status store_save_manifest(struct store *store, struct shard *const *shards,
                                           size_t count, struct error *err);

/* Counts one use of a home (load.h). Two at once may count as one, which costs no locked step. */
static inline void store_count_home(struct store *store, uint32_t home)
{
    if (home < PATIENT_HOMES) {
        atomic_uint *load = &store->home_loads[home];
        atomic_store_explicit(load, atomic_load_explicit(load, memory_order_relaxed) + 1,
                              memory_order_relaxed);
    }
}

/* Stops the store if `err` leaves it unknown what is on the disk. Returns its status. */
enum status store_note_failure(struct store *store, const struct error *err);

struct view {
    struct shard *shard; /* for a remote one, only a name for messages */
    uint32_t first_home, last_home;
    struct remote_view *remote; /* in place of the file and the memtables */
    uint64_t epoch;             /* of its owner, in a cluster */
    bool was_locked;
    struct file_reading file;
    struct memtable *active, *frozen; /* NULL where there is nothing to merge */
    int64_t active_records;
    uint64_t seq;
    int64_t opened_us; /* 0 if its reads are not a user's, and go uncounted */
    size_t read_bytes;
    struct error failure;
};

/* Never fails, though the view may have. With `unsynced` it is for the writer, and shows even
 * changes made after it was opened. */
struct view *view_new(struct store *store, uint32_t home, bool unsynced);

/* Shows the shard's file without its memtables. */
struct view *view_of_file(struct shard *shard);

/* For the caller to make a remote or a failed one. */
struct view *view_of_nothing(struct store *store, uint32_t home);

/* Its reads are a user's (load.h). */
void view_start_counting(struct store *store, struct view *view, uint32_t home);

/* Every shard of this process, whoever owns it. A view may have failed. */
void snapshot_open_all(struct store *store, struct snapshot *snapshot);
#endif
