/* simulate.c: the forecast and the balancer's planner on made-up loads. Prints one line of JSON.
 *
 *     simulate SEED
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "balance/balance.h"
#include "balance/forecast.h"
#include "base/macros.h"

enum { MINUTES_A_DAY = 1440, DAYS = 7, NODES = 50, FIRST_SHARDS = 16, MOST_PERIODS = 100 };

static double ramp(int minute)
{
    return 1000 + 100.0 * (minute % 60); /* an hour's rise to seven times the load, over again */
}

static double daily_cycle(int minute)
{
    return 1000 + 900 * sin(2 * M_PI * minute / MINUTES_A_DAY);
}

/* Mean absolute error, as a percentage of the mean load. */
static void print_errors(const char *name, double (*curve)(int), double noise)
{
    struct forecast forecast = {0};
    double plain = curve(0);
    double total = 0;
    double corrected_error = 0;
    double plain_error = 0;
    forecast_observe(&forecast, plain);
    for (int minute = 1; minute < DAYS * MINUTES_A_DAY; minute++) {
        double observed = curve(minute) * (1 + noise * (2 * drand48() - 1));
        total += observed;
        corrected_error += fabs(forecast.next - observed);
        plain_error += fabs(plain - observed);
        forecast_observe(&forecast, observed);
        plain = FORECAST_ALPHA * observed + (1 - FORECAST_ALPHA) * plain;
    }
    printf("\"%s\":[%f,%f]", name, 100 * corrected_error / total, 100 * plain_error / total);
}

static double worst_percent(const struct balance_plan *plan, const double *capacities)
{
    double loads[NODES] = {0};
    double total = 0;
    double capacity = 0;
    double worst = 0;
    for (size_t i = 0; i < plan->shard_count; i++) {
        loads[plan->shards[i].node] += plan->shards[i].forecast;
        total += plan->shards[i].forecast;
    }
    for (size_t node = 0; node < NODES; node++)
        capacity += capacities[node];
    for (size_t node = 0; node < NODES; node++)
        worst = fmax(worst, fabs(loads[node] / (total * capacities[node] / capacity) - 1));
    return 100 * worst;
}

/* Skewed shards all start on one node, and the strongest node is up to four times the weakest. */
static void print_placement(void)
{
    static const struct balance_policy policy = {100, 0.1, 8 * MIB, 256 * MIB, 1024, 1024};
    double capacities[NODES];
    for (size_t node = 0; node < NODES; node++)
        capacities[node] = 1 + 3 * drand48();
    struct balance_shard shards[FIRST_SHARDS];
    for (size_t i = 0; i < FIRST_SHARDS; i++)
        shards[i] =
            (struct balance_shard){0, 1e6 / (double)(i + 1), 0, 2 * GIB, 2 * GIB, 4096, false};

    struct balance_plan plan = balance_plan(shards, FIRST_SHARDS, capacities, NODES, &policy);
    size_t actions = 0;
    for (int period = 0; period < MOST_PERIODS && plan.action_count; period++) {
        struct balance_plan before = plan;
        actions += before.action_count;
        for (size_t i = 0; i < before.shard_count; i++)
            before.shards[i].resting = false;
        plan = balance_plan(before.shards, before.shard_count, capacities, NODES, &policy);
        balance_plan_free(&before);
    }
    printf("\"worst_percent\":%f,\"shards\":%zu,\"actions\":%zu", worst_percent(&plan, capacities),
           plan.shard_count, actions);
    balance_plan_free(&plan);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        double (*curve)(int);
        double noise;
    } loads[] = {{"ramps", ramp, 0},
                 {"ramps with 5% noise", ramp, 0.05},
                 {"a daily cycle", daily_cycle, 0},
                 {"a daily cycle with 5% noise", daily_cycle, 0.05}};
    srand48(argc > 1 ? strtol(argv[1], NULL, 10) : 1);
    printf("{\"forecasts\":{");
    for (size_t i = 0; i < COUNT_OF(loads); i++) {
        fputs(i ? "," : "", stdout);
        print_errors(loads[i].name, loads[i].curve, loads[i].noise);
    }
    printf("},");
    print_placement();
    printf("}\n");
    return 0;
}
