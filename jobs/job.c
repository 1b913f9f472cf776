/* One job's life in this process: entering it, waiting for its turn, running it and ending it. */
#include <stdlib.h>

#include "base/thread.h"
#include "jobs/runner.h"
#include "store/catalogue.h"

enum { RETRY_US = 500000, WAIT_STEP_MS = 100 };

uint32_t job_number(const struct job *job)
{
    return job->number;
}

uint32_t job_author(const struct job *job)
{
    return job->author;
}

struct progress *job_progress(struct job *job)
{
    return &job->progress;
}

const json_t *job_terms(const struct job *job)
{
    return job->terms;
}

json_t *job_scope_pack(const struct scope *scope)
{
    struct buffer bytes = {0};
    struct buffer text = {0};
    scope_write(scope, &bytes);
    buffer_add_hex(&text, buffer_bytes(&bytes));
    json_t *packed = json_of_bytes(buffer_bytes(&text));
    buffer_free(&text);
    buffer_free(&bytes);
    return packed;
}

struct scope job_scope_unpack(const json_t *packed, const struct hierarchy *hierarchy)
{
    struct scope scope = {0};
    size_t size = json_string_length(packed) / 2;
    uint8_t *bytes = mem_alloc(size + 1);
    struct decoder in =
        decoder_of(bytes_at(bytes, hex_decode(bytes, size, json_bytes(packed)) ? size : 0));
    scope_read(&in, hierarchy, &scope);
    free(bytes);
    return in.failed ? (struct scope){0} : scope;
}

const json_t *job_cursor(const struct job *job)
{
    return json_object_get(job->entry, "cursor");
}

bool job_is_resumed(const struct job *job)
{
    return entry_number(job->entry, "runs") > 1;
}

unsigned job_crashes(const struct job *job)
{
    return entry_number(job->entry, "crashes");
}

bool job_is_cancelled(const struct job *job)
{
    return job->is_cancelled;
}

/* A job that resumes after a failover is likely to find a shard without its owner. */
bool job_will_resume(const struct job *job, enum status status)
{
    enum after_crash after_crash = job_rules[job->kind].after_crash;
    if (status == ST_OK || job->is_cancelled || after_crash == CRASH_ENDS_IT)
        return false;
    if (job->is_lost)
        return after_crash == RESUMES_ANYWHERE;
    return *job->jobs->stopping || (status == ST_UNAVAILABLE && job_is_resumed(job) &&
                                    job_rules[job->kind].outlasts_failover);
}

struct job *job_new(struct jobs *jobs, enum job_kind kind, uint32_t author)
{
    struct job *job = mem_alloc(sizeof *job);
    *job = (struct job){.jobs = jobs,
                        .kind = kind,
                        .author = author,
                        .progress.stopping = jobs->stopping,
                        .is_claimed = true};
    progress_start(&job->progress, PHASE_WAITING, 0);
    struct job **end = &jobs->own;
    while (*end)
        end = &(*end)->next;
    return *end = job;
}

void job_free(struct job *job)
{
    struct jobs *jobs = job->jobs;
    pthread_mutex_lock(&jobs->lock);
    struct job **link = &jobs->own;
    while (*link != job)
        link = &(*link)->next;
    *link = job->next;
    pthread_mutex_unlock(&jobs->lock);
    json_decref(job->entry);
    json_decref(job->terms);
    free(job);
}

/* Leaves the job to the dispatcher, to take up after `pause_us`. */
static void release_claim(struct job *job, const char *next_state, int64_t pause_us)
{
    struct jobs *jobs = job->jobs;
    pthread_mutex_lock(&jobs->lock);
    job->next_state = next_state;
    job->not_before_us = clock_steady_us() + pause_us;
    job->is_claimed = false;
    pthread_mutex_unlock(&jobs->lock);
    if (!pause_us)
        jobs_hurry(jobs);
}

/* One that cannot be recorded now is tried again, or is found as after a crash. */
static void record_state(struct job *job)
{
    struct jobs *jobs = job->jobs;
    bool is_cut_off = *jobs->stopping && !peers_is_ready(jobs->store);
    enum status st = !job->number ? ST_NOT_FOUND
                     : is_cut_off ? ST_UNAVAILABLE
                                  : entry_record_state(job, &(struct error){0});
    if (st == ST_OK && !strcmp(job->next_state, "queued")) {
        job->is_entered = true;
        progress_start(&job->progress, PHASE_WAITING, 0);
        release_claim(job, NULL, job->failure.status == ST_OK ? 0 : RETRY_US);
    } else if (st != ST_OK && st != ST_NOT_FOUND && job->is_entered) {
        release_claim(job, job->next_state, RETRY_US);
    } else {
        job_free(job);
        if (st == ST_OK)
            jobs_hurry(jobs);
    }
}

enum status job_end(struct job *job, enum status status, const struct error *err)
{
    struct jobs *jobs = job->jobs;
    bool is_broken_off = job->is_cancelled || *jobs->stopping;
    job->failure = status == ST_OK || is_broken_off ? (struct error){0} : *err;
    job->is_started = false;
    pthread_mutex_lock(&jobs->lock);
    job->next_state = status == ST_OK                ? "done"
                      : job_will_resume(job, status) ? "queued"
                      : job->is_cancelled            ? "cancelled"
                      : is_broken_off                ? "interrupted"
                                                     : "failed";
    if (job_rules[job->kind].takes_turns)
        jobs->last_author = job->author;
    pthread_mutex_unlock(&jobs->lock);
    record_state(job);
    return status;
}

void job_abandon(struct job *job)
{
    release_claim(job, "interrupted", 0);
}

static enum status run_handler(struct job *job, struct error *err)
{
    struct jobs *jobs = job->jobs;
    struct allowance allowance = {.caller = job->author, .is_background = true};
    struct allowance *outer = allowance_switch(&allowance);
    progress_start(&job->progress, PHASE_WORKING, 0);
    enum status st = jobs->handlers[job->kind].run(jobs->handlers[job->kind].context, job, err);
    allowance_switch(outer);
    allowance_end(&allowance);
    mem_give_back(0); /* or an idle server would keep the hundreds of megabytes that a job used */
    return job_end(job, st, err);
}

/* ST_OK too if it is not the job's turn after all. */
static enum status try_start(struct job *job, struct error *err)
{
    enum status st = ST_OK;
    if (!job->terms && job->number)
        st = catalogue_get(job->jobs->store, TERMS_KIND, CATALOGUE_NUMBER(job->number), &job->terms,
                           err);
    if (st != ST_OK && st != ST_NOT_FOUND)
        return st;
    if (job->is_started)
        return ST_OK;
    if (progress_check(&job->progress, err) != ST_OK)
        return err->status;
    st = entry_start(job, err);
    job->is_lost = job->is_lost || st == ST_NOT_FOUND;
    return st;
}

void job_advance(void *context)
{
    struct job *job = context;
    struct error err;
    if (job->next_state) {
        record_state(job);
        return;
    }
    enum status st = try_start(job, &err);
    if (st == ST_UNAVAILABLE || (st == ST_OK && !job->is_started)) {
        release_claim(job, NULL, st == ST_OK ? 0 : RETRY_US);
        return;
    }
    if (st != ST_OK)
        job->progress.cancelled = true;
    run_handler(job, &err);
}

/* NULL on failure. */
static struct job *enter(struct jobs *jobs, const struct job_order *order, struct error *err)
{
    /* A job's entry may use the room reserved for a full disk, but `decide`'s changes may not. */
    if (order->decide && store_is_full(jobs->store)) {
        error_set(err, ST_STORAGE_FULL, "could not start the job: storage full");
        return NULL;
    }
    pthread_mutex_lock(&jobs->lock);
    struct job *job = job_new(jobs, order->kind, order->author);
    pthread_mutex_unlock(&jobs->lock);
    job->terms = json_deep_copy(order->terms);
    job->is_entered = entry_add(job, order, err) == ST_OK;
    if (job->is_entered)
        return job;
    if (!job_rules[order->kind].needs_no_entry || store_is_clustered(jobs->store)) {
        job_free(job);
        return NULL;
    }
    job->number = 0;
    job->is_started = true;
    return job;
}

enum status jobs_submit(struct jobs *jobs, const struct job_order *order, struct error *err)
{
    struct job *job = enter(jobs, order, err);
    if (!job)
        return err->status;
    release_claim(job, NULL, 0);
    return ST_OK;
}

bool job_may_start(const struct job *job)
{
    const struct jobs *jobs = job->jobs;
    return job->is_started || job->progress.cancelled ||
           !entry_waits_for(jobs, jobs->unfinished, job->entry);
}

enum status job_begin(struct jobs *jobs, const struct job_order *order, struct job **begun,
                      struct error *err)
{
    struct job *job = enter(jobs, order, err);
    if (!job)
        return err->status;
    while (!job->is_started) {
        pthread_mutex_lock(&jobs->lock);
        while (!job_may_start(job) && !*jobs->stopping && peers_is_ready(jobs->store))
            thread_wait_ms(&jobs->changed, &jobs->lock, WAIT_STEP_MS);
        pthread_mutex_unlock(&jobs->lock);
        if (peers_await_ready(jobs->store, err) != ST_OK || try_start(job, err) != ST_OK)
            return job_end(job, err->status, err);
    }
    progress_start(&job->progress, PHASE_WORKING, 0);
    *begun = job;
    return ST_OK;
}

enum status jobs_run(struct jobs *jobs, const struct job_order *order, struct error *err)
{
    struct job *job = NULL;
    enum status st = job_begin(jobs, order, &job, err);
    return job ? run_handler(job, err) : st;
}
