/* job.h: an import that is held in memory, and the work that is done on it. For imports.c. */
#ifndef INGEST_IMPORT_JOB_H
#define INGEST_IMPORT_JOB_H
#include "ingest/import/imports.h"
#include "ingest/import/load.h"

/* Two documents in the catalogue, so that a list need not read the larger. */
#define IMPORT_KIND "import"
#define IMPORT_DETAILS_KIND "import_details"

/* What work on a job changes. */
struct job_state {
    json_t *summary, *details;
    struct rejects *rejects;
};

struct job {
    struct job *next;
    uint32_t number;
    struct scope scope; /* who last asked for something */
    int64_t touched_us;
    struct job_state state;
    struct upload *uploads; /* none once it can no longer be run */
    size_t upload_count, upload_capacity;
    struct allowance allowance; /* holds its files, and is current while it is worked on */
    bool is_released;           /* it is to be let go as soon as its work ends */

    /* While it has a ticket only `progress` changes, so the worker reads the rest with no lock. */
    uint64_t ticket;
    struct import_settings *settings; /* NULL for an undo */
    struct progress progress;
};

void job_free(struct job *job);
void job_state_free(struct job_state *state);
void job_drop_uploads(struct job *job);

bool summary_is(const json_t *summary, const char *state);
void summary_set_state(json_t *summary, const char *state);
void summary_set_time(const struct store *store, json_t *object, const char *name);

/* listing.c */
uint32_t summary_number(const json_t *summary);
bool summary_was_run(const json_t *summary);
bool summary_is_unfinished(const json_t *summary); /* running or undoing */
void summary_mark_if_interrupted(json_t *summary); /* given that nobody is working on it */
MUST_CHECK enum status summary_check_visible(struct store *store, const struct scope *scope,
                                             const json_t *summary, struct error *err);

enum status import_refuse_as_working(uint32_t number, struct error *err);

struct job_start {
    uint32_t number;
    json_t *summary;
    const json_t *seen; /* to take it over from another node: the summary that it replaces */
};

/* A commit_decide for a job_start, which saves its summary and makes this node its holder. */
MUST_CHECK enum status job_decide_start(void *context, struct txn *txn, struct error *err);

/* Runs or undoes the import, and records how that ended. `state` starts with a copy of the job's
 * summary, and ends with all that is to replace the job's. False if it may be run again. */
bool job_work(struct database *db, struct job *job, struct job_state *state);

json_t *job_progress_json(const struct job *job);
#endif
