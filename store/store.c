#include "store/store.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "store/checkpoint.h"
#include "store/hospitals.h"
#include "store/journal.h"
#include "store/keyfile.h"
#include "store/manifest.h"
#include "store/writer.h"

enum { DEFAULT_UTC_OFFSET_MINUTES = 8 * 60 };

static enum status lock_folder(struct store *store, struct error *err)
{
    char *path = mem_printf("%s/lock", store->folder);
    enum status st = ST_OK;
    store->lock_fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (store->lock_fd < 0 || flock(store->lock_fd, LOCK_EX | LOCK_NB) != 0)
        st = errno == EWOULDBLOCK
                 ? error_set(err, ST_LOCKED, "another suifang is using %s", store->folder)
                 : error_from_errno(err, errno, "could not lock %s", path);
    free(path);
    return st;
}

static enum status open_vault(struct store *store, const char *key_file, bool create,
                              struct error *err)
{
    char *path = key_file ? mem_printf("%s", key_file) : mem_printf("%s/store.key", store->folder);
    uint8_t secret[VAULT_SECRET_BYTES];
    enum status st = keyfile_read(path, secret, err);
    if (st == ST_NOT_FOUND && create) {
        vault_random(secret, sizeof secret);
        st = keyfile_write(path, secret, err);
    } else if (st == ST_NOT_FOUND) {
        st = error_set(err, ST_DAMAGED, "the key file %s is missing", path);
        error_hint(err, "Nothing can be read without it. Name it with --key-file if it has moved.");
    }
    if (st == ST_OK) {
        store->vault = vault_new(secret);
        store->key_file = key_file ? realpath(key_file, NULL) : NULL;
        vault_hash(store->vault, HASH_KEY_CHECK, BYTES_NONE, store->key_check, KEY_CHECK_BYTES);
    }
    explicit_bzero(secret, sizeof secret);
    free(path);
    return st;
}

static enum status open_shards(struct store *store, const struct manifest *manifest,
                               enum shard_opening opening, struct error *err)
{
    size_t count = manifest->shard_count;
    store->shard_count = count + SPECIAL_SHARDS;
    store->shards = mem_zeroed(store->shard_count, sizeof(struct shard *));
    enum status st = ST_OK;
    for (size_t i = 0; i < count && st == ST_OK; i++) {
        uint32_t end = i + 1 < count ? manifest->shards[i + 1].first_home : PATIENT_HOMES;
        struct shard_name name = {manifest->shards[i].id, manifest->shards[i].first_home, end - 1};
        st = shard_open(store->folder, name, opening, &store->shards[i], err);
    }
    for (uint32_t home = PATIENT_HOMES; home < HOME_END && st == ST_OK; home++)
        st = shard_open(store->folder, (struct shard_name){0, home, home}, opening,
                        &store->shards[count++], err);
    return st;
}

enum status store_save_manifest(struct store *store, struct shard *const *shards, size_t count,
                                struct error *err)
{
    struct manifest manifest = {.utc_offset_minutes = store->utc_offset_minutes,
                                .key_file = store->key_file,
                                .shard_count = count - SPECIAL_SHARDS};
    memcpy(manifest.key_check, store->key_check, KEY_CHECK_BYTES);
    for (size_t item = 0; item < STORE_MAX_ITEMS; item++)
        manifest.compression[item] = store->compression[item];
    for (size_t i = 0; i < manifest.shard_count; i++) {
        manifest.shards[i].id = shards[i]->id;
        manifest.shards[i].first_home = shards[i]->first_home;
    }
    return manifest_write(store->folder, &manifest, err);
}

static enum status make_files(struct store *store, const struct store_options *options,
                              const char *shards_folder, struct error *err)
{
    struct manifest manifest = {.shard_count =
                                    options->shards ? options->shards : STORE_DEFAULT_SHARDS};
    for (size_t i = 0; i < manifest.shard_count; i++) {
        manifest.shards[i].id = (uint32_t)i + 1;
        manifest.shards[i].first_home = (uint32_t)(i * PATIENT_HOMES / manifest.shard_count);
    }
    store->utc_offset_minutes =
        options->has_utc_offset ? options->utc_offset_minutes : DEFAULT_UTC_OFFSET_MINUTES;
    enum status st = open_vault(store, options->key_file, true, err);
    if (st == ST_OK)
        st = file_make_folder(shards_folder, err);
    if (st == ST_OK)
        st = open_shards(store, &manifest, SHARD_NEW, err);
    if (st == ST_OK)
        st = journal_create(store->folder, 0, err);
    return st == ST_OK ? store_save_manifest(store, store->shards, store->shard_count, err) : st;
}

/* The manifest comes last. A marker tells a creation that a crash cut short, which may be done
 * again, from a store that has lost its manifest, which must not be overwritten. */
static enum status create(struct store *store, const struct store_options *options,
                          const char *marker, struct error *err)
{
    char *shards_folder = mem_printf("%s/shards", store->folder);
    enum status st = ST_OK;
    if (access(marker, F_OK) != 0 && access(shards_folder, F_OK) == 0)
        st = error_set(err, ST_DAMAGED, "%s has shards but no store.json", store->folder);
    if (st == ST_OK)
        st = file_replace(marker, BYTES_NONE, err);
    if (st == ST_OK)
        st = make_files(store, options, shards_folder, err);
    free(shards_folder);
    return st;
}

static enum status reopen(struct store *store, const struct store_options *options,
                          struct manifest *manifest, struct error *err)
{
    store->utc_offset_minutes = manifest->utc_offset_minutes;
    if (options->has_utc_offset && options->utc_offset_minutes != manifest->utc_offset_minutes)
        return error_set(err, ST_BAD_REQUEST, "cannot change the UTC offset of an existing store");
    for (size_t item = 0; item < STORE_MAX_ITEMS; item++)
        store->compression[item] = manifest->compression[item];
    const char *key_file = options->key_file ? options->key_file : manifest->key_file;
    enum status st = open_vault(store, key_file, false, err);
    if (st == ST_OK && memcmp(store->key_check, manifest->key_check, KEY_CHECK_BYTES) != 0)
        st = error_set(err, ST_DAMAGED, "the key file is not this store's");
    if (st == ST_OK)
        st = open_shards(store, manifest, SHARD_STORED, err);
    if (st == ST_OK && !bytes_equal(bytes_of(store->key_file), bytes_of(manifest->key_file)))
        st = store_save_manifest(store, store->shards, store->shard_count, err);
    return st;
}

static enum status open_files(struct store *store, const struct store_options *options,
                              struct error *err)
{
    char *marker = mem_printf("%s/creating", store->folder);
    struct manifest manifest = {0};
    enum status st = manifest_read(store->folder, &manifest, err);
    if (st == ST_OK)
        st = reopen(store, options, &manifest, err);
    else if (st == ST_NOT_FOUND)
        st = create(store, options, marker, err);
    if (st == ST_OK && unlink(marker) == 0)
        st = file_sync_parent(marker, err);
    free(manifest.key_file);
    free(marker);
    return st;
}

enum status store_open(const struct store_options *options, struct store **store, struct error *err)
{
    *store = NULL;
    if (options->shards > STORE_MAX_SHARDS)
        return error_set(err, ST_BAD_REQUEST, "a store has at most %d shards", STORE_MAX_SHARDS);
    struct store *opened = mem_alloc(sizeof *opened);
    *opened = (struct store){.folder = mem_printf("%s", options->folder),
                             .lock_fd = -1,
                             .hospitals = hospitals_new(),
                             .home_loads = mem_zeroed(PATIENT_HOMES, sizeof(atomic_uint)),
                             .checkpoint_lock = PTHREAD_MUTEX_INITIALIZER,
                             /* So that an import cannot starve single writes. */
                             .gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
                             .view_lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP};
    enum status st = file_make_folder(opened->folder, err);
    if (st == ST_OK)
        st = lock_folder(opened, err);
    if (st == ST_OK)
        st = open_files(opened, options, err);
    if (st == ST_OK)
        st = writer_start(opened, err);
    if (st == ST_OK)
        st = shard_remove_strays(opened->folder, opened->shards, opened->shard_count, err);
    if (st == ST_OK)
        st = checkpointer_start(opened, err);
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
    writer_stop(store);
    checkpointer_stop(store);
    journal_close(store->journal);
    for (size_t i = 0; i < store->shard_count; i++)
        shard_release(store->shards[i]);
    free(store->shards);
    free(store->home_loads);
    hospitals_free(store->hospitals);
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

enum compression store_compression(const struct store *store, unsigned item)
{
    return item < STORE_MAX_ITEMS ? store->compression[item] : COMPRESSION_NONE;
}

enum status store_set_compression(struct store *store, unsigned item, enum compression codec,
                                  struct error *err)
{
    assert(item < STORE_MAX_ITEMS);
    pthread_mutex_lock(&store->checkpoint_lock);
    uint8_t before = atomic_exchange(&store->compression[item], (uint8_t)codec);
    enum status st = store_health(store, err);
    if (st == ST_OK)
        st = store_save_manifest(store, store->shards, store->shard_count, err);
    if (st != ST_OK)
        store->compression[item] = before;
    pthread_mutex_unlock(&store->checkpoint_lock);
    return st;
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
