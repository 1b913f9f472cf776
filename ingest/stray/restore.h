/* restore.h: the jobs that reconcile a few patients. README.md, beside this file, has the steps. */
#ifndef INGEST_STRAY_RESTORE_H
#define INGEST_STRAY_RESTORE_H
#include "index/database.h"
#include "store/view.h"

/* `patients` rise, and are best in one shard. Adds to `*restored` the records, spellings and states
 * that it has changed. */
MUST_CHECK enum status restore_patients(struct database *db, struct view *stray,
                                        const struct patient_key *patients, size_t count,
                                        uint64_t *restored, struct error *err);
#endif
