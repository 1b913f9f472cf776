#include "api/monitor/alerts.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { HOUR_S = 3600, DAY_S = 24 * HOUR_S, WEEK_S = 7 * DAY_S };
enum { BLOCK_SAMPLES = 6, BLOCKS_AHEAD = 5, LEAST_BUSY_REQUESTS = 10 };

/* What one sample shows. */
struct trial {
    const struct alerts *alerts; /* with `last` still the sample before */
    const struct alert_sample *now;
    bool raised;
    char message[sizeof(struct alert){0}.message];
};

PRINTF_LIKE(2, 3) static void say(struct trial *trial, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(trial->message, sizeof trial->message, format, args);
    va_end(args);
}

static double seconds_between(const struct alert_sample *from, const struct alert_sample *to)
{
    return (double)MAX(to->steady_us - from->steady_us, 1) / 1e6;
}

static double cpu_share(const struct alert_sample *from, const struct alert_sample *to)
{
    return (to->machine.cpu_s - from->machine.cpu_s) / seconds_between(from, to) /
           (double)MAX(to->machine.cores, 1);
}

/* In bytes a second, spread over at least `least_s`. */
static double growth(const struct alert_sample *from, const struct alert_sample *to, double least_s)
{
    double bytes = (double)from->machine.disk_free_bytes - (double)to->machine.disk_free_bytes;
    return MAX(bytes, 0) / MAX(seconds_between(from, to), least_s);
}

static bool writes_stopped(struct trial *trial)
{
    say(trial, "no writes are taken, because a write to the disk failed");
    return trial->now->writes_stopped;
}

static bool checkpoints_failing(struct trial *trial)
{
    say(trial, "could not move the journal's writes into the shards: %s",
        status_code(trial->now->checkpoint_status));
    return trial->now->checkpoint_status != ST_OK;
}

static bool requests_failing(struct trial *trial)
{
    say(trial, "requests are failing on the server's side: %" PRIu64 " since it started",
        trial->now->failed_requests);
    return trial->now->failed_requests > trial->alerts->last.failed_requests;
}

static bool disk_nearly_full(struct trial *trial)
{
    const struct machine *machine = &trial->now->machine;
    if (!machine->disk_bytes)
        return false;
    double percent = 100 - 100 * (double)machine->disk_free_bytes / (double)machine->disk_bytes;
    say(trial, "the data folder's disk is %.0f%% full, with %.1f GiB free", percent,
        (double)machine->disk_free_bytes / GIB);
    return percent >= (double)trial->alerts->limits.disk_percent - (trial->raised ? 2 : 0);
}

static bool ledger_behind(struct trial *trial)
{
    if (trial->now->ledger_behind)
        say(trial, "the ledger in %s is behind, so a restore could undo a revocation or an erasure",
            trial->now->ledger_behind);
    else if (trial->now->ledger_unapplied)
        say(trial, "a folder in set-aside/ may still hold a patient who has been erased");
    return *trial->message;
}

static bool nats_unreachable(struct trial *trial)
{
    say(trial, "this node cannot reach any NATS server");
    return trial->now->cluster.is_cut_off;
}

static bool nats_unsynced(struct trial *trial)
{
    say(trial, "this node takes no writes: a NATS server is not confirmed to have "
               "sync_interval: always");
    return trial->now->cluster.is_unsynced;
}

static bool replica_set_aside(struct trial *trial)
{
    say(trial,
        "NATS has lost writes, perhaps erasures and revocations too; folders in set-aside/ "
        "that hold them: %zu",
        trial->now->cluster.set_aside);
    return trial->now->cluster.set_aside;
}

static bool shard_without_owner(struct trial *trial)
{
    say(trial, "shards that have no owner, and cannot be used: %zu",
        trial->now->cluster.unowned_shards);
    return trial->now->cluster.unowned_shards;
}

static bool shard_without_standby(struct trial *trial)
{
    say(trial, "shards that have no standby to take over: %zu", trial->now->cluster.lone_shards);
    return trial->now->cluster.lone_shards;
}

static bool node_down(struct trial *trial)
{
    const struct cluster_sample *cluster = &trial->now->cluster;
    if (cluster->down_nodes > 1)
        say(trial, "%zu nodes are down, %s among them", cluster->down_nodes,
            cluster->down_node.text);
    else
        say(trial, "node %s is down", cluster->down_node.text);
    return cluster->down_nodes;
}

static bool disk_filling(struct trial *trial)
{
    double free_bytes = (double)trial->now->machine.disk_free_bytes;
    double now = trial->alerts->growth_now.next;
    double by_day = trial->alerts->growth_by_day.next;
    double margin = trial->raised ? 2 : 1;
    if (now * HOUR_S * margin > free_bytes)
        say(trial, "at this rate the disk will be full in %.0f minutes", free_bytes / now / 60);
    else if (by_day * WEEK_S * margin > free_bytes)
        say(trial, "at this rate the disk will be full in %.1f days", free_bytes / by_day / DAY_S);
    return *trial->message;
}

static bool memory_low(struct trial *trial)
{
    const struct machine *machine = &trial->now->machine;
    say(trial, "the machine has only %" PRIu64 " MiB of memory available",
        machine->memory_available_bytes / MIB);
    return 100 * machine->memory_available_bytes < (trial->raised ? 10 : 5) * machine->memory_bytes;
}

static double cpu_limit(const struct trial *trial)
{
    return (double)trial->alerts->limits.cpu_percent / 100 * (trial->raised ? 0.8 : 1);
}

static bool overload(struct trial *trial)
{
    const struct alert_sample *last = &trial->alerts->last;
    uint64_t requests = trial->now->requests - last->requests;
    uint64_t busy = trial->now->busy_requests - last->busy_requests;
    double share = cpu_share(last, trial->now);
    if (busy >= LEAST_BUSY_REQUESTS && 100 * busy >= requests)
        say(trial, "%" PRIu64 "%% of requests are being turned away", 100 * busy / requests);
    else if (share >= cpu_limit(trial))
        say(trial, "the server is using %.0f%% of its cores", 100 * share);
    return *trial->message;
}

static bool overload_forecast(struct trial *trial)
{
    const struct forecast *cpu = &trial->alerts->cpu;
    say(trial, "the server is using %.0f%% of its cores, and is forecast to pass %" PRId64 "%%",
        100 * cpu->observed, trial->alerts->limits.cpu_percent);
    return !trial->alerts->each[ALERT_OVERLOAD].raised && cpu->observed >= cpu_limit(trial) / 2 &&
           cpu->next + (BLOCKS_AHEAD - 1) * cpu->trend >= cpu_limit(trial);
}

static bool backup_overdue(struct trial *trial)
{
    if (trial->now->is_unready) {
        say(trial, "%s", trial->alerts->each[ALERT_BACKUP_OVERDUE].message);
        return trial->raised;
    }
    int64_t limit_hours = trial->alerts->limits.backup_hours;
    int64_t hours = (trial->now->now_ms - trial->now->backup_ms) / 1000 / HOUR_S;
    if (trial->now->backup_ms)
        say(trial, "the last backup was taken %" PRId64 " hours ago", hours);
    else
        say(trial, "the store holds records, and has never been backed up");
    return limit_hours && trial->now->has_records && hours >= limit_hours;
}

static const struct rule {
    bool (*holds)(struct trial *trial);
    unsigned samples_to_raise, samples_to_clear;
    struct alert_wording wording;
} rules[ALERT_KINDS] = {
    /* clang-format off */
    [ALERT_WRITES_STOPPED] = {writes_stopped, 1, 1,
        {"writes_stopped", "critical", "See the log, check the disk, then restart suifang."}},
    [ALERT_CHECKPOINTS_FAILING] = {checkpoints_failing, 1, 3,
        {"checkpoints_failing", "critical", "See the log, and free some space on the disk."}},
    [ALERT_REQUESTS_FAILING] = {requests_failing, 1, 30,
        {"requests_failing", "critical", "See the log. If it reports damage, run suifang check."}},
    [ALERT_DISK_NEARLY_FULL] = {disk_nearly_full, 1, 3,
        {"disk_nearly_full", "critical", "Free some space, or enlarge the disk."}},
    [ALERT_LEDGER_BEHIND] = {ledger_behind, 1, 1,
        {"ledger_behind", "critical", "See the log, and check that the folder can be written."}},
    [ALERT_NATS_UNREACHABLE] = {nats_unreachable, 2, 1,
        {"nats_unreachable", "critical", "Check the NATS servers, and the network to them."}},
    [ALERT_NATS_UNSYNCED] = {nats_unsynced, 1, 1,
        {"nats_unsynced", "critical", "See the log for which server, and suifang nats-config."}},
    [ALERT_REPLICA_SET_ASIDE] = {replica_set_aside, 1, 1,
        {"replica_set_aside", "critical", "Run suifang recover on each folder, then remove it."}},
    [ALERT_SHARD_WITHOUT_OWNER] = {shard_without_owner, 2, 1,
        {"shard_without_owner", "critical", "Start a node that suifang shards says holds them."}},
    [ALERT_SHARD_WITHOUT_STANDBY] = {shard_without_standby, 3, 1,
        {"shard_without_standby", "warning", "Start the node that is down, or add another."}},
    [ALERT_NODE_DOWN] = {node_down, 2, 1,
        {"node_down", "warning", "Start it or, if it is gone for good, run suifang drain NODE."}},
    [ALERT_DISK_FILLING] = {disk_filling, BLOCK_SAMPLES, BLOCK_SAMPLES,
        {"disk_filling", "warning", "Find what is growing, or enlarge the disk."}},
    [ALERT_MEMORY_LOW] = {memory_low, 3, BLOCK_SAMPLES,
        {"memory_low", "warning", "Stop other programs, or add memory."}},
    [ALERT_OVERLOAD] = {overload, BLOCK_SAMPLES, BLOCK_SAMPLES,
        {"overload", "warning", "See which routes are busy in /metrics, or add cores."}},
    [ALERT_OVERLOAD_FORECAST] = {overload_forecast, BLOCK_SAMPLES + 1, BLOCK_SAMPLES,
        {"overload_forecast", "warning", "Put off imports and large reports."}},
    [ALERT_BACKUP_OVERDUE] = {backup_overdue, 1, 1,
        {"backup_overdue", "warning", "Run suifang backup, or set backup-dir for a schedule."}},
    /* clang-format on */
};

const struct alert_wording *alert_wording(enum alert_kind kind)
{
    return &rules[kind].wording;
}

/* Growth is taken over the last day, so that neither office hours nor one import looks like a
 * trend. */
static void forecast_by_day(struct alerts *alerts, const struct alert_sample *now)
{
    size_t count = alerts->hour_count;
    if (count && seconds_between(&alerts->hours[(count - 1) % ALERT_DISK_HOURS], now) < HOUR_S)
        return;
    struct alert_sample *slot = &alerts->hours[count % ALERT_DISK_HOURS];
    if (count)
        forecast_observe(&alerts->growth_by_day,
                         growth(count < ALERT_DISK_HOURS ? alerts->hours : slot, now, DAY_S));
    *slot = *now;
    alerts->hour_count++;
}

static void judge(struct alerts *alerts, enum alert_kind kind, const struct alert_sample *now)
{
    const struct rule *rule = &rules[kind];
    struct alert *alert = &alerts->each[kind];
    struct trial trial = {.alerts = alerts, .now = now, .raised = alert->raised};
    bool holds = rule->holds(&trial);
    if (holds)
        memcpy(alert->message, trial.message, sizeof alert->message);
    alert->streak = holds == alert->raised ? 0 : alert->streak + 1;
    if (alert->streak < (holds ? rule->samples_to_raise : rule->samples_to_clear))
        return;
    alert->raised = holds;
    alert->streak = 0;
    *(holds ? &alert->since_ms : &alert->cleared_ms) = now->now_ms;
}

void alerts_observe(struct alerts *alerts, const struct alert_sample *sample)
{
    if (!alerts->sample_count) {
        alerts->last = alerts->block_start = *sample;
    } else if (alerts->sample_count % BLOCK_SAMPLES == 0) {
        forecast_observe(&alerts->cpu, cpu_share(&alerts->block_start, sample));
        alerts->block_start = *sample;
    }
    forecast_observe(&alerts->growth_now, growth(&alerts->last, sample, 0));
    forecast_by_day(alerts, sample);
    for (enum alert_kind kind = 0; kind < ALERT_KINDS; kind++)
        judge(alerts, kind, sample);
    alerts->last = *sample;
    alerts->sample_count++;
}
