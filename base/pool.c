#include "base/pool.h"

#include <stdbool.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/thread.h"

struct job {
    void (*run)(void *);
    void *context;
    struct job *next;
};

struct pool {
    const char *name;
    size_t most_threads, most_waiting, spares;
    pthread_t *threads;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    size_t thread_count;
    size_t unfinished;     /* jobs waiting or running */
    size_t working, aside; /* of those that are running */
    struct job *first, **end;
    bool closing;
};

static _Thread_local struct pool *own_pool;

struct pool *pool_new(const char *name, size_t most_threads, size_t most_waiting)
{
    struct pool *pool = mem_alloc(sizeof *pool);
    *pool = (struct pool){.name = name,
                          .most_threads = most_threads,
                          .most_waiting = most_waiting,
                          .threads = mem_zeroed(most_threads, sizeof(pthread_t)),
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .changed = PTHREAD_COND_INITIALIZER,
                          .end = &pool->first};
    return pool;
}

void pool_allow_spares(struct pool *pool, size_t spares)
{
    pool->spares = spares;
    pool->threads = mem_resize(pool->threads, pool->most_threads + spares, sizeof(pthread_t));
}

void pool_free(struct pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
    for (size_t i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i], NULL);
    free(pool->threads);
    free(pool);
}

const char *pool_name(const struct pool *pool)
{
    return pool->name;
}

size_t pool_unfinished(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    size_t count = pool->unfinished;
    pthread_mutex_unlock(&pool->lock);
    return count;
}

static void *work(void *argument)
{
    struct pool *pool = own_pool = argument;
    pthread_mutex_lock(&pool->lock);
    while (pool->first || !pool->closing) {
        struct job *job = pool->first;
        if (!job || pool->working >= pool->most_threads) {
            pthread_cond_wait(&pool->changed, &pool->lock);
            continue;
        }
        pool->first = job->next;
        if (!pool->first)
            pool->end = &pool->first;
        pool->working++;
        pthread_mutex_unlock(&pool->lock);
        job->run(job->context);
        free(job);
        pthread_mutex_lock(&pool->lock);
        pool->working--;
        pool->unfinished--;
    }
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static size_t threads_allowed(const struct pool *pool)
{
    return pool->most_threads + MIN(pool->aside, pool->spares);
}

static enum status provide_thread(struct pool *pool, size_t jobs, struct error *err)
{
    if (pool->thread_count >= MIN(jobs, threads_allowed(pool)))
        return ST_OK;
    enum status st = thread_start(&pool->threads[pool->thread_count], pool->name, work, pool, err);
    pool->thread_count += st == ST_OK;
    return st;
}

void pool_stand_aside(void)
{
    struct pool *pool = own_pool;
    if (!pool || !pool->spares)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->working--;
    pool->aside++;
    if (pool->first && !pool->closing)
        (void)provide_thread(pool, pool->unfinished, &(struct error){0}); /* or the job waits */
    if (pool->first)
        pthread_cond_signal(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
}

void pool_step_back(void)
{
    struct pool *pool = own_pool;
    if (!pool || !pool->spares)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->working++;
    pool->aside--;
    pthread_mutex_unlock(&pool->lock);
}

static enum status make_room(struct pool *pool, struct error *err)
{
    if (pool->closing)
        return error_set(err, ST_BUSY, "the server is stopping");
    if (pool->unfinished >= threads_allowed(pool) + pool->most_waiting)
        return error_set(err, ST_BUSY, "too many requests are waiting for a %s worker", pool->name);
    return provide_thread(pool, pool->unfinished + 1, err);
}

enum status pool_submit(struct pool *pool, void (*run)(void *), void *context, struct error *err)
{
    pthread_mutex_lock(&pool->lock);
    enum status st = make_room(pool, err);
    if (st == ST_OK) {
        struct job *job = mem_alloc(sizeof *job);
        *job = (struct job){run, context, NULL};
        *pool->end = job;
        pool->end = &job->next;
        pool->unfinished++;
        pthread_cond_signal(&pool->changed);
    }
    pthread_mutex_unlock(&pool->lock);
    return st;
}
