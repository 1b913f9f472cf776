/* The dispatcher, which follows the catalogue's jobs and gives this node's to the pool. */
#include "jobs/runner.h"

#include <assert.h>
#include <stdlib.h>

#include "base/pool.h"
#include "store/catalogue.h"

enum { LOOK_EVERY_MS = 500, THREADS_MAX = 32, WAITING_MAX = 1024 };

static enum status remember(void *context, struct bytes name, const json_t *entry,
                            struct error *err)
{
    struct jobs *jobs = context;
    uint32_t number = (uint32_t)be_get(name.data, name.len);
    if (entry && !entry_says(entry, "kind", job_rules[entry_kind(entry)].name))
        return error_set(err, ST_NEWER_FORMAT, "job %u is of a kind that this program lacks",
                         number);
    pthread_mutex_lock(&jobs->lock);
    size_t at = 0;
    while (at < json_array_size(jobs->unfinished) &&
           entry_number(json_array_get(jobs->unfinished, at), "job") < number)
        at++;
    if (entry_find(jobs->unfinished, number))
        json_array_remove(jobs->unfinished, at);
    if (entry)
        json_array_insert_new(jobs->unfinished, at, json_deep_copy(entry));

    struct job *job = jobs_find_own(jobs, number);
    if (job && json_object_get(entry, "cancelling"))
        job->progress.cancelled = job->is_cancelled = true;
    if (job && job->is_entered && !entry_is_own(jobs, entry))
        job->progress.cancelled = job->is_lost = true;
    pthread_cond_broadcast(&jobs->changed);
    pthread_mutex_unlock(&jobs->lock);
    jobs_hurry(jobs);
    return ST_OK;
}

/* The next three need the lock. */

static void give_to_worker(struct job *job)
{
    job->is_claimed = pool_submit(job->jobs->pool, job_advance, job, &(struct error){0}) == ST_OK;
}

/* An orphan is a job of this node's earlier process or, for the leader, of a node that is down. */
static void adopt_orphans(struct jobs *jobs)
{
    for (size_t i = 0; i < json_array_size(jobs->unfinished); i++) {
        const json_t *entry = json_array_get(jobs->unfinished, i);
        enum job_kind kind = entry_kind(entry);
        enum after_crash after_crash = job_rules[kind].after_crash;
        if (jobs_find_own(jobs, entry_number(entry, "job")) ||
            (after_crash != CRASH_ENDS_IT && !jobs->handlers[kind].run))
            continue;
        if (!entry_is_own(jobs, entry) &&
            (after_crash == RESUMES_ON_ITS_NODE || !peers_is_leader(jobs->store) ||
             !entry_node_is_down(jobs, entry)))
            continue;
        struct job *job = job_new(jobs, kind, entry_number(entry, "author"));
        job->number = entry_number(entry, "job");
        job->entry = json_deep_copy(entry);
        job->next_state = after_crash == CRASH_ENDS_IT ? "interrupted" : "queued";
        give_to_worker(job);
    }
}

/* Jobs that take turns start one by one, and whoever has just had a turn comes last. */
static void advance_own(struct jobs *jobs)
{
    struct job *next_turn = NULL;
    for (struct job *job = jobs->own; job; job = job->next) {
        if (job->is_claimed || clock_steady_us() < job->not_before_us ||
            (!job->next_state && !job_may_start(job)))
            continue;
        if (job->next_state || job->is_started || !job_rules[job->kind].takes_turns)
            give_to_worker(job);
        else if (!next_turn ||
                 (next_turn->author == jobs->last_author && job->author != jobs->last_author))
            next_turn = job;
    }
    if (next_turn)
        give_to_worker(next_turn);
}

static void keep_schedule(void *context)
{
    struct schedule *schedule = context;
    struct jobs *jobs = schedule->jobs;
    pthread_mutex_lock(&jobs->lock);
    while (schedule->is_wanted && !*jobs->stopping) {
        schedule->is_wanted = false;
        pthread_mutex_unlock(&jobs->lock);
        schedule->look(schedule->context);
        pthread_mutex_lock(&jobs->lock);
    }
    schedule->is_claimed = false;
    pthread_mutex_unlock(&jobs->lock);
}

static void start_schedules(struct jobs *jobs)
{
    for (size_t i = 0; i < jobs->schedule_count; i++) {
        struct schedule *schedule = &jobs->schedules[i];
        if (clock_steady_us() < schedule->due_us)
            continue;
        schedule->due_us = clock_steady_us() + 1000 * schedule->period_ms;
        schedule->is_wanted = true;
        if (!schedule->is_claimed)
            schedule->is_claimed =
                pool_submit(jobs->pool, keep_schedule, schedule, &(struct error){0}) == ST_OK;
    }
}

static void dispatch(void *context)
{
    struct jobs *jobs = context;
    pthread_mutex_lock(&jobs->lock);
    if (*jobs->stopping) {
        for (struct job *job = jobs->own; job; job = job->next)
            job->progress.cancelled = true; /* some work looks at that flag alone */
    } else if (peers_is_ready(jobs->store)) {
        adopt_orphans(jobs);
        advance_own(jobs);
        start_schedules(jobs);
    }
    pthread_mutex_unlock(&jobs->lock);
}

void jobs_hurry(struct jobs *jobs)
{
    ticker_hurry(&jobs->dispatcher);
}

void jobs_serve(struct jobs *jobs, enum job_kind kind, job_handler handler, void *context)
{
    pthread_mutex_lock(&jobs->lock);
    jobs->handlers[kind].run = handler;
    jobs->handlers[kind].context = context;
    pthread_mutex_unlock(&jobs->lock);
    jobs_hurry(jobs);
}

void jobs_schedule(struct jobs *jobs, int64_t period_ms, void (*look)(void *context), void *context)
{
    pthread_mutex_lock(&jobs->lock);
    assert(jobs->schedule_count < SCHEDULES_MAX);
    jobs->schedules[jobs->schedule_count++] =
        (struct schedule){jobs, look, context, .period_ms = period_ms};
    pthread_mutex_unlock(&jobs->lock);
    jobs_hurry(jobs);
}

enum status jobs_open(struct store *store, struct jobs **opened, struct error *err)
{
    struct jobs *jobs = *opened = mem_alloc(sizeof *jobs);
    *jobs = (struct jobs){.store = store,
                          .pool = pool_new("job", THREADS_MAX, WAITING_MAX),
                          .stopping = &jobs->is_stopped,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .changed = PTHREAD_COND_INITIALIZER,
                          .unfinished = json_array()};
    peers_serve(store, CALL_JOB_PROGRESS, jobs_give_progress, jobs);
    if (catalogue_watch(store, UNFINISHED_KIND, remember, jobs, err) != ST_OK)
        return err->status;
    return ticker_start(&jobs->dispatcher, "jobs", LOOK_EVERY_MS, dispatch, jobs, err);
}

void jobs_stop_on(struct jobs *jobs, const atomic_bool *stopping)
{
    jobs->stopping = stopping;
}

void jobs_stop(struct jobs *jobs)
{
    if (!jobs || atomic_exchange(&jobs->is_stopped, true))
        return;
    jobs->stopping = &jobs->is_stopped;
    ticker_stop(&jobs->dispatcher);
    dispatch(jobs);
    pool_free(jobs->pool);
}

void jobs_free(struct jobs *jobs)
{
    if (!jobs)
        return;
    while (jobs->own)
        job_free(jobs->own);
    json_decref(jobs->unfinished);
    free(jobs);
}
