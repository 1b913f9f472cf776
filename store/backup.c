#include "store/backup.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "store/attachment_files.h"
#include "store/backup_file.h"
#include "store/catalogue.h"
#include "store/row.h"
#include "store/state.h"

#define FRAME_TARGET_BYTES MIB
#define LAST bytes_of("last")

static const char kind[] = "backup";

struct backup {
    struct store *store;
    struct backup_file file;
    struct buffer start; /* the header and the first frames, until they are taken */
    struct buffer content;
    int64_t made_ms;

    struct snapshot snapshot;
    size_t next_view;
    struct iter *iter;

    struct dirent **names;
    size_t name_count, next_name;
    int fd;
    bool ended;
};

static void describe_store(struct backup *backup)
{
    const struct store *store = backup->store;
    struct buffer content = {0};
    buffer_reserve(&content, 4 * KIB); /* so that growing leaves no copy of the secret behind */
    buffer_add(&content, vault_secret(store->vault));
    buffer_add_be(&content, (uint64_t)backup->made_ms, 8);
    buffer_add_be(&content, (uint16_t)store->utc_offset_minutes, 2);
    for (unsigned item = 0; item < STORE_MAX_ITEMS; item++)
        buffer_add_byte(&content, (uint8_t)store_compression(store, item));
    for (size_t i = 0; i < backup->snapshot.count; i++) {
        buffer_add_be(&content, backup->snapshot.views[i]->shard->id, 4);
        buffer_add_be(&content, backup->snapshot.views[i]->shard->first_home, 4);
    }
    backup_file_put(&backup->file, FRAME_STORE, buffer_bytes(&content), &backup->start);
    buffer_wipe(&content);
}

static int is_file(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

/* A file has its name before its record is stored, so a listing taken after the snapshot has every
 * one that the snapshot needs. */
static enum status list_files(struct backup *backup, struct error *err)
{
    char *folder = mem_printf("%s/" BACKUP_FILES_FOLDER, backup->store->folder);
    int count = scandir(folder, &backup->names, is_file, alphasort);
    enum status st = ST_OK;
    if (count < 0 && errno != ENOENT)
        st = error_from_errno(err, errno, "could not list the attachments");
    backup->name_count = (size_t)MAX(count, 0);
    free(folder);
    return st;
}

static int is_doubt(const struct dirent *entry)
{
    return attachment_names_doubt(bytes_of(entry->d_name));
}

/* They go as empty files, so that the restored store removes each file that has no record. */
static enum status put_doubts(struct backup *backup, struct error *err)
{
    char *folder =
        mem_printf("%s/" BACKUP_FILES_FOLDER "/" ATTACHMENT_PENDING, backup->store->folder);
    struct dirent **doubts = NULL;
    int count = scandir(folder, &doubts, is_doubt, NULL);
    enum status st = ST_OK;
    if (count < 0 && errno != ENOENT)
        st = error_from_errno(err, errno, "could not list the pending attachments");
    for (int i = 0; i < count; i++) {
        backup_file_put(&backup->file, FRAME_FILE, bytes_of(doubts[i]->d_name), &backup->start);
        backup_file_put(&backup->file, FRAME_BYTES, BYTES_NONE, &backup->start);
        free(doubts[i]);
    }
    free(doubts);
    free(folder);
    return st;
}

enum status backup_open(struct store *store, struct bytes passphrase, struct backup **backup,
                        struct error *err)
{
    struct backup *opened = mem_alloc(sizeof *opened);
    *opened = (struct backup){.store = store, .fd = -1};
    backup_file_start(&opened->file, passphrase, &opened->start);
    opened->made_ms = clock_now_ms();
    attachment_files_hold();
    enum status st = snapshot_open(store, &opened->snapshot, err);
    if (st == ST_OK) {
        describe_store(opened);
        st = put_doubts(opened, err);
    }
    if (st == ST_OK)
        st = list_files(opened, err);
    attachment_files_release();
    if (st != ST_OK) {
        backup_close(opened);
        return st;
    }
    *backup = opened;
    return ST_OK;
}

void backup_close(struct backup *backup)
{
    if (!backup)
        return;
    iter_free(backup->iter);
    snapshot_close(&backup->snapshot);
    for (size_t i = 0; i < backup->name_count; i++)
        free(backup->names[i]);
    free(backup->names);
    if (backup->fd >= 0)
        close(backup->fd);
    backup_file_free(&backup->file);
    buffer_free(&backup->start);
    buffer_free(&backup->content);
    free(backup);
}

static enum status put_entries(struct backup *backup, struct buffer *out, struct error *err)
{
    struct view **view = &backup->snapshot.views[backup->next_view];
    if (!backup->iter) {
        backup->iter = iter_new(*view);
        iter_seek(backup->iter, BYTES_NONE);
    }
    struct iter *iter = backup->iter;
    for (; iter->valid && backup->content.len < FRAME_TARGET_BYTES; iter_next(iter)) {
        uint8_t flags = entry_is_record(iter->key, iter->value) ? CHANGE_ADDS_RECORD : 0;
        change_encode(&(struct change){iter->key, iter->value, flags}, &backup->content);
    }
    enum status st = view_status(*view, err);
    backup_file_put(&backup->file, FRAME_ENTRIES, buffer_bytes(&backup->content), out);
    if (st == ST_OK && !iter->valid) {
        iter_free(iter);
        view_close(*view);
        backup->iter = NULL;
        *view = NULL;
        backup->next_view++;
    }
    return st;
}

static enum status put_name(struct backup *backup, struct buffer *out, struct error *err)
{
    const char *name = backup->names[backup->next_name++]->d_name;
    char *path = mem_printf("%s/" BACKUP_FILES_FOLDER "/%s", backup->store->folder, name);
    enum status st = ST_OK;
    if ((backup->fd = open(path, O_RDONLY | O_CLOEXEC)) < 0)
        st = errno == ENOENT
                 ? error_set(err, ST_BUSY, "an attachment was removed during the backup")
                 : error_from_errno(err, errno, "could not open an attachment");
    backup_file_put(&backup->file, FRAME_FILE, bytes_of(name), out);
    free(path);
    return st;
}

static enum status put_bytes(struct backup *backup, struct buffer *out, struct error *err)
{
    uint8_t *room = buffer_reserve(&backup->content, FRAME_TARGET_BYTES);
    ssize_t got = TEMP_FAILURE_RETRY(read(backup->fd, room, FRAME_TARGET_BYTES));
    if (got < 0)
        return error_from_errno(err, errno, "could not read an attachment");
    backup_file_put(&backup->file, FRAME_BYTES, bytes_at(room, (size_t)got), out);
    if (!got) {
        close(backup->fd);
        backup->fd = -1;
    }
    return ST_OK;
}

enum status backup_next(struct backup *backup, struct buffer *out, struct error *err)
{
    buffer_add(out, buffer_bytes(&backup->start));
    backup->start.len = backup->content.len = 0;
    if (backup->next_view < backup->snapshot.count + SPECIAL_SHARDS)
        return put_entries(backup, out, err);
    if (backup->fd >= 0)
        return put_bytes(backup, out, err);
    if (backup->next_name < backup->name_count)
        return put_name(backup, out, err);
    if (!backup->ended)
        backup_file_put(&backup->file, FRAME_END, BYTES_NONE, out);
    backup->ended = true;
    return ST_OK;
}

enum status backup_last_ms(struct store *store, int64_t *made_ms, struct error *err)
{
    json_t *last = NULL;
    enum status st = catalogue_get(store, kind, LAST, &last, err);
    *made_ms = json_integer_value(last);
    json_decref(last);
    return st == ST_NOT_FOUND ? ST_OK : st;
}

void backup_note_done(struct backup *backup)
{
    struct error err;
    json_t *made_ms = json_integer(backup->made_ms);
    if (catalogue_save(backup->store, kind, LAST, made_ms, &err) != ST_OK)
        log_message(LOG_WARNING, "could not note the time of the backup: %s", err.message);
    json_decref(made_ms);
}
