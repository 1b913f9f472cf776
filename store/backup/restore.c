#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "store/backup/backup.h"
#include "store/backup/backup_file.h"
#include "store/commit.h"
#include "store/engine/state.h"

#define COMMIT_BYTES (16 * MIB)

struct restore {
    struct backup_file file;
    struct backup_summary *summary;
    struct vault **vault;  /* NULL unless it is wanted */
    struct store *store;   /* NULL when only verifying */
    struct buffer changes; /* to one shard, and not yet stored */
    uint32_t home;
    char *path; /* of the file being restored */
    int fd;
};

static enum status malformed(struct error *err)
{
    return error_set(err, ST_DAMAGED, "the backup is malformed");
}

static enum status take_store(struct restore *restore, struct bytes content,
                              const struct store_options *into, struct error *err)
{
    struct decoder in = decoder_of(content);
    struct store_seed seed = {.secret = decode_bytes(&in, VAULT_SECRET_BYTES).data};
    struct manifest *manifest = &seed.manifest;
    restore->summary->made_ms = (int64_t)decode_be(&in, 8);
    manifest->utc_offset_minutes = (int16_t)decode_be(&in, 2);
    restore->summary->utc_offset_minutes = manifest->utc_offset_minutes;
    decode_into(&in, seed.compression, sizeof seed.compression);
    for (size_t item = 0; item < STORE_MAX_ITEMS; item++)
        in.failed |= seed.compression[item] >= COMPRESSION_COUNT;
    for (; in.left && manifest->shard_count < STORE_MAX_SHARDS; manifest->shard_count++) {
        manifest->shards[manifest->shard_count].id = (uint32_t)decode_be(&in, 4);
        manifest->shards[manifest->shard_count].first_home = (uint32_t)decode_be(&in, 4);
    }
    if (in.failed || in.left || !manifest_is_sound(manifest))
        return malformed(err);
    if (restore->vault)
        *restore->vault = vault_new(seed.secret);
    return into ? store_open_seeded(into, &seed, &restore->store, err) : ST_OK;
}

static enum status list_changes(void *context, struct txn *txn, struct error *err)
{
    const struct restore *restore = context;
    struct decoder in = decoder_of(buffer_bytes(&restore->changes));
    (void)err;
    for (struct change change; change_decode(&in, &change);) {
        txn_put(txn, change.key, change.value);
        txn_count_record(txn, change_records(&change));
    }
    return ST_OK;
}

static enum status store_changes(struct restore *restore, struct error *err)
{
    enum status st = ST_OK;
    if (restore->changes.len)
        st = commit_bulk(restore->store, restore->home, list_changes, restore, err);
    restore->changes.len = 0;
    return st;
}

static enum status take_entries(struct restore *restore, struct bytes content, struct error *err)
{
    struct decoder in = decoder_of(content);
    uint32_t home = HOME_END;
    for (struct change change; change_decode(&in, &change);) {
        if ((home = key_home(change.key)) == HOME_END)
            return malformed(err);
        restore->summary->records += (uint64_t)change_records(&change);
    }
    if (in.failed)
        return malformed(err);
    const struct store *store = restore->store;
    if (!store || !content.len)
        return ST_OK;
    enum status st = ST_OK;
    if (restore->changes.len >= COMMIT_BYTES ||
        store_shard_at(store, home) != store_shard_at(store, restore->home))
        st = store_changes(restore, err);
    restore->home = home;
    buffer_add(&restore->changes, content);
    return st;
}

static enum status take_name(struct restore *restore, struct bytes name, struct error *err)
{
    if (!name.len || name.data[0] == '.' || memchr(name.data, '/', name.len) || restore->fd >= 0)
        return malformed(err);
    restore->summary->files++;
    if (!restore->store)
        return ST_OK;
    char *folder = mem_printf("%s/" BACKUP_FILES_FOLDER, restore->store->folder);
    free(restore->path);
    restore->path = mem_printf("%s/%.*s", folder, BYTES_ARGS(name));
    enum status st = file_make_folder(folder, err);
    if (st == ST_OK &&
        (restore->fd = open(restore->path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)) < 0)
        st = error_from_errno(err, errno, "could not create an attachment");
    free(folder);
    return st;
}

/* A frame with no bytes ends the file. */
static enum status take_bytes(struct restore *restore, struct bytes content, struct error *err)
{
    if (!restore->store)
        return ST_OK;
    if (content.len)
        return file_write(restore->fd, content, "an attachment", err);
    enum status st = fsync(restore->fd) == 0
                         ? file_sync_parent(restore->path, err)
                         : error_from_errno(err, errno, "could not sync an attachment");
    close(restore->fd);
    restore->fd = -1;
    return st;
}

static enum status take_frames(struct restore *restore, int fd, const struct store_options *into,
                               struct error *err)
{
    enum frame_kind kind = FRAME_END;
    struct bytes content;
    enum status st = backup_file_get(&restore->file, fd, &kind, &content, err);
    if (st == ST_OK)
        st = kind == FRAME_STORE ? take_store(restore, content, into, err) : malformed(err);
    while (st == ST_OK &&
           (st = backup_file_get(&restore->file, fd, &kind, &content, err)) == ST_OK &&
           kind != FRAME_END)
        st = kind == FRAME_ENTRIES ? take_entries(restore, content, err)
             : kind == FRAME_FILE  ? take_name(restore, content, err)
             : kind == FRAME_BYTES ? take_bytes(restore, content, err)
                                   : malformed(err);
    restore->summary->bytes = restore->file.offset;
    return st == ST_OK ? store_changes(restore, err) : st;
}

static enum status read_backup(struct restore restore, int fd, struct bytes passphrase,
                               const struct store_options *into, struct error *err)
{
    restore.fd = -1;
    *restore.summary = (struct backup_summary){0};
    enum status st = backup_file_open(&restore.file, fd, passphrase, err);
    if (st == ST_OK)
        st = take_frames(&restore, fd, into, err);

    store_close(restore.store);
    if (restore.fd >= 0)
        close(restore.fd);
    free(restore.path);
    buffer_free(&restore.changes);
    backup_file_free(&restore.file);
    return st;
}

enum status backup_verify(const char *path, struct bytes passphrase, struct backup_summary *summary,
                          struct vault **vault, struct error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_from_errno(err, errno, "could not open %s", path);
    enum status st = read_backup((struct restore){.summary = summary, .vault = vault}, fd,
                                 passphrase, NULL, err);
    close(fd);
    return st;
}

enum status backup_restore(int fd, struct bytes passphrase, const struct store_options *into,
                           struct backup_summary *summary, struct error *err)
{
    return read_backup((struct restore){.summary = summary}, fd, passphrase, into, err);
}
