/* jobs.h: the one runner of long work. README.md, beside this file, has the design.
 *
 * A job is entered in the catalogue, waits for the jobs that it conflicts with, and runs on the
 * node that entered it. If that process ends first, the job is run again from its terms and cursor.
 * Threads: any. A `struct job` belongs to the thread that is running it.
 */
#ifndef JOBS_JOBS_H
#define JOBS_JOBS_H
#include <jansson.h>

#include "jobs/progress.h"
#include "records/scope.h"
#include "store/commit.h"
#include "store/peers/peers.h"

/* conflicts.c declares what each conflicts with, and what becomes of it after a crash. */
enum job_kind {
    JOB_IMPORT,
    JOB_PREVIEW,
    JOB_UNDO,
    JOB_INDEX_BUILD,
    JOB_INDEX_REMOVAL,
    JOB_ERASURE,
    JOB_MERGE,
    JOB_JOIN,
    JOB_UNJOIN,
    JOB_BACKUP,
    JOB_SCHEDULED_BACKUP,
    JOB_SPLIT,
    JOB_COMPACTION,
    JOB_REASSIGNMENT,
    JOB_KINDS,
};

struct job;
struct jobs;

/* Free `*jobs` after the store has been closed, even if this fails. */
MUST_CHECK enum status jobs_open(struct store *store, struct jobs **jobs, struct error *err);
void jobs_free(struct jobs *jobs);

/* Jobs break off once `*stopping` is set, or jobs_stop is called. That waits for them, so no other
 * thread may be entering one. */
void jobs_stop_on(struct jobs *jobs, const atomic_bool *stopping);
void jobs_stop(struct jobs *jobs);

/* Does a job's work. It must be repeatable, if its kind resumes. A job that is cancelled before its
 * turn is run too, with progress_check failing, so that it can clear up. */
typedef enum status (*job_handler)(void *context, struct job *job, struct error *err);

/* Until this is called, unfinished jobs of that kind wait. */
void jobs_serve(struct jobs *jobs, enum job_kind kind, job_handler handler, void *context);

/* Has `look` called now and then, while this node is ready, to find work that is due. With a period
 * of 0 that is twice a second, whenever a job ends, and after jobs_hurry, which never waits. */
void jobs_schedule(struct jobs *jobs, int64_t period_ms, void (*look)(void *context),
                   void *context);
void jobs_hurry(struct jobs *jobs);

/* All of it is borrowed, and all but the kind may be left out. */
struct job_order {
    enum job_kind kind;
    uint32_t author;
    struct bytes hospital; /* a clinic's, whose tokens then see the job */
    const char *subject;   /* which import, index or shard, for people to read; never a patient */
    const json_t *terms;   /* what its handler needs to know */

    /* Changes to store with the job's entry, under this thread's audit note. */
    enum status (*decide)(void *context, uint32_t job, struct txn *txn, struct error *err);
    void *context;
};

/* Returns once the job is entered. Its kind's handler runs it in the background. */
MUST_CHECK enum status jobs_submit(struct jobs *jobs, const struct job_order *order,
                                   struct error *err);

/* The same, but the handler runs on this thread, and its result is returned. */
MUST_CHECK enum status jobs_run(struct jobs *jobs, const struct job_order *order,
                                struct error *err);

/* For work that its caller does. A kind that resumes needs a handler as well, for the later runs.
 * The first waits for the job's turn. The second returns `status`, and reads `err` unless that is
 * ST_OK. */
MUST_CHECK enum status job_begin(struct jobs *jobs, const struct job_order *order, struct job **job,
                                 struct error *err);
enum status job_end(struct job *job, enum status status, const struct error *err);

/* Ends it as interrupted, and never waits. */
void job_abandon(struct job *job);

/* The next ten are for whoever is running the job. JSON is borrowed from it, and may be NULL. */
uint32_t job_number(const struct job *job);
uint32_t job_author(const struct job *job);
struct progress *job_progress(struct job *job);
const json_t *job_terms(const struct job *job);
const json_t *job_cursor(const struct job *job);
MUST_CHECK enum status job_save_cursor(struct job *job, json_t *cursor, struct error *err);

bool job_is_resumed(const struct job *job); /* an earlier run may have done some of the work */
unsigned job_crashes(const struct job *job);
bool job_is_cancelled(const struct job *job);

/* Whether a run that ends with `status` will be followed by another, here or on another node. */
bool job_will_resume(const struct job *job, enum status status);

/* Whether there is an unfinished job of that kind and, unless it is NULL, that subject. */
bool jobs_pending(struct jobs *jobs, enum job_kind kind, const char *subject);

/* Whether an unfinished job of another kind would keep one of this kind waiting. */
bool jobs_would_delay(struct jobs *jobs, enum job_kind kind);

/* Whether the job is unfinished, and is not waiting for a node that is down. It never waits. */
bool jobs_is_active(struct jobs *jobs, uint32_t number);

bool node_is_up(struct store *store, const struct node_name *node);

/* The caller owns the JSON that the rest give. */

/* The terms of this node's unfinished jobs, as an array. */
MUST_CHECK enum status jobs_own_terms(struct jobs *jobs, json_t **terms, struct error *err);

/* Asks the job's node. One that is not running, or does not answer, is waiting. */
json_t *jobs_progress(struct jobs *jobs, uint32_t number);

/* A job that the caller may not see is ST_NOT_FOUND. The list is newest first. */
MUST_CHECK enum status jobs_list(struct jobs *jobs, const struct scope *scope, json_t **list,
                                 struct error *err);
MUST_CHECK enum status jobs_describe(struct jobs *jobs, const struct scope *scope, uint32_t number,
                                     json_t **description, struct error *err);

/* Returns once the request is durable. It does nothing to a job that has ended. */
MUST_CHECK enum status jobs_cancel(struct jobs *jobs, uint32_t number, struct error *err);

/* Whether the caller may see work whose `hospital` member says whose it is. */
bool job_is_visible(struct store *store, const struct scope *scope, const json_t *work);

/* For the terms of a job that acts with its caller's rights. A malformed one may do nothing. */
json_t *job_scope_pack(const struct scope *scope);
struct scope job_scope_unpack(const json_t *packed, const struct hierarchy *hierarchy);

/* As replies show them. */
json_t *job_time_json(const struct store *store, int64_t time_ms);
json_t *job_error_json(const struct error *err);
#endif
