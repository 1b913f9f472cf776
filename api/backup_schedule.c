#include "api/backup_schedule.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/thread.h"
#include "store/backup.h"
#include "store/vault.h"

#define TIME_FORMAT "%Y%m%dT%H%M%SZ"

enum { LOOK_EVERY_MS = 60000, RETRY_MS = 10 * 60000, TAG_BYTES = 4 };

struct backup_schedule {
    struct store *store;
    struct backup_plan plan;
    char *prefix; /* has a tag of this store's, so that stores can share a folder */
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    atomic_bool stopping;
};

static enum status take(struct backup_schedule *schedule, struct error *err)
{
    char stamp[32];
    strftime(stamp, sizeof stamp, TIME_FORMAT, gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    char *path = mem_printf("%s/%s%s.backup", schedule->plan.folder, schedule->prefix, stamp);
    struct backup *backup = NULL;
    struct backup_draft draft;
    struct backup_summary summary;
    struct buffer piece = {0};
    enum status st = backup_draft_open(&draft, path, err);
    if (st == ST_OK)
        st = backup_open(schedule->store, schedule->plan.passphrase, &backup, err);
    for (bool more = true; st == ST_OK && more; piece.len = 0) {
        st = schedule->stopping ? error_set(err, ST_BUSY, "the server is stopping")
                                : backup_next(backup, &piece, err);
        if (st == ST_OK)
            st = backup_draft_add(&draft, buffer_bytes(&piece), err);
        more = piece.len;
    }
    if (st == ST_OK)
        st = backup_draft_finish(&draft, schedule->plan.passphrase, &summary, err);
    if (st == ST_OK) {
        backup_note_done(backup);
        log_message(LOG_INFO, "backed up %llu records to %s", (unsigned long long)summary.records,
                    path);
    }
    backup_close(backup);
    backup_draft_close(&draft);
    buffer_free(&piece);
    free(path);
    return st;
}

/* Removes this store's partial backups, and all but its newest `keep`. Gives the time of the
 * newest that is not in the future, as one taken under a wrong clock would be; 0 if there is none.
 */
static enum status tidy(const struct backup_schedule *schedule, size_t keep, int64_t *newest_ms,
                        struct error *err)
{
    struct dirent **names = NULL;
    int count = scandir(schedule->plan.folder, &names, NULL, alphasort);
    if (count < 0)
        return error_from_errno(err, errno, "could not list %s", schedule->plan.folder);
    enum status st = ST_OK;
    size_t kept = 0;
    *newest_ms = 0;
    for (int i = count; i--; free(names[i])) {
        const char *name = names[i]->d_name;
        struct tm made = {0};
        const char *rest = bytes_starts_with(bytes_of(name), bytes_of(schedule->prefix))
                               ? strptime(name + strlen(schedule->prefix), TIME_FORMAT, &made)
                               : NULL;
        int64_t made_ms = (int64_t)timegm(&made) * 1000;
        if (!rest || made_ms > clock_now_ms() || st != ST_OK)
            continue;
        bool is_whole = !strcmp(rest, ".backup");
        if (is_whole && kept++ < keep) {
            *newest_ms = MAX(*newest_ms, made_ms);
        } else if (is_whole || !fnmatch(".backup.partial-*", rest, 0)) {
            char *path = mem_printf("%s/%s", schedule->plan.folder, name);
            st = file_remove(path, err);
            free(path);
        }
    }
    free(names);
    return st;
}

/* Old backups go only once a new one has been verified. */
static enum status take_if_due(struct backup_schedule *schedule, struct error *err)
{
    int64_t newest_ms = 0;
    enum status st = tidy(schedule, SIZE_MAX, &newest_ms, err);
    if (st != ST_OK || clock_now_ms() - newest_ms < schedule->plan.every_ms)
        return st;
    st = take(schedule, err);
    return st == ST_OK ? tidy(schedule, schedule->plan.keep, &newest_ms, err) : st;
}

static void *run(void *argument)
{
    struct backup_schedule *schedule = argument;
    while (!schedule->stopping) {
        struct error err;
        bool failed = take_if_due(schedule, &err) != ST_OK;
        if (failed && !schedule->stopping)
            log_message(LOG_ERROR, "the scheduled backup failed: %s", err.message);
        pthread_mutex_lock(&schedule->lock);
        if (!schedule->stopping)
            thread_wait_ms(&schedule->wake, &schedule->lock, failed ? RETRY_MS : LOOK_EVERY_MS);
        pthread_mutex_unlock(&schedule->lock);
    }
    return NULL;
}

static void schedule_free(struct backup_schedule *schedule)
{
    free(schedule->prefix);
    free(schedule);
}

enum status backup_schedule_start(struct store *store, const struct backup_plan *plan,
                                  struct backup_schedule **schedule, struct error *err)
{
    uint8_t tag[TAG_BYTES];
    vault_hash(store_vault(store), HASH_KEY_CHECK, bytes_of("backups"), tag, sizeof tag);
    struct backup_schedule *started = mem_alloc(sizeof *started);
    *started = (struct backup_schedule){
        .store = store,
        .plan = *plan,
        .prefix = mem_printf("suifang-%08x-", (unsigned)be_get(tag, sizeof tag)),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .wake = PTHREAD_COND_INITIALIZER};
    enum status st = file_make_folder(plan->folder, err);
    if (st == ST_OK)
        st = thread_start(&started->thread, "backups", run, started, err);
    if (st == ST_OK)
        *schedule = started;
    else
        schedule_free(started);
    return st;
}

void backup_schedule_stop(struct backup_schedule *schedule)
{
    if (!schedule)
        return;
    pthread_mutex_lock(&schedule->lock);
    schedule->stopping = true;
    pthread_cond_signal(&schedule->wake);
    pthread_mutex_unlock(&schedule->lock);
    pthread_join(schedule->thread, NULL);
    schedule_free(schedule);
}
