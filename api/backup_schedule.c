#include "api/backup_schedule.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <time.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "ingest/attachments/attachments.h"
#include "jobs/jobs.h"
#include "records/audit/trail.h"
#include "store/backup/backup.h"
#include "store/catalogue.h"
#include "store/peers/peers.h"

#define TIME_FORMAT "%Y%m%dT%H%M%SZ"

/* In a cluster: {made_ms} of the last, which may be in another node's folder. */
#define LAST_KIND PLACEMENT_KIND "-backup"
#define LAST_NAME bytes_of("turn")

enum { LOOK_EVERY_MS = 60000, RETRY_MS = 10 * 60000 };

struct backup_schedule {
    struct database *db;
    struct backup_plan plan;
    char *prefix;
    int64_t retry_us;
};

static enum status take(struct backup_schedule *schedule, const struct progress *progress,
                        struct error *err)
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
        st = backup_open(schedule->db->store, schedule->plan.passphrase, attachments_file_of,
                         schedule->db, &backup, err);
    for (bool more = true; st == ST_OK && more; piece.len = 0) {
        st = progress_check(progress, err);
        if (st == ST_OK)
            st = backup_next(backup, &piece, err);
        if (st == ST_OK)
            st = backup_draft_add(&draft, buffer_bytes(&piece), err);
        more = piece.len;
    }
    if (st == ST_OK)
        st = backup_draft_finish(&draft, schedule->plan.passphrase, &summary, err);
    if (st == ST_OK) {
        struct audit_note note = {.facts = {.action = AUDIT_EXPORT,
                                            .author = AUTHOR_LOCAL,
                                            .count = summary.records,
                                            .bulk = true}};
        audit_record(schedule->db->store, &note);
        backup_note_done(backup);
        log_message(LOG_INFO, "backed up to %s; records: %llu", path,
                    (unsigned long long)summary.records);
    }
    backup_close(backup);
    backup_draft_close(&draft);
    buffer_free(&piece);
    free(path);
    return st;
}

/* Gives the time of this store's newest backup that is not in the future, as one taken under a
 * wrong clock would be; 0 if there is none. Unless `keep` is 0, it removes the partial ones, and
 * all but the newest `keep`. Nodes may share the folder, so only the job may do that. */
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
        if (is_whole && (!keep || kept++ < keep)) {
            *newest_ms = MAX(*newest_ms, made_ms);
        } else if (keep && (is_whole || !fnmatch(".backup.partial-*", rest, 0))) {
            char *path = mem_printf("%s/%s", schedule->plan.folder, name);
            st = file_remove(path, err);
            free(path);
        }
    }
    free(names);
    return st;
}

static enum status find_if_due(const struct backup_schedule *schedule, bool *is_due,
                               struct error *err)
{
    struct store *store = schedule->db->store;
    json_t *last = NULL;
    int64_t newest_ms = 0;
    enum status st =
        store_is_clustered(store) ? catalogue_get(store, LAST_KIND, LAST_NAME, &last, err) : ST_OK;
    int64_t made_ms = json_integer_value(json_object_get(last, "made_ms"));
    json_decref(last);
    if (st == ST_OK || st == ST_NOT_FOUND)
        st = tidy(schedule, 0, &newest_ms, err);
    *is_due = st == ST_OK && clock_now_ms() - newest_ms >= schedule->plan.every_ms &&
              llabs(clock_now_ms() - made_ms) >= schedule->plan.every_ms;
    return st;
}

/* Old backups go only once a new one has been verified. */
static enum status take_and_tidy(struct backup_schedule *schedule, struct job *job,
                                 struct error *err)
{
    struct store *store = schedule->db->store;
    int64_t newest_ms = 0;
    if (tidy(schedule, SIZE_MAX, &newest_ms, err) != ST_OK ||
        take(schedule, job_progress(job), err) != ST_OK ||
        tidy(schedule, schedule->plan.keep, &newest_ms, err) != ST_OK)
        return err->status;
    json_t *last = json_pack("{sI}", "made_ms", (json_int_t)newest_ms);
    enum status st =
        store_is_clustered(store) ? catalogue_save(store, LAST_KIND, LAST_NAME, last, err) : ST_OK;
    json_decref(last);
    return st;
}

/* Another node may have taken the backup while this job waited. */
static enum status run_job(void *schedule, struct job *job, struct error *err)
{
    bool is_due = false;
    enum status st = find_if_due(schedule, &is_due, err);
    return is_due ? take_and_tidy(schedule, job, err) : st;
}

static void look(void *context)
{
    struct backup_schedule *schedule = context;
    struct error err;
    bool is_due = false;
    if (clock_steady_us() < schedule->retry_us)
        return;
    enum status st = find_if_due(schedule, &is_due, &err);
    if (is_due)
        st = jobs_run(schedule->db->jobs, &(struct job_order){.kind = JOB_SCHEDULED_BACKUP}, &err);
    if (st != ST_OK && st != ST_BUSY) /* which is a stop that someone asked for */
        log_message(LOG_ERROR, "the scheduled backup failed: %s", err.message);
    if (st != ST_OK && st != ST_UNAVAILABLE)
        schedule->retry_us = clock_steady_us() + (int64_t)RETRY_MS * 1000;
}

enum status backup_schedule_start(struct database *db, const struct backup_plan *plan,
                                  struct backup_schedule **schedule, struct error *err)
{
    if (file_make_folder(plan->folder, err) != ST_OK)
        return err->status;
    *schedule = mem_alloc(sizeof **schedule);
    **schedule = (struct backup_schedule){
        .db = db, .plan = *plan, .prefix = backup_name_prefix(store_vault(db->store))};
    jobs_serve(db->jobs, JOB_SCHEDULED_BACKUP, run_job, *schedule);
    jobs_schedule(db->jobs, LOOK_EVERY_MS, look, *schedule);
    return ST_OK;
}

void backup_schedule_free(struct backup_schedule *schedule)
{
    if (schedule)
        free(schedule->prefix);
    free(schedule);
}
