#include "store/backup/backup.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "store/backup/backup_file.h"
#include "store/catalogue.h"
#include "store/engine/state.h"
#include "store/peers/peers.h"

#define FRAME_TARGET_BYTES MIB
#define LAST bytes_of("last")

enum { RENEWAL_US = 30000000 };

struct pending_file {
    struct attachment_name name;
    struct rowkey record;
};

/* Each frame of entries is followed by the files of its records. */
struct backup {
    struct store *store;
    backup_file_finder find_file;
    void *context;
    struct backup_file file;
    struct buffer start; /* the header and the first frames, until they are taken */
    struct buffer content;
    int64_t made_ms;

    struct snapshot snapshot;
    size_t next_view;
    struct iter *iter;
    int64_t renewed_us;

    struct pending_file *pending;
    size_t pending_count, pending_capacity;
    struct file_source source;
    uint64_t source_at;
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
        struct shard_facts facts = view_facts(backup->snapshot.views[i]);
        buffer_add_be(&content, facts.id, 4);
        buffer_add_be(&content, facts.first_home, 4);
    }
    backup_file_put(&backup->file, FRAME_STORE, buffer_bytes(&content), &backup->start);
    buffer_wipe(&content);
}

enum status backup_open(struct store *store, struct bytes passphrase, backup_file_finder find_file,
                        void *context, struct backup **backup, struct error *err)
{
    struct backup *opened = mem_alloc(sizeof *opened);
    *opened = (struct backup){.store = store, .find_file = find_file, .context = context};
    backup_file_start(&opened->file, passphrase, &opened->start);
    enum status st = store->notes ? store->notes->flush(store, err) : ST_OK;
    opened->made_ms = clock_now_ms();
    opened->renewed_us = clock_steady_us();
    /* A cluster's snapshot may lack the audit trail, which is better said before the first byte. */
    if (st != ST_OK || snapshot_open(store, &opened->snapshot, err) != ST_OK ||
        view_status(snapshot_view(&opened->snapshot, HOME_AUDIT), err) != ST_OK) {
        backup_close(opened);
        return err->status;
    }
    describe_store(opened);
    *backup = opened;
    return ST_OK;
}

void backup_close(struct backup *backup)
{
    if (!backup)
        return;
    iter_free(backup->iter);
    snapshot_close(&backup->snapshot);
    free(backup->pending);
    file_source_close(&backup->source);
    backup_file_free(&backup->file);
    buffer_free(&backup->start);
    buffer_free(&backup->content);
    free(backup);
}

/* Moves on past pending files' marks and whatever only a cluster has, and returns `valid`. */
static bool skip_to_data(struct iter *iter)
{
    while (iter->valid) {
        uint8_t table = key_table_of(iter->key);
        if (table == TABLE_CATALOGUE &&
            bytes_starts_with(bytes_skip(iter->key, 1), bytes_of(PLACEMENT_KIND)))
            iter_next(iter);
        else if (table == TABLE_PENDING_FILES || table == TABLE_FILES || table == TABLE_REPLICA ||
                 table == TABLE_SPOOL)
            iter_seek_past(iter, KEY_BYTES(&table));
        else
            break;
    }
    return iter->valid;
}

static enum status put_entries(struct backup *backup, struct buffer *out, struct error *err)
{
    struct view **view = &backup->snapshot.views[backup->next_view];
    if (!backup->iter) {
        backup->iter = iter_new(*view);
        iter_seek(backup->iter, BYTES_NONE);
    }
    struct iter *iter = backup->iter;
    for (; skip_to_data(iter) && backup->content.len < FRAME_TARGET_BYTES; iter_next(iter)) {
        uint8_t flags = entry_is_record(iter->key, iter->value) ? CHANGE_ADDS_RECORD : 0;
        change_encode(&(struct change){iter->key, iter->value, flags}, &backup->content);
        struct attachment_name name;
        if (!backup->find_file(backup->context, iter, &name))
            continue;
        backup->pending = mem_grow(backup->pending, backup->pending_count,
                                   &backup->pending_capacity, sizeof *backup->pending);
        backup->pending[backup->pending_count++] =
            (struct pending_file){name, *key_as_rowkey(iter->key)};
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

/* If the record is still there, the store has lost the file. That must not stop every backup from
 * then on, and the check that follows a restore reports it. */
static enum status explain_absence(struct store *store, const struct rowkey *record,
                                   struct error *err)
{
    struct iter *iter = NULL;
    if (iter_open(store, patient_home(&record->patient), &iter, err) != ST_OK)
        return err->status;
    struct key key;
    bool is_stored = iter_find(iter, key_of_row(&key, record));
    enum status st = iter_close(iter, err);
    if (st == ST_OK && !is_stored)
        st = error_set(err, ST_BUSY, "an attachment was removed during the backup");
    if (st == ST_OK)
        log_message(LOG_WARNING, "an attachment's file is missing; run suifang check");
    return st;
}

static enum status put_name(struct backup *backup, struct buffer *out, struct error *err)
{
    const struct pending_file *pending = &backup->pending[--backup->pending_count];
    enum status st = attachment_file_source(backup->store, &pending->name, &backup->source, err);
    if (st != ST_OK)
        return st == ST_NOT_FOUND ? explain_absence(backup->store, &pending->record, err) : st;
    backup->source_at = 0;
    buffer_add_hex(&backup->content, KEY_BYTES(&pending->name));
    backup_file_put(&backup->file, FRAME_FILE, buffer_bytes(&backup->content), out);
    return ST_OK;
}

static enum status put_bytes(struct backup *backup, struct buffer *out, struct error *err)
{
    struct file_source *source = &backup->source;
    size_t size = MIN(FRAME_TARGET_BYTES, source->size - backup->source_at);
    if (source->read(source, buffer_extend(&backup->content, size), size, backup->source_at, err) !=
        ST_OK)
        return err->status;
    backup->source_at += size;
    backup_file_put(&backup->file, FRAME_BYTES, buffer_bytes(&backup->content), out);
    if (!size)
        file_source_close(source);
    return ST_OK;
}

/* Another node takes its views back once they have gone unread for some minutes. */
static void renew_remote_views(struct backup *backup)
{
    if (clock_steady_us() - backup->renewed_us < RENEWAL_US)
        return;
    backup->renewed_us = clock_steady_us();
    for (size_t i = backup->next_view; i < backup->snapshot.count + SPECIAL_SHARDS; i++) {
        struct iter *iter = iter_new(backup->snapshot.views[i]);
        iter_seek(iter, BYTES_NONE);
        iter_free(iter);
    }
}

static enum status put_next(struct backup *backup, struct buffer *out, struct error *err)
{
    backup->content.len = 0;
    if (backup->source.read)
        return put_bytes(backup, out, err);
    if (backup->pending_count)
        return put_name(backup, out, err);
    if (backup->next_view < backup->snapshot.count + SPECIAL_SHARDS)
        return put_entries(backup, out, err);
    backup_file_put(&backup->file, FRAME_END, BYTES_NONE, out);
    backup->ended = true;
    return ST_OK;
}

enum status backup_next(struct backup *backup, struct buffer *out, struct error *err)
{
    size_t before = out->len;
    buffer_add(out, buffer_bytes(&backup->start));
    backup->start.len = 0;
    renew_remote_views(backup);
    enum status st = ST_OK;
    while (st == ST_OK && !backup->ended && out->len == before)
        st = put_next(backup, out, err);
    return st;
}

enum status backup_last_ms(struct store *store, int64_t *made_ms, struct error *err)
{
    json_t *last = NULL;
    enum status st = catalogue_get(store, BACKUP_KIND, LAST, &last, err);
    *made_ms = json_integer_value(last);
    json_decref(last);
    return st == ST_NOT_FOUND ? ST_OK : st;
}

void backup_note_done(struct backup *backup)
{
    struct error err;
    json_t *made_ms = json_integer(backup->made_ms);
    if (catalogue_save(backup->store, BACKUP_KIND, LAST, made_ms, &err) != ST_OK)
        log_message(LOG_WARNING, "could not note the time of the backup: %s", err.message);
    json_decref(made_ms);
}

char *backup_name_prefix(struct vault *vault)
{
    uint8_t tag[4];
    vault_hash(vault, HASH_KEY_CHECK, bytes_of("backups"), tag, sizeof tag);
    return mem_printf("suifang-%08x-", (unsigned)be_get(tag, sizeof tag));
}
