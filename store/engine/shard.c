#include "store/engine/shard.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "store/engine/block.h"
#include "store/engine/state.h"

#define SPARE_MOST_BYTES (32 * GIB)
#define AUDIT_SPARE_MOST_BYTES (256 * GIB)
#define COMMIT_MOST_BYTES (2 * GIB) /* of a file's pages, that one commit may copy */
#define DRAFT ".draft"

/* LMDB gives each reader 64 bytes of the lock file, and its header takes the place of two. */
enum { MAX_READERS = 2048, LOCK_FILE_BYTES = (MAX_READERS + 2) * 64 };

enum { VIEWS_PATIENCE_US = 100000, VIEWS_POLL_US = 1000, VIEWS_PAUSE_US = 1000000 };

static char *path_of(const char *folder, struct shard_name name, const char *suffix)
{
    static const char *const names[] = {"catalogue", "global-indexes", "audit"};
    if (name.first_home >= PATIENT_HOMES)
        return mem_printf("%s/%s.mdb%s", folder, names[name.first_home - PATIENT_HOMES], suffix);
    return mem_printf("%s/shards/%04u.mdb%s", folder, name.id, suffix);
}

enum status shard_damaged(const struct shard *shard, const char *what, struct error *err)
{
    error_set(err, ST_DAMAGED, "%s is damaged in %s", what, shard->name);
    return error_hint(err, "Run suifang check, and restore the store from a backup.");
}

/* LMDB reports a short write as EIO. Writing past the end shows whether the disk is full. */
static int explain_short_write(const struct shard *shard)
{
    static const uint8_t page[4096];
    int fd = -1;
    struct stat file;
    if (mdb_env_get_fd(shard->env, &fd) != 0 || fstat(fd, &file) != 0)
        return EIO;
    struct error err;
    enum status st = file_write_at(fd, bytes_at(page, sizeof page), file.st_size, "", &err);
    return st == ST_STORAGE_FULL ? ENOSPC : EIO;
}

enum status shard_error(const struct shard *shard, int result, struct error *err)
{
    switch (result) {
    case MDB_SUCCESS:
        return ST_OK;
    case MDB_READERS_FULL:
        return error_set(err, ST_BUSY, "could not read %s: too many readers", shard->name);
    case MDB_MAP_FULL:
        error_set(err, ST_STORAGE_FULL, "could not write %s: it has outgrown its memory map",
                  shard->name);
        return error_hint(err, "The map grows once no long read, such as a backup, is using the "
                               "file, if the process has the address space (ulimit -v).");
    case MDB_PANIC:
        error_set(err, ST_IO, "cannot use %s: a write of its header failed", shard->name);
        return error_hint(err, "See the log, check the disk, then restart suifang.");
    case MDB_TXN_FULL:
        return error_set(err, ST_IO, "could not use %s: %s", shard->name, mdb_strerror(result));
    default:
        if (result < 0)
            return shard_damaged(shard, "the page structure", err);
        return error_from_errno(err, result == EIO ? explain_short_write(shard) : result,
                                "could not use %s", shard->name);
    }
}

enum status shard_read_mark(const struct shard *shard, MDB_txn *txn, struct shard_mark *mark,
                            struct error *err)
{
    MDB_val key = val_of(SHARD_MARK_KEY);
    MDB_val value;
    enum status st = shard_error(shard, mdb_get(txn, shard->table, &key, &value), err);
    if (st != ST_OK)
        return st;
    if (!checksum_holds(SHARD_MARK_KEY, bytes_of_val(value)))
        return shard_damaged(shard, "the header", err);
    struct decoder in = decoder_of(bytes_skip(bytes_of_val(value), CHECKSUM_BYTES));
    uint64_t format = decode_be(&in, 4);
    if (format > STORE_FORMAT)
        return error_set(err, ST_NEWER_FORMAT, "cannot read %s: it is in format %u, newer than %d",
                         shard->name, (unsigned)format, STORE_FORMAT);
    bool is_ours = decode_be(&in, 4) == shard->id;
    is_ours &= decode_be(&in, 4) == shard->first_home;
    is_ours &= decode_be(&in, 4) == shard->last_home;
    mark->seq = decode_be(&in, 8);
    mark->records = (int64_t)decode_be(&in, 8);
    if (decode_be(&in, 8) != shard->owner)
        return error_set(err, ST_DAMAGED, "%s belongs to another store", shard->name);
    if (in.failed || !is_ours)
        return error_set(err, ST_DAMAGED, "%s holds another shard", shard->name);
    return ST_OK;
}

static enum status put(const struct shard *shard, MDB_txn *txn, struct bytes key,
                       struct bytes value, struct error *err)
{
    MDB_val stored_key = val_of(key);
    MDB_val stored = val_of(value);
    return shard_error(shard, mdb_put(txn, shard->table, &stored_key, &stored, 0), err);
}

enum status shard_write_mark(const struct shard *shard, MDB_txn *txn, const struct shard_mark *mark,
                             struct error *err)
{
    struct buffer value = {0};
    buffer_extend(&value, CHECKSUM_BYTES);
    buffer_add_be(&value, STORE_FORMAT, 4);
    buffer_add_be(&value, shard->id, 4);
    buffer_add_be(&value, shard->first_home, 4);
    buffer_add_be(&value, shard->last_home, 4);
    buffer_add_be(&value, mark->seq, 8);
    buffer_add_be(&value, (uint64_t)mark->records, 8);
    buffer_add_be(&value, shard->owner, 8);
    checksum_put(SHARD_MARK_KEY, value.data, value.len);
    enum status st = put(shard, txn, SHARD_MARK_KEY, buffer_bytes(&value), err);
    buffer_free(&value);
    return st;
}

/* A new shard has a mark, and one empty block that covers every key. */
static enum status fill_new(const struct shard *shard, MDB_txn *txn, struct error *err)
{
    struct block_writer block = {0};
    block_start(&block, BYTES_NONE);
    enum status st = put(shard, txn, BLOCK_LAST_UPPER,
                         block_finish(&block, BLOCK_LAST_UPPER, COMPRESSION_NONE, NULL), err);
    block_writer_free(&block);
    return st == ST_OK ? shard_write_mark(shard, txn, &(struct shard_mark){0}, err) : st;
}

/* LMDB would leave holes in it, and map it. On a full disk, touching one kills the process. */
static enum status fill_lock_file(const struct shard *shard, struct error *err)
{
    char *path = mem_printf("%s-lock", shard->path);
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    struct stat file = {0};
    int failure = fd < 0 || fstat(fd, &file) != 0 ? errno : 0;
    if (!failure && file.st_blocks * S_BLKSIZE < LOCK_FILE_BYTES) /* XFS wants room regardless */
        failure = posix_fallocate(fd, 0, LOCK_FILE_BYTES);
    if (fd >= 0)
        close(fd);
    free(path);
    return failure ? error_from_errno(err, failure, "could not open %s", shard->name) : ST_OK;
}

size_t shard_address_space(void)
{
    size_t top = getauxval(AT_RANDOM); /* an address in the first stack, which is mapped highest */
    struct rlimit limit;
    return getrlimit(RLIMIT_AS, &limit) == 0 ? MIN(top, limit.rlim_cur) : top;
}

/* However the patients are divided, the shards' spare room comes to under half of the space. */
static size_t spare_bytes_of(struct shard_name name, size_t space)
{
    if (name.first_home >= PATIENT_HOMES)
        return MIN(space / 32,
                   name.first_home == HOME_AUDIT ? AUDIT_SPARE_MOST_BYTES : SPARE_MOST_BYTES);
    size_t by_range = space / 4 / PATIENT_HOMES * (name.last_home - name.first_home + 1);
    return MIN(by_range + space / 8 / STORE_MAX_SHARDS, SPARE_MOST_BYTES);
}

static int map_file(struct shard *shard, size_t map_bytes)
{
    if (shard->env)
        mdb_env_close(shard->env);
    shard->env = NULL;
    int result = mdb_env_create(&shard->env);
    if (!result)
        result = mdb_env_set_mapsize(shard->env, roundup(map_bytes, 64 * KIB));
    if (!result)
        result = mdb_env_set_maxreaders(shard->env, MAX_READERS);
    return result ? result : mdb_env_open(shard->env, shard->path, MDB_NOSUBDIR | MDB_NOTLS, 0600);
}

static size_t file_bytes_of(const struct shard *shard)
{
    struct stat file;
    return stat(shard->path, &file) == 0 ? (size_t)file.st_size : 0;
}

static enum status open_environment(struct shard *shard, bool create, struct error *err)
{
    if ((!create && pages_verify_header(shard, err) != ST_OK) ||
        fill_lock_file(shard, err) != ST_OK)
        return err->status;
    size_t file_bytes = file_bytes_of(shard);
    size_t room = shard->spare_bytes + MIN(file_bytes, COMMIT_MOST_BYTES);
    int result;
    while ((result = map_file(shard, file_bytes + room)) == ENOMEM && room > GIB)
        room /= 2;
    shard->remap_bytes = file_bytes + MIN(room, shard->spare_bytes) / 2;
    if (result > 0)
        return error_from_errno(err, result, "could not open %s", shard->name);
    enum status st = shard_error(shard, result, err);
    return st == ST_OK && !create ? pages_verify(shard, PAGES_TO_OPEN, err) : st;
}

static enum status read_dictionary(struct shard *shard, MDB_txn *txn, struct error *err)
{
    MDB_val key = val_of(SHARD_DICTIONARY_KEY);
    MDB_val value;
    int result = mdb_get(txn, shard->table, &key, &value);
    if (result)
        return result == MDB_NOTFOUND ? ST_OK : shard_error(shard, result, err);
    if (checksum_holds(SHARD_DICTIONARY_KEY, bytes_of_val(value)))
        shard->dictionary = dictionary_open(bytes_skip(bytes_of_val(value), CHECKSUM_BYTES));
    return shard->dictionary ? ST_OK : shard_damaged(shard, "the dictionary", err);
}

static enum status finish_txn(const struct shard *shard, MDB_txn *txn, enum status st,
                              struct error *err)
{
    if (st == ST_OK)
        return shard_error(shard, mdb_txn_commit(txn), err);
    mdb_txn_abort(txn);
    return st;
}

enum status shard_set_dictionary(struct shard *shard, struct bytes dictionary, struct error *err)
{
    struct buffer value = {0};
    buffer_extend(&value, CHECKSUM_BYTES);
    buffer_add(&value, dictionary);
    checksum_put(SHARD_DICTIONARY_KEY, value.data, value.len);
    MDB_txn *txn = NULL;
    enum status st = shard_error(shard, mdb_txn_begin(shard->env, NULL, 0, &txn), err);
    if (st == ST_OK)
        st = put(shard, txn, SHARD_DICTIONARY_KEY, buffer_bytes(&value), err);
    if (st == ST_OK)
        st = read_dictionary(shard, txn, err);
    buffer_free(&value);
    return finish_txn(shard, txn, st, err);
}

static enum status open_table(struct shard *shard, bool create, struct error *err)
{
    dictionary_close(shard->dictionary);
    shard->dictionary = NULL;
    MDB_txn *txn = NULL;
    int result = mdb_txn_begin(shard->env, NULL, create ? 0 : MDB_RDONLY, &txn);
    if (!result)
        result = mdb_dbi_open(txn, NULL, 0, &shard->table);
    unsigned flags = 0; /* none is ever set, and one would change the order of keys */
    if (!result)
        result = mdb_dbi_flags(txn, shard->table, &flags);
    enum status st = shard_error(shard, flags ? MDB_INCOMPATIBLE : result, err);
    if (st == ST_OK)
        st = create ? fill_new(shard, txn, err) : read_dictionary(shard, txn, err);
    return finish_txn(shard, txn, st, err);
}

enum status shard_open(const struct store *store, struct shard_name name,
                       enum shard_opening opening, struct shard **shard, struct error *err)
{
    const char *folder = store->folder;
    struct shard *opened = mem_alloc(sizeof *opened);
    *opened = (struct shard){.id = name.id,
                             .first_home = name.first_home,
                             .last_home = name.last_home,
                             .owner = be_get(store->key_check, 8),
                             .path = path_of(folder, name, opening == SHARD_DRAFT ? DRAFT : ""),
                             .spare_bytes = spare_bytes_of(name, store->address_bytes),
                             .references = 1,
                             .file_lock = PTHREAD_MUTEX_INITIALIZER,
                             .readers.lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
                             .active = memtable_new(name.first_home, name.last_home)};
    opened->name = opened->path + strlen(folder) + 1;
    bool create = opening != SHARD_STORED;
    opened->pages = create ? PAGES_SOUND : PAGES_UNSEEN;
    /* An attempt that was cut short may have left them. */
    enum status st = create ? shard_remove_files(opened, err) : ST_OK;
    if (st == ST_OK)
        st = open_environment(opened, create, err);
    if (st == ST_OK)
        st = open_table(opened, create, err);
    if (st == ST_OK && create)
        st = file_sync_parent(opened->path, err);
    if (st != ST_OK) {
        struct error ignored; /* the next start removes what is left */
        if (create)
            shard_remove_files(opened, &ignored);
        shard_release(opened);
        opened = NULL;
    }
    *shard = opened;
    return st;
}

static void reopen(struct shard *shard)
{
    shard->holds_large_buffers = false;
    readers_clear(&shard->readers);
    struct error err;
    if (open_environment(shard, false, &err) != ST_OK || open_table(shard, false, &err) != ST_OK) {
        log_message(LOG_ERROR, "%s; stopping. Every acknowledged write is kept.", err.message);
        _Exit(EXIT_FAILURE);
    }
}

void shard_reopen_if_due(struct store *store, struct shard *shard)
{
    bool is_filling = file_bytes_of(shard) > shard->remap_bytes;
    if (!is_filling && !shard->holds_large_buffers)
        return;
    pthread_mutex_lock(&store->view_lock);
    /* No view opens meanwhile, so a stream of short ones cannot keep the map from growing. */
    if (is_filling && shard->references > 1 &&
        clock_steady_us() - store->views_awaited_us > VIEWS_PAUSE_US) {
        store->views_awaited_us = clock_steady_us();
        while (shard->references > 1 &&
               clock_steady_us() - store->views_awaited_us < VIEWS_PATIENCE_US)
            usleep(VIEWS_POLL_US);
    }
    if (shard->references == 1)
        reopen(shard);
    pthread_mutex_unlock(&store->view_lock);
}

/* The lock file goes along. The old one is in use while any view of the old file is open, and
 * opening this shard again with it would mix up their readers. */
enum status shard_adopt_draft(struct shard *shard, struct error *err)
{
    static const char *const endings[] = {"", "-lock"};
    int stored_len = (int)(strlen(shard->path) - strlen(DRAFT));
    enum status st = ST_OK;
    for (size_t i = 0; i < COUNT_OF(endings) && st == ST_OK; i++) {
        char *draft = mem_printf("%s%s", shard->path, endings[i]);
        char *stored = mem_printf("%.*s%s", stored_len, shard->path, endings[i]);
        if (rename(draft, stored) != 0)
            st = error_from_errno(err, errno, "could not replace %s", stored);
        free(stored);
        free(draft);
    }
    if (st == ST_OK)
        st = file_sync_parent(shard->path, err);
    if (st == ST_OK)
        shard->path[stored_len] = '\0';
    return st;
}

enum status shard_remove_files(const struct shard *shard, struct error *err)
{
    char *lock = mem_printf("%s-lock", shard->path);
    enum status st = file_remove(shard->path, err);
    if (st == ST_OK)
        st = file_remove(lock, err);
    free(lock);
    return st;
}

/* Whether `path` is named as a shard's file or its lock is, but is none of these shards'. */
static bool is_leftover(const char *path, bool is_in_shards, struct shard *const *shards,
                        size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t len = strlen(shards[i]->path);
        if (!strncmp(path, shards[i]->path, len))
            return !strncmp(path + len, DRAFT, strlen(DRAFT));
    }
    const char *name = strrchr(path, '/') + 1;
    size_t digits = strspn(name, "0123456789");
    return is_in_shards && digits >= 4 &&
           (!strcmp(name + digits, ".mdb") || !strcmp(name + digits, ".mdb-lock"));
}

enum status shard_remove_leftovers(const char *folder, struct shard *const *shards, size_t count,
                                   struct error *err)
{
    static const char *const places[] = {"", "/shards"};
    enum status st = ST_OK;
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        char *place = mem_printf("%s%s", folder, places[i]);
        DIR *listing = opendir(place);
        for (struct dirent *entry; listing && st == ST_OK && (entry = readdir(listing));) {
            char *path = mem_printf("%s/%s", place, entry->d_name);
            if (is_leftover(path, *places[i], shards, count))
                st = file_remove(path, err);
            free(path);
        }
        if (listing)
            closedir(listing);
        free(place);
    }
    return st;
}

void shard_count_commit(struct shard *shard, int64_t started_us)
{
    if (!shard->tallied_bytes)
        return;
    shard->counts[COUNT_WRITES] += shard->tallied_writes;
    shard->counts[COUNT_WRITTEN_BYTES] += shard->tallied_bytes;
    int64_t elapsed_us = clock_steady_us() - started_us;
    shard->counts[COUNT_COMMIT_US] += (uint64_t)elapsed_us;
    shard->counts[COUNT_COMMIT_BUCKETS + latency_bucket(elapsed_us)]++;
    shard->tallied_writes = shard->tallied_bytes = 0;
}

void shard_copy_counts(const struct shard *from, struct shard *to)
{
    for (size_t i = 0; i < SHARD_COUNTS; i++)
        to->counts[i] = from->counts[i];
}

struct shard *shard_hold(struct shard *shard)
{
    shard->references++;
    return shard;
}

void shard_release(struct shard *shard)
{
    if (!shard || --shard->references)
        return;
    readers_clear(&shard->readers);
    if (shard->env)
        mdb_env_close(shard->env);
    dictionary_close(shard->dictionary);
    memtable_release(shard->active);
    memtable_release(shard->frozen);
    pthread_mutex_destroy(&shard->file_lock);
    free(shard->path);
    free(shard);
}
