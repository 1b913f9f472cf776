/* backup_schedule.h: backups that a server takes by itself, keeping the newest few. */
#ifndef API_BACKUP_SCHEDULE_H
#define API_BACKUP_SCHEDULE_H
#include "base/bytes.h"
#include "index/database.h"

/* Texts are borrowed until the schedule is freed. */
struct backup_plan {
    const char *folder;
    struct bytes passphrase;
    int64_t every_ms;
    size_t keep;
};

struct backup_schedule;

/* A backup is due once the folder has none of this store's that is younger than `every_ms`. Of
 * a cluster's nodes that have a schedule, whichever finds it due first takes it for all. */
MUST_CHECK enum status backup_schedule_start(struct database *db, const struct backup_plan *plan,
                                             struct backup_schedule **schedule, struct error *err);
void backup_schedule_free(struct backup_schedule *schedule); /* after jobs_stop */
#endif
