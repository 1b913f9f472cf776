#include "store/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "store/backup/backup.h"
#include "store/backup/backup_file.h"
#include "store/engine/journal.h"
#include "store/keyfile.h"
#include "store/peers/node.h"

/* Each marks work that a crash may cut short, and that may be done again. Without one, shards that
 * have lost their manifest are somebody's data, and are left alone. */
static const char creating[] = "creating";
static const char restoring[] = "restoring";

static char *path_of(const struct store *store, const char *name)
{
    return mem_printf("%s/%s", store->folder, name);
}

static bool has(const struct store *store, const char *name)
{
    char *path = path_of(store, name);
    bool found = access(path, F_OK) == 0;
    free(path);
    return found;
}

static enum status set_marker(const struct store *store, const char *name, bool set,
                              struct error *err)
{
    char *path = path_of(store, name);
    enum status st = set ? file_replace(path, BYTES_NONE, err) : file_remove(path, err);
    free(path);
    return st;
}

static enum status lock(struct store *store, struct error *err)
{
    char *path = path_of(store, "lock");
    enum status st = ST_OK;
    store->lock_fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (store->lock_fd < 0 || flock(store->lock_fd, LOCK_EX | LOCK_NB) != 0)
        st = errno == EWOULDBLOCK
                 ? error_set(err, ST_LOCKED, "another suifang is using %s", store->folder)
                 : error_from_errno(err, errno, "could not lock %s", path);
    free(path);
    return st;
}

/* If there is no key file, `fresh` becomes the secret, unless that is NULL. */
static enum status open_vault(struct store *store, const char *key_file, const uint8_t *fresh,
                              struct error *err)
{
    char *path = key_file ? mem_printf("%s", key_file) : path_of(store, MANIFEST_OWN_KEY);
    uint8_t secret[VAULT_SECRET_BYTES];
    enum status st = keyfile_read(path, secret, err);
    if (st == ST_NOT_FOUND && fresh) {
        memcpy(secret, fresh, sizeof secret);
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

void store_give_replica(struct store *store, struct shard *shard)
{
    if (store->is_clustered && shard->first_home != HOME_GLOBAL)
        shard->replica =
            replica_new(store, (struct shard_name){shard->id, shard->first_home, shard->last_home});
}

static enum status open_shards(struct store *store, const struct manifest *manifest,
                               enum shard_opening opening, struct error *err)
{
    store->address_bytes = shard_address_space();
    store->utc_offset_minutes = manifest->utc_offset_minutes;
    size_t count = manifest->shard_count;
    store->shard_count = count + SPECIAL_SHARDS;
    store->shards = mem_zeroed(store->shard_count, sizeof(struct shard *));
    enum status st = ST_OK;
    for (size_t i = 0; i < count && st == ST_OK; i++) {
        uint32_t end = i + 1 < count ? manifest->shards[i + 1].first_home : PATIENT_HOMES;
        struct shard_name name = {manifest->shards[i].id, manifest->shards[i].first_home, end - 1};
        st = shard_open(store, name, opening, &store->shards[i], err);
    }
    for (uint32_t home = PATIENT_HOMES; home < HOME_END && st == ST_OK; home++)
        st = shard_open(store, (struct shard_name){0, home, home}, opening, &store->shards[count++],
                        err);
    for (size_t i = 0; i < store->shard_count && st == ST_OK; i++)
        store_give_replica(store, store->shards[i]);
    return st;
}

enum status store_save_manifest(struct store *store, struct shard *const *shards, size_t count,
                                struct error *err)
{
    struct manifest manifest = {.utc_offset_minutes = store->utc_offset_minutes,
                                .key_file = store->key_file,
                                .shard_count = count - SPECIAL_SHARDS};
    memcpy(manifest.key_check, store->key_check, KEY_CHECK_BYTES);
    if (store->membership) {
        manifest.node = store->membership->node;
        memcpy(manifest.cluster, store->membership->cluster, CLUSTER_ID_BYTES);
    }
    for (size_t i = 0; i < manifest.shard_count; i++) {
        manifest.shards[i].id = shards[i]->id;
        manifest.shards[i].first_home = shards[i]->first_home;
    }
    return manifest_write(store->folder, &manifest, err);
}

/* The manifest comes last. */
static enum status make_files(struct store *store, const struct manifest *manifest,
                              struct error *err)
{
    char *shards = path_of(store, "shards");
    enum status st = file_make_folder(shards, err);
    free(shards);
    if (st == ST_OK)
        st = open_shards(store, manifest, SHARD_NEW, err);
    if (st == ST_OK)
        st = journal_create(store->folder, err);
    return st == ST_OK ? store_save_manifest(store, store->shards, store->shard_count, err) : st;
}

static enum status create(struct store *store, const struct store_options *options,
                          struct error *err)
{
    if (!has(store, creating) && has(store, "shards"))
        return error_set(err, ST_DAMAGED, "%s has shards but no store.json", store->folder);
    const struct membership *membership = options->membership;
    struct manifest manifest = membership ? membership->shape : (struct manifest){0};
    if (!membership)
        manifest_shape(options, &manifest);
    else if (!membership->founds)
        store->membership = membership;
    uint8_t secret[VAULT_SECRET_BYTES];
    vault_random(secret, sizeof secret);
    enum status st = set_marker(store, creating, true, err);
    if (st == ST_OK)
        st = open_vault(store, options->key_file, secret, err);
    explicit_bzero(secret, sizeof secret);
    if (st != ST_OK || make_files(store, &manifest, err) != ST_OK)
        return err->status;
    /* Or a mistyped folder would look like a store that had lost its records. */
    log_message(LOG_INFO, "made a new store in %s", store->folder);
    return ST_OK;
}

/* A node's folder holds only some of the shards, so alone it would give short answers. */
static enum status check_membership(struct store *store, const struct membership *membership,
                                    const struct manifest *manifest, struct error *err)
{
    const char *folder = store->folder;
    if (!*manifest->node.text) {
        if (!membership || membership->founds)
            return ST_OK;
        error_set(err, ST_CONFLICT, "cannot join the cluster: %s holds a store of its own", folder);
        return error_hint(err, "Only the node that founds a cluster may bring one. To found a new "
                               "cluster with it, give that a new name with --cluster and start "
                               "this node first. To join this one, name a new folder with --data.");
    }
    if (!membership) {
        error_set(err, ST_CONFLICT, "%s belongs to node %s of a cluster, which is not running",
                  folder, manifest->node.text);
        return error_hint(err, "Start it with suifang serve --nats, or use --url.");
    }
    if (memcmp(membership->cluster, manifest->cluster, CLUSTER_ID_BYTES) != 0) {
        error_set(err, ST_CONFLICT, "%s belongs to another cluster", folder);
        return error_hint(
            err, "Check --cluster and --nats. To join this one, name a new folder with --data.");
    }
    if (!node_name_equal(&membership->node, &manifest->node))
        return error_set(err, ST_CONFLICT, "%s belongs to node %s", folder, manifest->node.text);
    store->membership = membership;
    return ST_OK;
}

static enum status reopen(struct store *store, const struct store_options *options,
                          const struct manifest *manifest, struct error *err)
{
    if (options->has_utc_offset && options->utc_offset_minutes != manifest->utc_offset_minutes)
        return error_set(err, ST_BAD_REQUEST, "cannot change the UTC offset of an existing store");
    enum status st =
        open_vault(store, options->key_file ? options->key_file : manifest->key_file, NULL, err);
    if (st == ST_OK && memcmp(store->key_check, manifest->key_check, KEY_CHECK_BYTES) != 0)
        st = error_set(err, ST_DAMAGED, "the key file is not this store's");
    if (st == ST_OK)
        st = check_membership(store, options->membership, manifest, err);
    if (st == ST_OK)
        st = open_shards(store, manifest, SHARD_STORED, err);
    if (st == ST_OK && !bytes_equal(bytes_of(store->key_file), bytes_of(manifest->key_file)))
        st = store_save_manifest(store, store->shards, store->shard_count, err);
    return st;
}

/* An earlier process may have ended between naming a file and syncing its folder, and this one is
 * about to act on what it finds there. */
static enum status sync_folders(const struct store *store, struct error *err)
{
    static const char *const places[] = {".", "shards/.", "journal/."};
    enum status st = ST_OK;
    for (size_t i = 0; i < COUNT_OF(places) && st == ST_OK; i++) {
        char *path = path_of(store, places[i]);
        st = has(store, places[i]) ? file_sync_parent(path, err) : ST_OK;
        free(path);
    }
    return st;
}

static enum status open_or_create(struct store *store, const struct store_options *options,
                                  struct error *err)
{
    if (has(store, restoring) && !options->finishes_restore) {
        error_set(err, ST_DAMAGED, "a restore into %s did not finish", store->folder);
        return error_hint(err, "Run suifang restore again.");
    }
    struct manifest manifest = {0};
    enum status st = manifest_read(store->folder, &manifest, err);
    if (st == ST_OK)
        st = reopen(store, options, &manifest, err);
    else if (st == ST_NOT_FOUND)
        st = create(store, options, err);
    free(manifest.key_file);
    return st == ST_OK ? set_marker(store, creating, false, err) : st;
}

/* What a restore makes, but for the key, which is checked and not replaced. */
static const char *const restored[] = {"store.json",        "shards",        "journal",
                                       BACKUP_FILES_FOLDER, "catalogue.mdb", "global-indexes.mdb",
                                       "audit.mdb"};

static void remove_restored(const struct store *store)
{
    for (size_t i = 0; i < COUNT_OF(restored); i++) {
        char *path = path_of(store, restored[i]);
        file_remove_tree(path);
        free(path);
    }
}

static enum status create_from_seed(struct store *store, const struct store_options *options,
                                    const struct store_seed *seed, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(restored); i++) {
        if (has(store, restored[i]) && !has(store, restoring)) {
            error_set(err, ST_CONFLICT, "cannot restore into %s: it holds a store", store->folder);
            return error_hint(err,
                              "A restore never overwrites one. Name a new folder with --data.");
        }
    }
    enum status st = open_vault(store, options->key_file, seed->secret, err);
    if (st == ST_OK &&
        memcmp(vault_secret(store->vault).data, seed->secret, VAULT_SECRET_BYTES) != 0) {
        error_set(err, ST_CONFLICT, "cannot restore: the key file holds another store's key");
        st = error_hint(err, "A backup brings its own key. Give --key-file a path that does not "
                             "exist yet, and the key is written there.");
    }
    if (st == ST_OK)
        st = set_marker(store, restoring, true, err);
    if (st != ST_OK)
        return st;
    remove_restored(store);
    return make_files(store, &seed->manifest, err);
}

enum status folder_open(struct store *store, const struct store_options *options,
                        const struct store_seed *seed, struct error *err)
{
    enum status st = file_make_folder(store->folder, err);
    if (st == ST_OK)
        st = lock(store, err);
    if (st == ST_OK)
        st = sync_folders(store, err);
    if (st != ST_OK)
        return st;
    return seed ? create_from_seed(store, options, seed, err) : open_or_create(store, options, err);
}

enum status backup_finish_restore(struct store *store, struct error *err)
{
    return set_marker(store, restoring, false, err);
}
