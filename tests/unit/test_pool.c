/* A pool's spares: a job that stands aside lets the next one run, and no more than that. */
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_spares_stand_in_without_adding_to_those_at_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
