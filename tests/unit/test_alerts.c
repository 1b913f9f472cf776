/* Alerts over made-up days of samples. */
#include "tests/unit/support.h"

#include "api/monitor/alerts.h"

enum { PERIOD_S = 10, MINUTE = 60 / PERIOD_S, HOUR = 60 * MINUTE, DAY = 24 * HOUR };

/* Changes the sample before into that of period `at`. */
typedef void story(struct alert_sample *sample, int at);

static void use_cpu(struct alert_sample *sample, double share)
{
    sample->machine.cpu_s += share * PERIOD_S * (double)sample->machine.cores;
}

static void disk_wavers(struct alert_sample *sample, int at)
{
    sample->machine.disk_free_bytes = (at >= HOUR ? 200 : at % 8 < 4 ? 99 : 110) * GIB;
}

static void disk_grows_daily(struct alert_sample *sample, int at)
{
    sample->machine.disk_free_bytes -= at < 2 * DAY ? 100 * GIB / DAY : 0;
}

static void disk_grows_fast(struct alert_sample *sample, int at)
{
    sample->machine.disk_free_bytes -= at < 2 * MINUTE ? 2 * GIB : 0;
}

static void one_import(struct alert_sample *sample, int at)
{
    bool importing = at >= DAY && at < DAY + 3;
    sample->machine.disk_free_bytes -= importing ? 4 * GIB : 0;
    use_cpu(sample, importing ? 1 : 0.05);
}

static void steadily_busy(struct alert_sample *sample, int at)
{
    use_cpu(sample, at % 2 ? 0.6 : 0.8);
}

/* From idle to full in 20 minutes, passing 90% at the 18th. */
static void load_ramps(struct alert_sample *sample, int at)
{
    use_cpu(sample, at < HOUR ? MIN(at / (20.0 * MINUTE), 1) : 0);
}

static void turned_away(struct alert_sample *sample, int at)
{
    sample->requests += 1000;
    sample->busy_requests += at < HOUR ? 50 : 5;
}

static void one_failure(struct alert_sample *sample, int at)
{
    sample->failed_requests += at == 5;
}

static void faults(struct alert_sample *sample, int at)
{
    sample->checkpoint_status = at < HOUR && at % 2 ? ST_STORAGE_FULL : ST_OK;
    sample->writes_stopped = at >= DAY;
    sample->machine.memory_available_bytes = (at < MINUTE ? 4 : at < HOUR ? 8 : 50) * GIB;
}

static void backups_stop(struct alert_sample *sample, int at)
{
    sample->has_records = true;
    if (at == 0 || at == 3 * DAY)
        sample->backup_ms = sample->now_ms;
}

/* The periods in which an alert is first raised and last cleared, each to within `slack`. */
static const struct {
    const char *why;
    story *tell;
    enum alert_kind kind;
    int changes, raised_at, cleared_at, slack;
} cases[] = {
    {"a disk that wavers at the limit", disk_wavers, ALERT_DISK_NEARLY_FULL, 2, 0, HOUR + 2, 0},
    {"five days of room", disk_grows_daily, ALERT_DISK_FILLING, 2, 15 * HOUR, 2 * DAY + 18 * HOUR,
     2 * HOUR},
    {"under an hour of room", disk_grows_fast, ALERT_DISK_FILLING, 2, MINUTE, 3 * MINUTE, 1},
    {"an import is no trend", one_import, ALERT_DISK_FILLING, 0, 0, 0, 0},
    {"nor an overload", one_import, ALERT_OVERLOAD, 0, 0, 0, 0},
    {"nor the start of one", one_import, ALERT_OVERLOAD_FORECAST, 0, 0, 0, 0},
    {"steady load", steadily_busy, ALERT_OVERLOAD_FORECAST, 0, 0, 0, 0},
    {"a ramp is foreseen", load_ramps, ALERT_OVERLOAD_FORECAST, 2, 14 * MINUTE, 20 * MINUTE,
     MINUTE},
    {"and then arrives", load_ramps, ALERT_OVERLOAD, 2, 19 * MINUTE, HOUR + MINUTE, 1},
    {"requests turned away", turned_away, ALERT_OVERLOAD, 2, MINUTE, HOUR + MINUTE, 1},
    {"one failed request", one_failure, ALERT_REQUESTS_FAILING, 2, 5, 5 + 5 * MINUTE, 0},
    {"every other checkpoint", faults, ALERT_CHECKPOINTS_FAILING, 2, 1, HOUR + 2, 0},
    {"a failed sync", faults, ALERT_WRITES_STOPPED, 1, DAY, 0, 0},
    {"memory that half recovers", faults, ALERT_MEMORY_LOW, 2, 2, HOUR + MINUTE, 1},
    {"a missed backup", backups_stop, ALERT_BACKUP_OVERDUE, 2, 2 * DAY, 3 * DAY, 0},
    {"an empty store needs none", one_failure, ALERT_BACKUP_OVERDUE, 0, 0, 0, 0},
};

static bool is_near(int found, int wanted, int slack)
{
    return wanted - slack <= found && found <= wanted + slack;
}

static void test_when_alerts_are_raised_and_cleared(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct alerts alerts = {
            .limits = {ALERT_DISK_PERCENT, ALERT_CPU_PERCENT, ALERT_BACKUP_HOURS}};
        struct alert_sample sample = {.now_ms = INT64_C(1700000000000),
                                      .machine = {.cores = 2,
                                                  .memory_bytes = 100 * GIB,
                                                  .memory_available_bytes = 50 * GIB,
                                                  .disk_bytes = 1000 * GIB,
                                                  .disk_free_bytes = 500 * GIB}};
        int changes = 0;
        int changed_at[2] = {0};
        for (int at = 0; at < 4 * DAY; at++) {
            cases[i].tell(&sample, at);
            alerts_observe(&alerts, &sample);
            if (alerts.each[cases[i].kind].raised != changes % 2)
                changed_at[changes++ > 0] = at;
            sample.now_ms += INT64_C(1000) * PERIOD_S;
            sample.steady_us += INT64_C(1000000) * PERIOD_S;
        }
        if (changes != cases[i].changes ||
            !is_near(changed_at[0], cases[i].raised_at, cases[i].slack) ||
            !is_near(changed_at[1], cases[i].cleared_at, cases[i].slack))
            fail_msg("%s: %d changes, from period %d to %d", cases[i].why, changes, changed_at[0],
                     changed_at[1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_when_alerts_are_raised_and_cleared)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
