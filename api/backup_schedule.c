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
#include "base/ticker.h"
#include "ingest/attachments/attachments.h"
#include "schema/json.h"
#include "store/audit/trail.h"
#include "store/backup/backup.h"
#include "store/catalogue.h"
#include "store/peers/peers.h"

#define TIME_FORMAT "%Y%m%dT%H%M%SZ"

/* In a cluster: {node, held_ms} while one is being taken, and {made_ms} of the last. */
#define TURN_KIND PLACEMENT_KIND "-backup"
#define TURN_NAME bytes_of("turn")

enum { LOOK_EVERY_MS = 60000, RETRY_MS = 10 * 60000, TURN_MS = 5 * 60000 };

struct backup_schedule {
    struct database *db;
    struct backup_plan plan;
    char *prefix;
    struct ticker looker;
    atomic_bool stopping;
    int64_t retry_us;
};

struct turn {
    struct backup_schedule *schedule;
    bool takes;      /* or else gives it up */
    int64_t made_ms; /* of a backup to note */
    bool is_had;
};

/* A time in the future was taken under a wrong clock. */
static bool is_within(const json_t *document, const char *member, int64_t span_ms)
{
    return llabs(clock_now_ms() - json_integer_value(json_object_get(document, member))) < span_ms;
}

static enum status decide_turn(void *context, struct txn *txn, struct error *err)
{
    struct turn *turn = context;
    const char *self = peers_own_name(txn_store(txn))->text;
    json_t *document = NULL;
    enum status st = catalogue_get_in(txn, TURN_KIND, TURN_NAME, &document, err);
    if (st != ST_OK && st != ST_NOT_FOUND)
        return st;
    json_int_t made_ms = json_integer_value(json_object_get(document, "made_ms"));
    turn->is_had = bytes_is(json_bytes(json_object_get(document, "node")), self) ||
                   !(is_within(document, "held_ms", TURN_MS) ||
                     is_within(document, "made_ms", turn->schedule->plan.every_ms));
    json_decref(document);
    if (!turn->is_had)
        return ST_OK;
    document = turn->takes ? json_pack("{sI ss sI}", "made_ms", made_ms, "node", self, "held_ms",
                                       (json_int_t)clock_now_ms())
                           : json_pack("{sI}", "made_ms", turn->made_ms ? turn->made_ms : made_ms);
    catalogue_put(txn, TURN_KIND, TURN_NAME, document);
    json_decref(document);
    return ST_OK;
}

/* One machine writes nothing for it, as a store that cannot be written most needs a backup. */
static bool change_turn(struct turn turn)
{
    struct store *store = turn.schedule->db->store;
    struct error err;
    if (!store_is_clustered(store))
        return true;
    if (commit_run(store, decide_turn, &turn, &err) == ST_OK)
        return turn.is_had;
    if (!turn.schedule->stopping)
        log_message(LOG_WARNING, "could not agree which node takes the backup: %s", err.message);
    return false;
}

static void hold_turn(void *context)
{
    change_turn((struct turn){context, .takes = true});
}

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
        st = backup_open(schedule->db->store, schedule->plan.passphrase, attachments_file_of,
                         schedule->db, &backup, err);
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
static enum status take_if_due(struct backup_schedule *schedule, int64_t *newest_ms,
                               struct error *err)
{
    enum status st = tidy(schedule, SIZE_MAX, newest_ms, err);
    if (st != ST_OK || clock_now_ms() - *newest_ms < schedule->plan.every_ms)
        return st;
    struct ticker holder = {0};
    st = ticker_start(&holder, "backup turn", LOOK_EVERY_MS, hold_turn, schedule, err);
    if (st == ST_OK)
        st = take(schedule, err);
    ticker_stop(&holder);
    return st == ST_OK ? tidy(schedule, schedule->plan.keep, newest_ms, err) : st;
}

/* Nodes may share the folder, so only the one whose turn it is touches it. */
static void look(void *context)
{
    struct backup_schedule *schedule = context;
    if (clock_steady_us() < schedule->retry_us ||
        !change_turn((struct turn){schedule, .takes = true}))
        return;
    struct error err;
    int64_t newest_ms = 0;
    if (take_if_due(schedule, &newest_ms, &err) != ST_OK && !schedule->stopping) {
        log_message(LOG_ERROR, "the scheduled backup failed: %s", err.message);
        if (err.status != ST_UNAVAILABLE)
            schedule->retry_us = clock_steady_us() + (int64_t)RETRY_MS * 1000;
    }
    change_turn((struct turn){schedule, .made_ms = newest_ms});
}

static void schedule_free(struct backup_schedule *schedule)
{
    free(schedule->prefix);
    free(schedule);
}

enum status backup_schedule_start(struct database *db, const struct backup_plan *plan,
                                  struct backup_schedule **schedule, struct error *err)
{
    struct backup_schedule *started = mem_alloc(sizeof *started);
    *started = (struct backup_schedule){
        .db = db, .plan = *plan, .prefix = backup_name_prefix(store_vault(db->store))};
    enum status st = file_make_folder(plan->folder, err);
    if (st == ST_OK)
        st = ticker_start(&started->looker, "backups", LOOK_EVERY_MS, look, started, err);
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
    schedule->stopping = true;
    ticker_stop(&schedule->looker);
    schedule_free(schedule);
}
