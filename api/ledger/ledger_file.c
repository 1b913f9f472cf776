#include "api/ledger/ledger_file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/decoder.h"
#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "schema/json.h"
#include "store/backup/backup.h"

#define MAGIC bytes_of("SFLG")
#define ROOM_BYTES (64 * KIB)
#define FILE_MAX_BYTES (256 * MIB)

enum { LEDGER_FORMAT = 1 };

/* Where a file's zeros start and end. */
struct spare_room {
    size_t start, end;
};

void ledger_content_free(struct ledger_content *content)
{
    json_decref(content->entries);
    json_decref(content->folders);
    *content = (struct ledger_content){0};
}

/* An account's edits share a key, so that only the last one's password and secret are kept. */
static char *key_of_entry(const json_t *entry)
{
    const char *account = json_string_value(json_object_get(entry, "hash"));
    return account && json_object_get(entry, "settings")
               ? mem_printf("settings:%s", account)
               : mem_checked(json_dumps(entry, JSON_COMPACT | JSON_SORT_KEYS));
}

bool ledger_content_add(struct ledger_content *content, json_t *entry)
{
    char *key = key_of_entry(entry);
    if (!content->entries)
        content->entries = json_object();
    const json_t *held = json_object_get(content->entries, key);
    bool is_new = !held || json_integer_value(json_object_get(held, "time_ms")) <
                               json_integer_value(json_object_get(entry, "time_ms"));
    if (is_new)
        json_object_set(content->entries, key, entry);
    free(key);
    return is_new;
}

char *ledger_file_path(struct vault *vault, const char *folder, const char *node)
{
    char *prefix = backup_name_prefix(vault);
    char *path = mem_printf("%s/%s%s.ledger", folder, prefix, node ? node : "store");
    free(prefix);
    return path;
}

static enum status damaged(const char *path, struct error *err)
{
    return error_set(err, ST_DAMAGED, "%s is damaged, or is not a ledger", path);
}

/* The checksum tells damage from another store's key. */
static enum status read_part(struct vault *vault, const char *path, struct decoder *in,
                             struct ledger_content *content, struct error *err)
{
    size_t len = decode_be(in, 4);
    uint64_t sum = decode_be(in, 8);
    struct bytes sealed = decode_bytes(in, len);
    if (in->failed || sum != bytes_hash(sealed, 0))
        return damaged(path, err);
    uint8_t *room = mem_alloc(sealed.len);
    struct bytes text;
    bool is_own = vault_unseal(vault, MAGIC, sealed, room, &text, err) == ST_OK;
    json_t *part = is_own ? json_loadb((const char *)text.data, text.len, 0, NULL) : NULL;
    free(room);
    if (!part)
        return is_own ? damaged(path, err)
                      : error_set(err, ST_CONFLICT, "%s is another store's ledger", path);
    const json_t *entries = json_object_get(part, "entries");
    for (size_t i = 0; i < json_array_size(entries); i++)
        ledger_content_add(content, json_array_get(entries, i));
    content->date_ms = MAX(content->date_ms, json_integer_value(json_object_get(part, "date_ms")));
    json_decref(content->folders);
    content->folders = json_incref(json_object_get(part, "folders"));
    json_decref(part);
    return ST_OK;
}

static bool is_all_zeros(const struct decoder *in)
{
    return !in->left || (!in->at[0] && !memcmp(in->at, in->at + 1, in->left - 1));
}

static enum status read_parts(struct vault *vault, const char *path, struct ledger_content *content,
                              struct spare_room *room, struct error *err)
{
    struct buffer file = {0};
    enum status st = file_load(path, FILE_MAX_BYTES, &file, err);
    struct decoder in = decoder_of(buffer_bytes(&file));
    if (st == ST_OK && !bytes_equal(decode_bytes(&in, MAGIC.len), MAGIC))
        st = damaged(path, err);
    unsigned format = (unsigned)decode_be(&in, 4);
    if (st == ST_OK && format > LEDGER_FORMAT)
        st = error_set(err, ST_NEWER_FORMAT, "cannot read %s: it is in format %u, newer than %d",
                       path, format, LEDGER_FORMAT);
    for (bool more = true; st == ST_OK && more; more = !is_all_zeros(&in))
        st = read_part(vault, path, &in, content, err);
    *room =
        st == ST_OK ? (struct spare_room){file.len - in.left, file.len} : (struct spare_room){0};
    buffer_free(&file);
    return st;
}

json_t *ledger_restore_entry(int64_t known_ms)
{
    return json_pack("{ss ss sI sI}", "kind", BACKUP_KIND, "action", "restore", "time_ms",
                     (json_int_t)clock_now_ms(), "known_ms", (json_int_t)known_ms);
}

/* A restored store goes on dating its ledger, but hears nothing more of the store that a backup
 * from before that restore was taken from. */
static int64_t limit_date(int64_t date_ms, const json_t *entry, int64_t backup_ms)
{
    bool is_cut_off = backup_ms &&
                      bytes_is(json_bytes(json_object_get(entry, "action")), "restore") &&
                      json_integer_value(json_object_get(entry, "time_ms")) > backup_ms;
    return is_cut_off ? MIN(date_ms, json_integer_value(json_object_get(entry, "known_ms")))
                      : date_ms;
}

enum status ledger_file_read(struct vault *vault, const char *path, struct ledger_content *content,
                             struct error *err)
{
    struct ledger_content file = {0};
    enum status st = read_parts(vault, path, &file, &(struct spare_room){0}, err);
    const char *text = NULL;
    json_t *entry = NULL;
    json_object_foreach(file.entries, text, entry)
    {
        ledger_content_add(content, entry);
        file.date_ms = limit_date(file.date_ms, entry, content->backup_ms);
    }
    content->date_ms = MAX(content->date_ms, file.date_ms);
    json_decref(content->folders);
    content->folders = json_incref(file.folders);
    ledger_content_free(&file);
    return st;
}

enum status ledger_file_read_all(struct vault *vault, const char *folder,
                                 struct ledger_content *content, struct error *err)
{
    struct dirent **names = NULL;
    int count = scandir(folder, &names, NULL, alphasort);
    if (count < 0)
        return error_from_errno(err, errno, "could not list %s", folder);
    char *pattern = ledger_file_path(vault, ".", "*");
    enum status st = error_set(err, ST_NOT_FOUND, "%s has no ledger of this store's", folder);
    for (int i = 0; i < count; free(names[i++])) {
        if ((st != ST_OK && st != ST_NOT_FOUND) ||
            fnmatch(pattern + strlen("./"), names[i]->d_name, 0) != 0)
            continue;
        char *path = mem_printf("%s/%s", folder, names[i]->d_name);
        st = ledger_file_read(vault, path, content, err);
        free(path);
    }
    free(pattern);
    free(names);
    return st;
}

/* With the date and the folders of `content`. */
static void add_part(struct vault *vault, const struct ledger_content *content, json_t *entries,
                     struct buffer *out)
{
    json_t *part = json_pack("{sI sO sO*}", "date_ms", (json_int_t)content->date_ms, "entries",
                             entries, "folders", content->folders);
    char *text = mem_checked(json_dumps(part, JSON_COMPACT));
    struct buffer sealed = {0};
    vault_seal(vault, MAGIC, bytes_of(text), &sealed);
    buffer_add_be(out, sealed.len, 4);
    buffer_add_be(out, bytes_hash(buffer_bytes(&sealed), 0), 8);
    buffer_add(out, buffer_bytes(&sealed));
    buffer_free(&sealed);
    free(text);
    json_decref(part);
}

static enum status replace(struct vault *vault, const char *path,
                           const struct ledger_content *content, struct error *err)
{
    json_t *entries = json_array();
    const char *text = NULL;
    json_t *entry = NULL;
    json_object_foreach(content->entries, text, entry) json_array_append(entries, entry);
    struct buffer file = {0};
    buffer_add(&file, MAGIC);
    buffer_add_be(&file, LEDGER_FORMAT, 4);
    add_part(vault, content, entries, &file);
    memset(buffer_extend(&file, ROOM_BYTES), 0, ROOM_BYTES);
    enum status st = file_replace(path, buffer_bytes(&file), err);
    buffer_free(&file);
    json_decref(entries);
    return st;
}

/* `err` holds the failure to replace the file, which stands if the part does not fit. */
static enum status append(const char *path, struct bytes part, struct spare_room room,
                          struct error *err)
{
    if (part.len > room.end - room.start)
        return err->status;
    int fd = open(path, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return error_from_errno(err, errno, "could not open %s", path);
    enum status st = file_write_at(fd, part, (off_t)room.start, path, err);
    if (st == ST_OK && fdatasync(fd) != 0)
        st = error_from_errno(err, errno, "could not sync %s", path);
    close(fd);
    return st;
}

static enum status save(struct vault *vault, const char *path, const struct ledger_content *content,
                        json_t *news, struct spare_room room, struct error *err)
{
    enum status st = replace(vault, path, content, err);
    if (st != ST_STORAGE_FULL || !room.end)
        return st;
    if (!json_array_size(news))
        return ST_OK; /* a new date is not worth the room */
    struct buffer part = {0};
    add_part(vault, content, news, &part);
    st = append(path, buffer_bytes(&part), room, err);
    buffer_free(&part);
    return st;
}

enum status ledger_file_update(struct vault *vault, const char *path,
                               const struct ledger_content *content, struct error *err)
{
    struct ledger_content stored = {0};
    struct spare_room room;
    enum status st = read_parts(vault, path, &stored, &room, err);
    if (st == ST_DAMAGED || st == ST_CONFLICT)
        log_message(LOG_WARNING, "%s; it is being written anew", err->message);
    else if (st != ST_OK && st != ST_NOT_FOUND) {
        ledger_content_free(&stored);
        return st;
    }
    json_t *news = json_array();
    const char *text = NULL;
    json_t *entry = NULL;
    json_object_foreach(content->entries, text, entry)
    {
        if (ledger_content_add(&stored, entry))
            json_array_append(news, entry);
    }
    int64_t date_ms = content->date_ms ? content->date_ms : stored.date_ms;
    bool has_same_folders =
        content->folders ? json_equal(content->folders, stored.folders) : !stored.folders;
    if (st != ST_OK || json_array_size(news) || !has_same_folders ||
        llabs(date_ms - stored.date_ms) >= LEDGER_REFRESH_MS)
        st = save(vault, path,
                  &(struct ledger_content){stored.entries, date_ms, .folders = content->folders},
                  news, room, err);
    json_decref(news);
    ledger_content_free(&stored);
    return st;
}
