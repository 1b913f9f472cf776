#include "api/ledger/ledger.h"

#include <stdlib.h>

#include "api/ledger/apply.h"
#include "api/ledger/kinds.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/thread.h"
#include "base/ticker.h"
#include "cluster/cluster.h"
#include "store/catalogue.h"
#include "store/peers/peers.h"

/* A disk that hangs holds up one change for PATIENCE_US, and no more. */
enum { RETRY_MS = 1000, PATIENCE_US = 2000000 };

enum { IN_DATA_FOLDER, IN_BACKUP_FOLDER, COPIES };

/* Each has a thread, so that one which hangs does not keep the other behind. */
struct ledger_copy {
    struct ledger *ledger;
    char *path;
    struct ticker ticker;
    uint64_t tried_version;
    int64_t date_ms, busy_since_us;
    bool is_kept, has_failed;
};

struct ledger_watch {
    struct ledger *ledger;
    const struct ledger_kind *kind;
};

struct ledger {
    struct database *db;
    struct ledger_watch watches[LEDGER_KINDS];

    struct ticker applier; /* to the replicas that were set aside */
    struct buffer applied; /* the applier's: the version and the folders of its last success */
    atomic_bool is_unapplied;

    pthread_mutex_t lock; /* over the rest */
    pthread_cond_t tried;
    struct ledger_content content;
    uint64_t version; /* rises with each change that must be written at once */
    struct ledger_copy copies[COPIES];
};

/* A node that is not ready may lack some of the catalogue, so it vouches for no date. */
static int64_t date_now(const struct ledger *ledger)
{
    return peers_is_ready(ledger->db->store) ? clock_now_ms() : 0;
}

static void update(struct ledger_copy *copy)
{
    struct ledger *ledger = copy->ledger;
    struct ledger_content content = {.date_ms = date_now(ledger)};
    pthread_mutex_lock(&ledger->lock);
    uint64_t version = ledger->version;
    content.entries = json_deep_copy(ledger->content.entries);
    if (copy == &ledger->copies[IN_DATA_FOLDER])
        content.folders = json_deep_copy(ledger->content.folders);
    copy->busy_since_us = clock_steady_us();
    pthread_mutex_unlock(&ledger->lock);

    struct error err;
    bool has_failed =
        ledger_file_update(store_vault(ledger->db->store), copy->path, &content, &err) != ST_OK;
    if (has_failed && !copy->has_failed)
        log_message(LOG_WARNING, "a copy of the ledger is behind: %s", err.message);

    pthread_mutex_lock(&ledger->lock);
    copy->tried_version = version;
    copy->has_failed = has_failed;
    copy->date_ms = content.date_ms;
    copy->busy_since_us = 0;
    pthread_cond_broadcast(&ledger->tried);
    pthread_mutex_unlock(&ledger->lock);
    ledger_content_free(&content);
}

static void update_if_due(void *context)
{
    struct ledger_copy *copy = context;
    struct ledger *ledger = copy->ledger;
    pthread_mutex_lock(&ledger->lock);
    bool is_due = copy->has_failed || copy->tried_version != ledger->version ||
                  llabs(date_now(ledger) - copy->date_ms) >= LEDGER_REFRESH_MS;
    pthread_mutex_unlock(&ledger->lock);
    if (is_due)
        update(copy);
}

static bool hangs(const struct ledger_copy *copy)
{
    return copy->busy_since_us && clock_steady_us() - copy->busy_since_us >= PATIENCE_US;
}

/* Needs the lock. A node that is catching up answers nobody, and has many changes to get through.
 */
static void write_now(struct ledger *ledger)
{
    uint64_t version = ++ledger->version;
    for (size_t i = 0; i < COPIES; i++)
        ticker_hurry(&ledger->copies[i].ticker);
    for (size_t i = 0; i < COPIES && peers_is_ready(ledger->db->store); i++) {
        const struct ledger_copy *copy = &ledger->copies[i];
        while (copy->is_kept && copy->tried_version < version && !hangs(copy))
            thread_wait_ms(&ledger->tried, &ledger->lock, 100);
    }
}

/* A job is not answered until its watchers have returned, on every node. */
static enum status enter(void *context, struct bytes name, const json_t *document,
                         struct error *err)
{
    const struct ledger_watch *watch = context;
    struct ledger *ledger = watch->ledger;
    (void)name;
    json_t *entries = json_array();
    enum status st =
        document ? ledger_kind_derive(watch->kind, ledger->db, document, entries, err) : ST_OK;
    bool is_urgent = false;
    pthread_mutex_lock(&ledger->lock);
    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_t *entry = json_array_get(entries, i);
        is_urgent |= ledger_content_add(&ledger->content, entry) && !ledger_entry_can_wait(entry);
    }
    json_decref(entries);
    if (is_urgent)
        write_now(ledger);
    pthread_mutex_unlock(&ledger->lock);
    return st;
}

static void apply_to_set_aside(void *context)
{
    struct ledger *ledger = context;
    struct store *store = ledger->db->store;
    glob_t folders = cluster_list_set_aside(store);
    struct buffer due = {0};
    pthread_mutex_lock(&ledger->lock);
    const struct ledger_copy *own = &ledger->copies[IN_DATA_FOLDER];
    buffer_add_varint(&due, own->has_failed ? 0 : own->tried_version);
    pthread_mutex_unlock(&ledger->lock);
    for (size_t i = 0; i < folders.gl_pathc; i++)
        buffer_add_text(&due, folders.gl_pathv[i]);

    bool is_due = !bytes_equal(buffer_bytes(&due), buffer_bytes(&ledger->applied));
    bool has_failed = false;
    for (size_t i = 0; is_due && i < folders.gl_pathc; i++) {
        struct error err;
        if (ledger_apply_to_set_aside(store_folder(store), folders.gl_pathv[i], &err) == ST_OK)
            continue;
        has_failed = true;
        if (!ledger->is_unapplied)
            log_message(LOG_WARNING, "%s may still hold an erased patient: %s", folders.gl_pathv[i],
                        err.message);
    }
    ledger->is_unapplied = has_failed;
    buffer_free(&ledger->applied);
    if (has_failed)
        buffer_free(&due);
    ledger->applied = due;
    globfree(&folders);
}

static void stop_copy(struct ledger_copy *copy)
{
    struct ledger *ledger = copy->ledger;
    pthread_mutex_lock(&ledger->lock);
    copy->is_kept = false;
    pthread_mutex_unlock(&ledger->lock);
    ticker_stop(&copy->ticker);
    free(copy->path);
    pthread_mutex_lock(&ledger->lock);
    *copy = (struct ledger_copy){.ledger = ledger};
    pthread_mutex_unlock(&ledger->lock);
}

/* Nodes may share a backup folder, so there each has a file of its own. */
static enum status start_copy(struct ledger *ledger, size_t place, const char *folder,
                              struct error *err)
{
    struct store *store = ledger->db->store;
    struct ledger_copy *copy = &ledger->copies[place];
    bool is_shared = place == IN_BACKUP_FOLDER && store_is_clustered(store);
    copy->path = ledger_file_path(store_vault(store), folder,
                                  is_shared ? peers_own_name(store)->text : NULL);
    pthread_mutex_lock(&ledger->lock);
    enum status st = ticker_start(&copy->ticker, "ledger", RETRY_MS, update_if_due, copy, err);
    copy->is_kept = st == ST_OK;
    pthread_mutex_unlock(&ledger->lock);
    return st;
}

/* Both are absolute. NULL if either cannot be found. */
static json_t *pair_of_folders(struct store *store, const char *backup_folder)
{
    char *own = realpath(store_folder(store), NULL);
    char *other = backup_folder ? realpath(backup_folder, NULL) : NULL;
    json_t *folders = own && other ? json_pack("[ss]", own, other) : NULL;
    free(own);
    free(other);
    return folders;
}

/* A data folder that was copied elsewhere, as for a trial, must not write to the original's. */
static const char *remembered_backup_folder(struct ledger *ledger)
{
    json_t *folders = ledger->content.folders;
    char *own = realpath(store_folder(ledger->db->store), NULL);
    bool is_same = own && bytes_is(bytes_of(json_string_value(json_array_get(folders, 0))), own);
    free(own);
    return is_same ? json_string_value(json_array_get(folders, 1)) : NULL;
}

enum status ledger_open(struct database *db, struct ledger **opened, struct error *err)
{
    struct ledger *ledger = *opened = mem_alloc(sizeof *ledger);
    *ledger = (struct ledger){.db = db,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .tried = PTHREAD_COND_INITIALIZER,
                              .copies = {{.ledger = ledger}, {.ledger = ledger}}};
    /* It may hold more than the catalogue does. If it cannot be read, writing it will say so. */
    char *path = ledger_file_path(store_vault(db->store), store_folder(db->store), NULL);
    (void)!ledger_file_read(store_vault(db->store), path, &ledger->content, err);
    free(path);

    enum status st = ST_OK;
    for (size_t i = 0; i < LEDGER_KINDS && st == ST_OK; i++) {
        ledger->watches[i] = (struct ledger_watch){ledger, &ledger_kinds[i]};
        st = catalogue_watch(db->store, ledger_kinds[i].name, enter, &ledger->watches[i], err);
    }
    const char *backup_folder = remembered_backup_folder(ledger);
    if (st == ST_OK)
        st = start_copy(ledger, IN_DATA_FOLDER, store_folder(db->store), err);
    if (st == ST_OK && backup_folder)
        st = start_copy(ledger, IN_BACKUP_FOLDER, backup_folder, err);
    pthread_mutex_lock(&ledger->lock);
    write_now(ledger);
    pthread_mutex_unlock(&ledger->lock);
    if (st == ST_OK && store_is_clustered(db->store))
        st = ticker_start(&ledger->applier, "set-aside", RETRY_MS, apply_to_set_aside, ledger, err);
    return st;
}

enum status ledger_set_backup_folder(struct ledger *ledger, const char *folder, struct error *err)
{
    stop_copy(&ledger->copies[IN_BACKUP_FOLDER]);
    if (folder && (file_make_folder(folder, err) != ST_OK ||
                   start_copy(ledger, IN_BACKUP_FOLDER, folder, err) != ST_OK))
        return err->status;
    json_t *folders = pair_of_folders(ledger->db->store, folder);
    pthread_mutex_lock(&ledger->lock);
    json_decref(ledger->content.folders);
    ledger->content.folders = folders;
    write_now(ledger);
    pthread_mutex_unlock(&ledger->lock);
    return ST_OK;
}

const char *ledger_place_behind(struct ledger *ledger)
{
    static const char *const places[COPIES] = {"the data folder", "the backup folder"};
    const char *place = NULL;
    pthread_mutex_lock(&ledger->lock);
    for (size_t i = 0; i < COPIES; i++)
        if (ledger->copies[i].has_failed || hangs(&ledger->copies[i]))
            place = places[i];
    pthread_mutex_unlock(&ledger->lock);
    return place;
}

bool ledger_is_unapplied(const struct ledger *ledger)
{
    return ledger->is_unapplied;
}

void ledger_close(struct ledger *ledger)
{
    if (!ledger)
        return;
    ticker_stop(&ledger->applier);
    buffer_free(&ledger->applied);
    for (size_t i = 0; i < LEDGER_KINDS; i++)
        catalogue_unwatch(ledger->db->store, &ledger->watches[i]);
    for (size_t i = 0; i < COPIES; i++) {
        struct ledger_copy *copy = &ledger->copies[i];
        ticker_stop(&copy->ticker);
        if (copy->is_kept)
            update(copy);
        free(copy->path);
    }
    ledger_content_free(&ledger->content);
    free(ledger);
}
