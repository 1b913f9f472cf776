#include "store/store.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/log.h"
#include "store/catalogue.h"
#include "store/engine/checkpoint.h"
#include "store/engine/journal.h"
#include "store/engine/writer.h"
#include "store/files/attachment_files.h"
#include "store/folder.h"
#include "store/peers/node.h"

enum status store_open(const struct store_options *options, struct store **store, struct error *err)
{
    return store_open_seeded(options, NULL, store, err);
}

/* A founder's store.json names its cluster only once each shard has its first state. */
static enum status become_node(struct store *store, const struct membership *membership,
                               struct error *err)
{
    if (!store->membership) {
        if (replicas_found(store, err) != ST_OK)
            return err->status;
        pthread_mutex_lock(&store->checkpoint_lock);
        store->membership = membership;
        enum status st = store_save_manifest(store, store->shards, store->shard_count, err);
        pthread_mutex_unlock(&store->checkpoint_lock);
        if (st != ST_OK)
            return st;
    }
    return replicas_load(store, err) == ST_OK ? attachment_files_join(store, err) : err->status;
}

enum status store_open_seeded(const struct store_options *options, const struct store_seed *seed,
                              struct store **store, struct error *err)
{
    *store = NULL;
    if (options->shards > STORE_MAX_SHARDS)
        return error_set(err, ST_BAD_REQUEST, "a store has at most %d shards", STORE_MAX_SHARDS);
    struct store *opened = mem_alloc(sizeof *opened);
    *opened = (struct store){.folder = mem_printf("%s", options->folder),
                             .lock_fd = -1,
                             .peers = peers_new(options->membership),
                             .is_clustered = options->membership,
                             .home_loads = mem_zeroed(PATIENT_HOMES, sizeof(atomic_uint)),
                             .checkpoint_lock = PTHREAD_MUTEX_INITIALIZER,
                             /* So that an import cannot starve single writes. */
                             .gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
                             .view_lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP};
    enum status st = folder_open(opened, options, seed, err);
    if (st == ST_OK)
        st = writer_start(opened, err);
    if (st == ST_OK)
        st = store_watch_compression(opened, seed, err);
    if (st == ST_OK)
        st = shard_remove_leftovers(opened->folder, opened->shards, opened->shard_count, err);
    if (st == ST_OK)
        st = checkpointer_start(opened, err);
    if (st == ST_OK && options->membership)
        st = become_node(opened, options->membership, err);
    if (st == ST_OK)
        *store = opened;
    else
        store_close(opened);
    return st;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    if (store->notes)
        store->notes->stop(store);
    peers_stop(store);
    writer_stop(store);
    catalogue_unwatch(store, NULL);
    checkpointer_stop(store);
    journal_close(store->journal);
    for (size_t i = 0; i < store->shard_count; i++)
        shard_release(store->shards[i]);
    free(store->shards);
    free(store->home_loads);
    peers_free(store->peers);
    buffer_free(&store->watched_changes);
    buffer_free(&store->notes_change);
    if (store->notes)
        store->notes->release(store);
    vault_free(store->vault);
    if (store->lock_fd >= 0)
        close(store->lock_fd);
    free(store->key_file);
    free(store->folder);
    free(store);
}

const char *store_folder(const struct store *store)
{
    return store->folder;
}

int store_utc_offset_minutes(const struct store *store)
{
    return store->utc_offset_minutes;
}

struct vault *store_vault(const struct store *store)
{
    return store->vault;
}

size_t store_shard_at(const struct store *store, uint32_t home)
{
    assert(home < HOME_END);
    size_t low = 0;
    for (size_t high = store->shard_count; high - low > 1;) {
        size_t middle = (low + high) / 2;
        if (store->shards[middle]->first_home <= home)
            low = middle;
        else
            high = middle;
    }
    return low;
}

void store_stop(struct store *store, const struct error *cause)
{
    if (!atomic_exchange(&store->stopped, true))
        log_message(LOG_ERROR, "%s; no more writes are taken until a restart", cause->message);
}

enum status store_note_failure(struct store *store, const struct error *err)
{
    if (err->status == ST_IO)
        store_stop(store, err);
    return err->status;
}

enum status store_health(struct store *store, struct error *err)
{
    if (!store->stopped)
        return ST_OK;
    error_set(err, ST_IO, "cannot take writes: an earlier write to the disk failed");
    return error_hint(err, "See the log, check the disk, then restart suifang.");
}

/* The journal knows only once a write has been refused, and has some room of its own until then. */
bool store_is_full(const struct store *store)
{
    struct statvfs disk;
    return journal_is_full(store->journal) ||
           (statvfs(store->folder, &disk) == 0 && disk.f_blocks &&
            (uint64_t)disk.f_bavail * disk.f_frsize < 256 * KIB);
}

void store_look_for_room(struct store *store)
{
    struct error err;
    if (store->stopped || !journal_is_full(store->journal))
        return;
    pthread_rwlock_wrlock(&store->gate);
    if (journal_find_room(store->journal, &err) != ST_OK)
        store_note_failure(store, &err);
    pthread_rwlock_unlock(&store->gate);
}
