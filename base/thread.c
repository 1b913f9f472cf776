#include "base/thread.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "base/budget.h"
#include "base/clock.h"

/* Every recursion has a stated limit that fits, whatever the system's default would be. */
#define STACK_BYTES (2 * MIB)

struct shared_loop {
    size_t count;
    thread_task run;
    void *context;
    struct error *err;
    struct allowance *allowance;
    atomic_size_t next_task, next_worker;
    atomic_bool failed;
};

size_t thread_workers(void)
{
    static atomic_size_t workers;
    if (!workers) {
        cpu_set_t allowed;
        int cores = sched_getaffinity(0, sizeof allowed, &allowed) ? 1 : CPU_COUNT(&allowed);
        workers = (size_t)MIN(cores, THREAD_WORKERS_MAX);
    }
    return workers;
}

enum status thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument,
                         struct error *err)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int failure = pthread_create(thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure)
        return error_from_errno(err, failure, "could not start the %s thread", name);
    pthread_setname_np(*thread, name);
    return ST_OK;
}

void thread_give_way(void)
{
    enum { NICENESS = 7 };
    /* On Linux these concern one thread. */
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, (id_t)getpid()) + NICENESS);
}

void thread_wait_ms(pthread_cond_t *signal, pthread_mutex_t *lock, int64_t timeout_ms)
{
    int64_t until_us = clock_steady_us() + 1000 * timeout_ms;
    struct timespec until = {until_us / 1000000, until_us % 1000000 * 1000};
    pthread_cond_clockwait(signal, lock, CLOCK_MONOTONIC, &until);
}

static void *take_tasks(void *argument)
{
    struct shared_loop *loop = argument;
    size_t worker = loop->next_worker++;
    struct allowance *outer = allowance_switch(loop->allowance);
    for (size_t task = loop->next_task++; task < loop->count && !loop->failed;
         task = loop->next_task++) {
        struct error err;
        if (loop->run(loop->context, task, worker, &err) != ST_OK &&
            !atomic_exchange(&loop->failed, true))
            *loop->err = err;
    }
    allowance_switch(outer);
    return NULL;
}

enum status thread_share(size_t count, thread_task run, void *context, struct error *err)
{
    struct shared_loop loop = {.count = count, .run = run, .context = context, .err = err};
    loop.allowance = allowance_current();
    pthread_t threads[THREAD_WORKERS_MAX];
    size_t started = 0;
    struct error ignored; /* with fewer threads the loop is only slower */
    while (started + 1 < MIN(count, thread_workers()) &&
           thread_start(&threads[started], "worker", take_tasks, &loop, &ignored) == ST_OK)
        started++;
    take_tasks(&loop);
    while (started)
        pthread_join(threads[--started], NULL);
    return loop.failed ? err->status : ST_OK;
}
