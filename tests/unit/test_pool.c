/* A pool's spares, and its fairness between callers. */
#include "tests/unit/support.h"

#include <semaphore.h>
#include <stdatomic.h>

#include "base/pool.h"
#include "base/thread.h"

enum { SPARES = 3, QUICK_JOBS = 200 };

static sem_t started, released, finished;
static atomic_int at_work, overlaps;

static void wait_aside(void *nothing)
{
    (void)nothing;
    pool_stand_aside();
    sem_post(&started);
    sem_wait(&released);
    pool_step_back();
}

static void work(void *nothing)
{
    (void)nothing;
    overlaps += ++at_work > 1;
    sched_yield();
    at_work--;
    sem_post(&finished);
}

static void run_quick_jobs(struct pool *pool)
{
    for (int i = 0; i < QUICK_JOBS; i++)
        assert_int_equal(pool_submit(pool, work, NULL, &(struct error){0}), ST_OK);
    for (int i = 0; i < QUICK_JOBS; i++)
        sem_wait(&finished);
}

static void test_spares_stand_in_without_adding_to_those_at_work(void **state)
{
    struct pool *pool = pool_new("test", 1, QUICK_JOBS + SPARES);
    (void)state;
    sem_init(&started, 0, 0);
    sem_init(&released, 0, 0);
    sem_init(&finished, 0, 0);
    pool_allow_spares(pool, SPARES);
    for (int i = 0; i < SPARES; i++)
        assert_int_equal(pool_submit(pool, wait_aside, NULL, &(struct error){0}), ST_OK);
    for (int i = 0; i < SPARES; i++)
        sem_wait(&started);
    run_quick_jobs(pool);
    for (int i = 0; i < SPARES; i++)
        sem_post(&released);
    run_quick_jobs(pool); /* now with more threads than may work */
    pool_free(pool);
    assert_int_equal(overlaps, 0);
}

static void hold_thread(void *running)
{
    ++*(atomic_int *)running;
    sem_post(&started);
    sem_wait(&released);
}

static size_t submit_until_refused(struct pool *pool, int64_t caller, atomic_int *running)
{
    size_t accepted = 0;
    while (pool_submit_for(pool, caller, hold_thread, running, &(struct error){0}) == ST_OK)
        accepted++;
    return accepted;
}

static void test_each_caller_gets_half_of_what_is_left(void **state)
{
    static const struct {
        size_t accepted;
        int running;
    } shares[] = {{16, 4}, {8, 2}, {4, 1}, {2, 1}};
    struct pool *pool = pool_new("test", 8, 24);
    atomic_int running[COUNT_OF(shares)] = {0};
    size_t jobs = 0;
    (void)state;
    sem_init(&started, 0, 0);
    sem_init(&released, 0, 0);
    for (size_t caller = 0; caller < COUNT_OF(shares); caller++) {
        assert_int_equal(submit_until_refused(pool, (int64_t)caller, &running[caller]),
                         shares[caller].accepted);
        for (int i = 0; i < shares[caller].running; i++)
            sem_wait(&started);
        assert_int_equal(running[caller], shares[caller].running);
        jobs += shares[caller].accepted;
    }
    while (jobs--)
        sem_post(&released);
    pool_free(pool);
    for (size_t caller = 0; caller < COUNT_OF(shares); caller++)
        assert_int_equal(running[caller], shares[caller].accepted);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_spares_stand_in_without_adding_to_those_at_work),
        cmocka_unit_test(test_each_caller_gets_half_of_what_is_left),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
