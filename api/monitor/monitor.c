#include "api/monitor/monitor.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "api/ledger/ledger.h"
#include "api/monitor/traffic.h"
#include "api/routes.h"
#include "base/calendar.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/ticker.h"
#include "cluster/cluster.h"
#include "schema/json.h"
#include "store/backup/backup.h"
#include "store/load.h"

enum { FIRST_RETRY_MS = 1000, LONGEST_RETRY_MS = 300000 };

struct monitor {
    struct store *store;
    struct ledger *ledger;
    const atomic_bool *stopping;
    struct cluster *cluster;
    struct monitor_options options;
    int64_t opened_ms;
    struct ticker sampler, sender;
    bool has_ticked;               /* the sampler's */
    int64_t retry_ms, retry_at_us; /* these three are the sender's */
    bool told[ALERT_KINDS];        /* whether the webhook last heard that it is raised */
    _Atomic uint64_t webhook_failures;

    pthread_mutex_t lock; /* over the alerts */
    struct alerts alerts;
};

struct monitor *monitor_new(struct store *store, struct ledger *ledger, const atomic_bool *stopping)
{
    struct monitor *monitor = mem_alloc(sizeof *monitor);
    *monitor = (struct monitor){
        .store = store,
        .ledger = ledger,
        .stopping = stopping,
        .opened_ms = clock_now_ms(),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .alerts.limits = {ALERT_DISK_PERCENT, ALERT_CPU_PERCENT, ALERT_BACKUP_HOURS}};
    return monitor;
}

void monitor_free(struct monitor *monitor)
{
    if (!monitor)
        return;
    ticker_stop(&monitor->sampler);
    ticker_stop(&monitor->sender);
    free(monitor);
}

/* In this node's shards. A store that cannot be read is taken to hold some. */
static bool has_records(struct store *store)
{
    struct shard_load *loads = NULL;
    size_t count = 0;
    bool found = store_loads(store, &loads, &count, &(struct error){0}) != ST_OK;
    for (size_t i = 0; i < count; i++)
        found |= loads[i].facts.first_home < PATIENT_HOMES && loads[i].facts.records;
    free(loads);
    return found;
}

/* A node that is cut off cannot tell how the others are. One that is alone needs no standbys. */
static struct cluster_sample sample_cluster(struct cluster *cluster, const struct store *store)
{
    struct cluster_status *status = cluster_status(cluster);
    struct cluster_sample sample = {.is_cut_off = !status->traffic.is_connected};
    sample.is_unsynced = !sample.is_cut_off && status->traffic.is_unsynced;
    glob_t set_aside = cluster_list_set_aside(store);
    sample.set_aside = set_aside.gl_pathc;
    globfree(&set_aside);
    size_t staying = 0;
    for (size_t i = 0; !sample.is_cut_off && i < status->node_count; i++) {
        const struct node_status *node = &status->nodes[i];
        staying += !node->is_draining;
        if (!node->is_up && !(node->is_draining && node->is_empty) && !sample.down_nodes++)
            sample.down_node = node->name;
    }
    for (size_t i = 0; !sample.is_cut_off && i < status->shard_count; i++) {
        const struct shard_status *shard = &status->shards[i];
        sample.unowned_shards += !shard->owner;
        sample.lone_shards += shard->owner && !shard->has_standby && staying > 1;
    }
    free(status);
    return sample;
}

/* It asks no other node. The catalogue of one that is not ready may lack the last backup. */
static struct alert_sample take_sample(const struct monitor *monitor)
{
    struct store *store = monitor->store;
    struct error err;
    struct alert_sample sample = {.now_ms = clock_now_ms(),
                                  .steady_us = clock_steady_us(),
                                  .machine = machine_read(store_folder(store)),
                                  .writes_stopped = store_health(store, &err) != ST_OK,
                                  .checkpoint_status = store_backlog(store).checkpoint_status,
                                  .ledger_behind = ledger_place_behind(monitor->ledger),
                                  .ledger_unapplied = ledger_is_unapplied(monitor->ledger),
                                  .has_records = has_records(store)};
    sample.is_unready = !peers_is_ready(store);
    if (monitor->cluster)
        sample.cluster = sample_cluster(monitor->cluster, store);
    if (!sample.is_unready && backup_last_ms(store, &sample.backup_ms, &err) != ST_OK)
        log_message(LOG_WARNING, "could not read the time of the last backup: %s", err.message);
    for (size_t row = 0; row <= route_count; row++) {
        struct traffic traffic = traffic_of_row(row);
        for (size_t outcome = TRAFFIC_OK; outcome <= TRAFFIC_FAILED; outcome++)
            sample.requests += traffic.counts[outcome];
        sample.busy_requests += traffic.counts[TRAFFIC_BUSY];
        sample.failed_requests += traffic.counts[TRAFFIC_FAILED];
    }
    return sample;
}

static void log_change(enum alert_kind kind, const struct alert *alert)
{
    const struct alert_wording *wording = alert_wording(kind);
    struct buffer more = {0};
    buffer_printf(&more, ",\"alert\":\"%s\",\"severity\":\"%s\"", wording->name, wording->severity);
    log_event(alert->raised ? LOG_WARNING : LOG_INFO,
              alert->raised ? alert->message : "alert cleared", buffer_bytes(&more));
    buffer_free(&more);
}

static void sample_once(struct monitor *monitor)
{
    struct alert_sample sample = take_sample(monitor);
    struct alert before[ALERT_KINDS];
    pthread_mutex_lock(&monitor->lock);
    memcpy(before, monitor->alerts.each, sizeof before);
    if (sample.is_unready)
        sample.backup_ms = monitor->alerts.last.backup_ms;
    alerts_observe(&monitor->alerts, &sample);
    for (enum alert_kind kind = 0; monitor->options.period_ms && kind < ALERT_KINDS; kind++)
        if (monitor->alerts.each[kind].raised != before[kind].raised)
            log_change(kind, &monitor->alerts.each[kind]);
    pthread_mutex_unlock(&monitor->lock);
    ticker_hurry(&monitor->sender);
}

/* The first sample is taken before the ticker starts, so that there is always one to look at. */
static void keep_sampling(void *context)
{
    struct monitor *monitor = context;
    if (monitor->has_ticked && !*monitor->stopping)
        sample_once(monitor);
    monitor->has_ticked = true;
}

static json_t *time_of(const struct monitor *monitor, int64_t time_ms)
{
    struct buffer text = {0};
    calendar_write_time(&text, time_ms / 1000 * 1000, store_utc_offset_minutes(monitor->store));
    json_t *time = json_of_bytes(buffer_bytes(&text));
    buffer_free(&text);
    return time;
}

json_t *monitor_describe(const struct monitor *monitor, enum alert_kind kind,
                         const struct alert *alert)
{
    const struct alert_wording *wording = alert_wording(kind);
    return json_pack("{ss ss ss ss so}", "name", wording->name, "severity", wording->severity,
                     "message", alert->message, "hint", wording->hint, "since",
                     time_of(monitor, alert->since_ms));
}

static bool tell(const struct monitor *monitor, enum alert_kind kind, const struct alert *alert)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    json_t *news = monitor_describe(monitor, kind, alert);
    json_object_set_new(news, "status", json_string(alert->raised ? "raised" : "cleared"));
    json_object_set_new(news, "host", json_string(host));
    json_object_set_new(news, "text",
                        json_sprintf("suifang on %s: %s: %s", host,
                                     alert->raised ? alert_wording(kind)->severity : "cleared",
                                     alert->message));
    if (!alert->raised)
        json_object_set_new(news, "cleared", time_of(monitor, alert->cleared_ms));
    struct buffer body = {0};
    json_write(&body, news);
    json_decref(news);

    struct error err;
    bool taken = monitor->options.send(monitor->options.webhook, buffer_bytes(&body),
                                       monitor->stopping, &err) == ST_OK;
    if (!taken && !*monitor->stopping)
        log_message(LOG_WARNING, "could not tell the webhook of %s: %s", alert_wording(kind)->name,
                    err.message);
    buffer_free(&body);
    return taken;
}

/* Tries once for each alert that is not as the webhook last heard. Nothing is queued, so a webhook
 * may be down for any time, and then hears how things stand. */
static void tell_changes(void *context)
{
    struct monitor *monitor = context;
    if (clock_steady_us() < monitor->retry_at_us)
        return;
    bool has_failed = false;
    for (enum alert_kind kind = 0; kind < ALERT_KINDS && !*monitor->stopping; kind++) {
        pthread_mutex_lock(&monitor->lock);
        struct alert alert = monitor->alerts.each[kind];
        pthread_mutex_unlock(&monitor->lock);
        if (alert.raised == monitor->told[kind] || tell(monitor, kind, &alert)) {
            monitor->told[kind] = alert.raised;
        } else {
            monitor->webhook_failures++;
            has_failed = true;
        }
    }
    monitor->retry_ms =
        has_failed ? MIN(MAX(2 * monitor->retry_ms, FIRST_RETRY_MS), LONGEST_RETRY_MS) : 0;
    monitor->retry_at_us = clock_steady_us() + 1000 * monitor->retry_ms;
}

enum status monitor_start(struct monitor *monitor, struct cluster *cluster,
                          const struct monitor_options *options, struct error *err)
{
    monitor->cluster = cluster;
    monitor->options = *options;
    monitor->alerts.limits = options->limits;
    sample_once(monitor);
    enum status st = ST_OK;
    if (options->webhook)
        st = ticker_start(&monitor->sender, "webhook", FIRST_RETRY_MS, tell_changes, monitor, err);
    if (st == ST_OK)
        st = ticker_start(&monitor->sampler, "monitor", options->period_ms, keep_sampling, monitor,
                          err);
    return st;
}

struct monitor_state monitor_look(struct monitor *monitor)
{
    if (!monitor->options.period_ms)
        sample_once(monitor);
    pthread_mutex_lock(&monitor->lock);
    struct monitor_state state = {.opened_ms = monitor->opened_ms,
                                  .backup_ms = monitor->alerts.last.backup_ms,
                                  .webhook_failures = monitor->webhook_failures};
    memcpy(state.alerts, monitor->alerts.each, sizeof state.alerts);
    pthread_mutex_unlock(&monitor->lock);
    return state;
}
