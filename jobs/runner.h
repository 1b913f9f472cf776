/* runner.h: what this folder's files share. Nothing else includes it. */
#ifndef JOBS_RUNNER_H
#define JOBS_RUNNER_H
#include "base/ticker.h"
#include "jobs/jobs.h"
#include "schema/json.h"
#include "store/peers/peers.h"

/* The catalogue's kinds. Jobs are about the nodes, so backups leave them out. */
#define UNFINISHED_KIND PLACEMENT_KIND "_job"
#define TERMS_KIND PLACEMENT_KIND "_job_terms"
#define ENDED_KIND PLACEMENT_KIND "_job_ended"

/* An ended job is kept under its number modulo this, and so gives way to a later one. */
enum { ENDED_KEPT = 500, SCHEDULES_MAX = 8 };

enum after_crash {
    CRASH_ENDS_IT,
    RESUMES_ON_ITS_NODE,
    RESUMES_ANYWHERE, /* the leader takes it over from a node that is down */
};

struct job_rules {
    const char *name;
    enum after_crash after_crash;
    unsigned conflicts;     /* a bit for each kind; it holds both ways */
    bool takes_turns;       /* a node runs one such job for each caller, and only a few at once */
    bool outlasts_failover; /* a resumed run that finds a shard with no owner is tried again */
    bool must_finish;       /* it cannot be cancelled */
    bool needs_no_entry;    /* on one machine it runs even if the catalogue cannot be written */
};

extern const struct job_rules job_rules[JOB_KINDS];

/* A job of this process's. */
struct job {
    struct job *next;
    struct jobs *jobs;
    enum job_kind kind;
    uint32_t author;
    _Atomic uint32_t number; /* 0 if it has no entry */
    struct progress progress;
    atomic_bool is_entered, is_cancelled;
    atomic_bool is_lost; /* another node has ended it, or taken it over */

    /* Under the lock. */
    bool is_claimed;        /* a thread has it, and alone uses the members after these */
    const char *next_state; /* that is yet to be recorded, or NULL */
    int64_t not_before_us;

    json_t *entry, *terms;
    bool is_started;
    struct error failure;
};

struct schedule {
    struct jobs *jobs;
    void (*look)(void *context);
    void *context;
    int64_t period_ms, due_us;
    bool is_claimed, is_wanted;
};

struct jobs {
    struct store *store;
    struct ticker dispatcher;
    struct pool *pool;
    atomic_bool is_stopped;
    _Atomic(const atomic_bool *) stopping;

    /* Transactions and the watcher take it, so it is never held while waiting for either. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    json_t *unfinished;   /* a copy of the catalogue's entries, in order */
    struct job *own;      /* oldest first */
    uint32_t last_author; /* of the last job to end that takes turns */
    struct {
        job_handler run;
        void *context;
    } handlers[JOB_KINDS];
    struct schedule schedules[SCHEDULES_MAX];
    size_t schedule_count;
};

static inline uint32_t entry_number(const json_t *entry, const char *member)
{
    return (uint32_t)json_integer_value(json_object_get(entry, member));
}

static inline bool entry_says(const json_t *entry, const char *member, const char *text)
{
    return bytes_is(json_bytes(json_object_get(entry, member)), text);
}

static inline bool entry_is_own(const struct jobs *jobs, const json_t *entry)
{
    return entry_says(entry, "node", peers_own_name(jobs->store)->text);
}

/* conflicts.c */
enum job_kind entry_kind(const json_t *entry);
json_t *entry_find(const json_t *entries, uint32_t number); /* borrowed, or NULL */

bool entry_node_is_down(const struct jobs *jobs, const json_t *entry);

/* The next three need the lock. */
struct job *jobs_find_own(const struct jobs *jobs, uint32_t number);

/* False if it has ended and only that is yet to be stored, or if only a node that is down can run
 * it. */
bool entry_is_live(const struct jobs *jobs, const json_t *entry);

/* The number of a job among `entries` that `entry` must wait for, or 0. */
uint32_t entry_waits_for(const struct jobs *jobs, const json_t *entries, const json_t *entry);

/* entries.c: each is one transaction. The first two set `is_started` if it is the job's turn. */
MUST_CHECK enum status entry_add(struct job *job, const struct job_order *order, struct error *err);
MUST_CHECK enum status entry_start(struct job *job, struct error *err);

/* Records `next_state`, and this node as the job's. ST_NOT_FOUND if the job is lost. */
MUST_CHECK enum status entry_record_state(struct job *job, struct error *err);

/* job.c. The first two need the lock, and a new job is claimed by the caller. */
struct job *job_new(struct jobs *jobs, enum job_kind kind, uint32_t author);
bool job_may_start(const struct job *job);
void job_free(struct job *job);

/* Takes a claimed job one step on: records its state, or starts and runs it. */
void job_advance(void *context);

/* describe.c */
enum status jobs_give_progress(void *context, const struct peer_request *request,
                               struct buffer *reply, struct error *err);
#endif
