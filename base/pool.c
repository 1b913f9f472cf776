#include "base/pool.h"

#include <stdbool.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "base/budget.h"
#include "base/memory.h"
#include "base/thread.h"

struct task {
    void (*run)(void *);
    void *context;
    STAILQ_ENTRY(task) link;
};

struct usage {
    size_t unfinished;     /* jobs waiting or running */
    size_t working, aside; /* of those that are running */
};

/* One caller's jobs. It lasts while any is unfinished. */
struct queue {
    struct pool *pool;
    int64_t caller;
    struct usage usage;
    STAILQ_HEAD(, task) waiting;
    TAILQ_ENTRY(queue) link;
};

struct pool {
    const char *name;
    size_t most_threads, most_waiting, spares;
    bool gives_way;
    pthread_t *threads;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    size_t thread_count;
    struct usage usage;
    TAILQ_HEAD(, queue) queues; /* the one that was served last is last */
    bool closing;
};

static _Thread_local struct queue *own_queue; /* of the job that this thread is running */

struct pool *pool_new(const char *name, size_t most_threads, size_t most_waiting)
{
    struct pool *pool = mem_alloc(sizeof *pool);
    *pool = (struct pool){.name = name,
                          .most_threads = most_threads,
                          .most_waiting = most_waiting,
                          .threads = mem_zeroed(most_threads, sizeof(pthread_t)),
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .changed = PTHREAD_COND_INITIALIZER,
                          .queues = TAILQ_HEAD_INITIALIZER(pool->queues)};
    return pool;
}

void pool_allow_spares(struct pool *pool, size_t spares)
{
    pool->spares = spares;
    pool->threads = mem_resize(pool->threads, pool->most_threads + spares, sizeof(pthread_t));
}

void pool_give_way(struct pool *pool)
{
    pool->gives_way = true;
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
    size_t count = pool->usage.unfinished;
    pthread_mutex_unlock(&pool->lock);
    return count;
}

/* A caller's first is always fair, or the last of anything could never be used. */
static bool may_have_another(int64_t caller, size_t own, size_t everyones, size_t limit)
{
    return caller == POOL_NO_CALLER || !own ? everyones < limit
                                            : is_fair_share(own + 1, everyones + 1, limit);
}

static bool may_start(const struct queue *queue)
{
    const struct pool *pool = queue->pool;
    const struct usage *own = &queue->usage;
    const struct usage *all = &pool->usage;
    return !STAILQ_EMPTY(&queue->waiting) &&
           may_have_another(queue->caller, own->working, all->working, pool->most_threads) &&
           may_have_another(queue->caller, own->working + own->aside, all->working + all->aside,
                            pool->most_threads + pool->spares);
}

static struct queue *next_to_serve(const struct pool *pool)
{
    struct queue *queue = TAILQ_FIRST(&pool->queues);
    while (queue && !may_start(queue))
        queue = TAILQ_NEXT(queue, link);
    return queue;
}

static void *work(void *argument);

/* Wakes an idle thread, or starts one, if some job may start. */
static enum status provide_thread(struct pool *pool, struct error *err)
{
    if (!next_to_serve(pool))
        return ST_OK;
    if (pool->closing || pool->thread_count > pool->usage.working + pool->usage.aside) {
        pthread_cond_signal(&pool->changed);
        return ST_OK;
    }
    enum status st = thread_start(&pool->threads[pool->thread_count], pool->name, work, pool, err);
    pool->thread_count += st == ST_OK;
    return st;
}

/* Without another thread, the job waits for one of those that there are. */
static void try_to_provide_thread(struct pool *pool)
{
    (void)provide_thread(pool, &(struct error){0});
}

static void forget_job(struct queue *queue)
{
    struct pool *pool = queue->pool;
    pool->usage.unfinished--;
    if (--queue->usage.unfinished)
        return;
    TAILQ_REMOVE(&pool->queues, queue, link);
    free(queue);
}

static void run_first(struct queue *queue)
{
    struct pool *pool = queue->pool;
    struct task *task = STAILQ_FIRST(&queue->waiting);
    STAILQ_REMOVE_HEAD(&queue->waiting, link);
    TAILQ_REMOVE(&pool->queues, queue, link);
    TAILQ_INSERT_TAIL(&pool->queues, queue, link);
    queue->usage.working++;
    pool->usage.working++;
    try_to_provide_thread(pool);
    pthread_mutex_unlock(&pool->lock);

    own_queue = queue;
    task->run(task->context);
    own_queue = NULL;
    free(task);

    pthread_mutex_lock(&pool->lock);
    queue->usage.working--;
    pool->usage.working--;
    forget_job(queue);
}

static bool has_waiting_jobs(const struct pool *pool)
{
    return pool->usage.unfinished > pool->usage.working + pool->usage.aside;
}

static void *work(void *argument)
{
    struct pool *pool = argument;
    if (pool->gives_way)
        thread_give_way();
    pthread_mutex_lock(&pool->lock);
    while (has_waiting_jobs(pool) || !pool->closing) {
        struct queue *queue = next_to_serve(pool);
        if (queue)
            run_first(queue);
        else
            pthread_cond_wait(&pool->changed, &pool->lock);
    }
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

void pool_stand_aside(void)
{
    struct queue *queue = own_queue;
    if (!queue || !queue->pool->spares)
        return;
    struct pool *pool = queue->pool;
    pthread_mutex_lock(&pool->lock);
    queue->usage.working--, pool->usage.working--;
    queue->usage.aside++, pool->usage.aside++;
    try_to_provide_thread(pool);
    pthread_mutex_unlock(&pool->lock);
}

void pool_step_back(void)
{
    struct queue *queue = own_queue;
    if (!queue || !queue->pool->spares)
        return;
    struct pool *pool = queue->pool;
    pthread_mutex_lock(&pool->lock);
    queue->usage.working++, pool->usage.working++;
    queue->usage.aside--, pool->usage.aside--;
    pthread_mutex_unlock(&pool->lock);
}

static struct queue *queue_of(struct pool *pool, int64_t caller)
{
    struct queue *queue = NULL;
    TAILQ_FOREACH(queue, &pool->queues, link)
    if (queue->caller == caller)
        return queue;
    queue = mem_alloc(sizeof *queue);
    *queue = (struct queue){pool, caller, .waiting = STAILQ_HEAD_INITIALIZER(queue->waiting)};
    TAILQ_INSERT_TAIL(&pool->queues, queue, link);
    return queue;
}

static enum status check_room(const struct queue *queue, struct error *err)
{
    const struct pool *pool = queue->pool;
    size_t limit = pool->most_threads + MIN(pool->usage.aside, pool->spares) + pool->most_waiting;
    if (queue->caller >= POOL_STRANGER)
        limit -= pool->most_waiting / 4;
    if (pool->closing)
        return error_set(err, ST_BUSY, "the server is stopping");
    if (may_have_another(queue->caller, queue->usage.unfinished, pool->usage.unfinished, limit))
        return ST_OK;
    return error_set(err, ST_BUSY, "too many requests are waiting for a %s worker", pool->name);
}

enum status pool_submit_for(struct pool *pool, int64_t caller, void (*run)(void *), void *context,
                            struct error *err)
{
    struct task *task = mem_alloc(sizeof *task);
    *task = (struct task){.run = run, .context = context};
    pthread_mutex_lock(&pool->lock);
    struct queue *queue = queue_of(pool, caller);
    enum status st = check_room(queue, err);
    STAILQ_INSERT_TAIL(&queue->waiting, task, link);
    queue->usage.unfinished++;
    pool->usage.unfinished++;
    if (st == ST_OK)
        st = provide_thread(pool, err);
    if (st != ST_OK) {
        STAILQ_REMOVE(&queue->waiting, task, task, link);
        forget_job(queue);
        free(task);
    }
    pthread_mutex_unlock(&pool->lock);
    return st;
}

enum status pool_submit(struct pool *pool, void (*run)(void *), void *context, struct error *err)
{
    return pool_submit_for(pool, POOL_NO_CALLER, run, context, err);
}
