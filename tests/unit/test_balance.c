#include "tests/unit/support.h"

#include <math.h>
#include <stdlib.h>

#include "balance/balance.h"
#include "balance/forecast.h"

static const struct balance_policy policy = {10, 0.1, 8 * MIB, 256 * MIB, 1024, 1024};

static struct balance_shard shard_of(size_t node, double forecast, double hottest, size_t mib)
{
    return (struct balance_shard){node, forecast, hottest, mib * MIB, mib * MIB, 4096, false};
}

static void test_forecast_follows_the_trend_and_is_never_negative(void **state)
{
    static const double observed[] = {100, 110, 120, 0, 0};
    static const double expected[] = {100, 116, 128.8, 0, 0};
    struct forecast forecast = {0};
    (void)state;
    for (size_t i = 0; i < COUNT_OF(observed); i++) {
        forecast_observe(&forecast, observed[i]);
        assert_float_equal(forecast.next, expected[i], 1e-3);
    }
}

static void test_what_splits_on_one_machine(void **state)
{
    static const struct {
        const char *why;
        double others, forecast, hottest;
        size_t mib, splits;
        enum balance_reason reason;
    } cases[] = {
        {"even load", 100, 100, 0, 64, 0, 0},
        {"over twice the mean", 100, 300, 0, 64, 1, BECAUSE_LOAD},
        {"halves that are still over it split again", 100, 1500, 0, 64, 3, BECAUSE_LOAD},
        {"an idle store", 0, 9, 0, 64, 0, 0},
        {"one hot patient", 100, 1500, 1400, 64, 0, 0},
        {"under the size floor", 100, 1500, 0, 4, 0, 0},
        {"over the size limit, though idle", 0, 0, 0, 600, 3, BECAUSE_SIZE},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct balance_shard shards[8];
        for (size_t s = 0; s < COUNT_OF(shards); s++)
            shards[s] = shard_of(0, cases[i].others, 0, 64);
        shards[5] = shard_of(0, cases[i].forecast, cases[i].hottest, cases[i].mib);
        struct balance_plan plan = balance_plan(shards, COUNT_OF(shards), &(double){1}, 1, &policy);
        if (plan.action_count != cases[i].splits ||
            (plan.action_count &&
             (plan.actions->shard != 5 || plan.actions->reason != cases[i].reason)))
            fail_msg("%s: %zu actions", cases[i].why, plan.action_count);
        balance_plan_free(&plan);
    }
}

static void test_a_mostly_empty_file_is_compacted(void **state)
{
    struct balance_shard shards[] = {shard_of(0, 0, 0, 64), shard_of(0, 0, 0, 64)};
    (void)state;
    shards[0].file_bytes = 100 * MIB;
    shards[1].file_bytes = 200 * MIB;
    struct balance_plan plan = balance_plan(shards, 2, &(double){1}, 1, &policy);
    assert_int_equal(plan.action_count, 1);
    assert_true(plan.actions->act == BALANCE_COMPACT && plan.actions->shard == 1);
    balance_plan_free(&plan);
}

/* All start on one node, which is being emptied. */
static void test_unequal_nodes_end_near_their_fair_load(void **state)
{
    enum { MOST_NODES = 30, SHARDS = 16, PERIODS = 20 };
    (void)state;
    for (unsigned seed = 1; seed <= 30; seed++) {
        unsigned random = seed;
        size_t nodes = 2 + (size_t)rand_r(&random) % (MOST_NODES - 1);
        double capacities[MOST_NODES] = {0};
        double capacity = 0;
        double total = 0;
        for (size_t n = 1; n < nodes; n++)
            capacity += capacities[n] = 1 + rand_r(&random) % 4;
        struct balance_shard shards[SHARDS];
        for (size_t s = 0; s < SHARDS; s++)
            total += (shards[s] = shard_of(0, 1e6 / (double)(s + 1), 0, 2000)).forecast;

        struct balance_plan plan = balance_plan(shards, SHARDS, capacities, nodes, &policy);
        for (int period = 0; period < PERIODS && plan.action_count; period++) {
            struct balance_plan before = plan;
            for (size_t s = 0; s < before.shard_count; s++)
                before.shards[s].resting = false;
            plan = balance_plan(before.shards, before.shard_count, capacities, nodes, &policy);
            balance_plan_free(&before);
        }
        double loads[MOST_NODES] = {0};
        for (size_t s = 0; s < plan.shard_count; s++)
            loads[plan.shards[s].node] += plan.shards[s].forecast;
        for (size_t n = 0; n < nodes; n++) {
            double fair = total * capacities[n] / capacity;
            if (fabs(loads[n] - fair) > 0.1001 * fair)
                fail_msg("seed %u: node %zu has %.0f, and %.0f is fair", seed, n, loads[n], fair);
        }
        balance_plan_free(&plan);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_forecast_follows_the_trend_and_is_never_negative),
        cmocka_unit_test(test_what_splits_on_one_machine),
        cmocka_unit_test(test_a_mostly_empty_file_is_compacted),
        cmocka_unit_test(test_unequal_nodes_end_near_their_fair_load),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
