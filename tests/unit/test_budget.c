/* The budget: how it is shared out, what counts against an allowance, and when work must stop. */
#include "tests/unit/support.h"

#include <stdlib.h>

#include "base/budget.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/thread.h"

static enum status take(struct allowance *allowance, enum resource resource, size_t amount)
{
    return allowance_take(allowance, resource, amount, &(struct error){0});
}

static enum status check(void)
{
    return allowance_check(&(struct error){0});
}

static void test_a_caller_holds_no_more_than_it_leaves(void **state)
{
    static const enum status refusals[RESOURCE_COUNT] = {[RESOURCE_MEMORY] = ST_BUSY,
                                                         [RESOURCE_DESCRIPTORS] = ST_BUSY,
                                                         [RESOURCE_CONNECTIONS] = ST_BUSY,
                                                         [RESOURCE_DISK] = ST_STORAGE_FULL};
    (void)state;
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        struct allowance first = {.caller = 1};
        struct allowance same_caller = {.caller = 1};
        struct allowance other = {.caller = 2};
        budget_set_limit(resource, 100);
        assert_int_equal(take(&first, resource, 40), ST_OK);
        assert_int_equal(take(&same_caller, resource, 11), refusals[resource]);
        assert_int_equal(take(&same_caller, resource, 10), ST_OK);
        assert_int_equal(take(&other, resource, 26), refusals[resource]);
        assert_int_equal(take(&other, resource, 25), ST_OK);
        allowance_hand_over(&first, &same_caller, resource);
        allowance_end(&first);
        assert_int_equal(budget_held(resource), 75);
        allowance_end(&same_caller);
        assert_int_equal(take(&other, resource, 25), ST_OK);
        allowance_end(&other);
        assert_int_equal(budget_held(resource), 0);
    }
}

static enum status allocate(void *blocks, size_t task, size_t worker, struct error *err)
{
    (void)worker, (void)err;
    ((void **)blocks)[task] = mem_alloc(KIB);
    return ST_OK;
}

static void test_the_heap_is_counted_on_every_thread_that_works(void **state)
{
    enum { BLOCKS = 6000 };
    static void *blocks[BLOCKS];
    struct allowance allowance = {0};
    struct error err;
    (void)state;
    budget_set_limit(RESOURCE_MEMORY, 10 * MIB);
    allowance_switch(&allowance);
    assert_int_equal(allowance_room(), 5 * MIB);
    assert_int_equal(allowance_check_room(6 * MIB, &err), ST_TOO_LARGE);
    assert_ok(thread_share(BLOCKS, allocate, blocks, &err), &err);
    assert_int_equal(check(), ST_TOO_LARGE);
    for (size_t i = 0; i < BLOCKS; i++)
        free(blocks[i]);
    assert_int_equal(check(), ST_OK);
    allowance_switch(NULL);
    assert_in_range(budget_held(RESOURCE_MEMORY), 0, SMALL_REQUEST_BYTES);
    allowance_end(&allowance);
}

static void test_work_stops_when_it_is_late_or_unwanted(void **state)
{
    atomic_bool stopping = false;
    struct allowance allowance = {.stopping = &stopping};
    (void)state;
    allowance_switch(&allowance);
    allowance_shorten(INT64_MAX);
    assert_int_equal(check(), ST_OK);
    stopping = true;
    assert_int_equal(check(), ST_BUSY);
    stopping = false;
    allowance_shorten(clock_steady_us() - 1);
    allowance_shorten(INT64_MAX);
    assert_int_equal(check(), ST_DEADLINE);
    allowance.is_abandoned = true;
    assert_int_equal(check(), ST_BUSY);
    allowance_switch(NULL);
    assert_int_equal(check(), ST_OK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_caller_holds_no_more_than_it_leaves),
        cmocka_unit_test(test_the_heap_is_counted_on_every_thread_that_works),
        cmocka_unit_test(test_work_stops_when_it_is_late_or_unwanted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
