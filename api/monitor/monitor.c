#include "api/monitor/monitor.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "api/monitor/traffic.h"
#include "api/routes.h"
#include "base/calendar.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "schema/json.h"
#include "store/backup.h"
#include "store/load.h"
#include "store/peers/peers.h"

enum { FIRST_RETRY_MS = 1000, LONGEST_RETRY_MS = 300000 };

struct monitor {
    struct store *store;
    const atomic_bool *stopping;
    struct monitor_options options;
    int64_t opened_ms;
    bool sampling, sending;
    pthread_t sampler, sender;

    pthread_mutex_t lock; /* over the rest */
    pthread_cond_t stopped, changed;
    struct alerts alerts;
    bool told[ALERT_KINDS]; /* whether the webhook last heard that it is raised */
    uint64_t webhook_failures;
};

struct monitor *monitor_new(struct store *store, const atomic_bool *stopping)
{
    struct monitor *monitor = mem_alloc(sizeof *monitor);
    *monitor = (struct monitor){
        .store = store,
        .stopping = stopping,
        .opened_ms = clock_now_ms(),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .stopped = PTHREAD_COND_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .alerts.limits = {ALERT_DISK_PERCENT, ALERT_CPU_PERCENT, ALERT_BACKUP_HOURS}};
    return monitor;
}

void monitor_free(struct monitor *monitor)
{
    if (!monitor)
        return;
    pthread_mutex_lock(&monitor->lock);
    pthread_cond_broadcast(&monitor->stopped);
    pthread_cond_broadcast(&monitor->changed);
    pthread_mutex_unlock(&monitor->lock);
    if (monitor->sampling)
        pthread_join(monitor->sampler, NULL);
    if (monitor->sending)
        pthread_join(monitor->sender, NULL);
    free(monitor);
}

/* A store that cannot be read is taken to hold some. */
static bool has_records(struct store *store)
{
    struct snapshot snapshot;
    struct error err;
    if (store_is_clustered(store))
        return true;
    bool found = snapshot_open(store, &snapshot, &err) != ST_OK;
    for (size_t i = 0; !found && i < snapshot.count; i++)
        found = view_facts(snapshot.views[i]).records;
    snapshot_close(&snapshot);
    return found;
}

static struct alert_sample take_sample(struct store *store)
{
    struct error err;
    struct alert_sample sample = {.now_ms = clock_now_ms(),
                                  .steady_us = clock_steady_us(),
                                  .machine = machine_read(store_folder(store)),
                                  .writes_stopped = store_health(store, &err) != ST_OK,
                                  .checkpoint_status = store_backlog(store).checkpoint_status,
                                  .has_records = has_records(store)};
    if (backup_last_ms(store, &sample.backup_ms, &err) != ST_OK)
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
    struct alert_sample sample = take_sample(monitor->store);
    struct alert before[ALERT_KINDS];
    pthread_mutex_lock(&monitor->lock);
    memcpy(before, monitor->alerts.each, sizeof before);
    alerts_observe(&monitor->alerts, &sample);
    for (enum alert_kind kind = 0; monitor->options.period_ms && kind < ALERT_KINDS; kind++)
        if (monitor->alerts.each[kind].raised != before[kind].raised)
            log_change(kind, &monitor->alerts.each[kind]);
    pthread_cond_signal(&monitor->changed);
    pthread_mutex_unlock(&monitor->lock);
}

static void *keep_sampling(void *argument)
{
    struct monitor *monitor = argument;
    for (;; sample_once(monitor)) {
        pthread_mutex_lock(&monitor->lock);
        if (!*monitor->stopping)
            thread_wait_ms(&monitor->stopped, &monitor->lock, monitor->options.period_ms);
        pthread_mutex_unlock(&monitor->lock);
        if (*monitor->stopping)
            return NULL;
    }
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

/* Tries once for each alert that is not as the webhook last heard. The caller holds the lock, which
 * is let go meanwhile. Returns how many there were. */
static size_t tell_changes(struct monitor *monitor)
{
    size_t tried = 0;
    for (enum alert_kind kind = 0; kind < ALERT_KINDS && !*monitor->stopping; kind++) {
        struct alert alert = monitor->alerts.each[kind];
        if (alert.raised == monitor->told[kind])
            continue;
        pthread_mutex_unlock(&monitor->lock);
        bool taken = tell(monitor, kind, &alert);
        pthread_mutex_lock(&monitor->lock);
        if (taken)
            monitor->told[kind] = alert.raised;
        monitor->webhook_failures += !taken;
        tried++;
    }
    return tried;
}

/* Nothing is queued, so a webhook may be down for any time, and then hears how things stand. */
static void *keep_sending(void *argument)
{
    struct monitor *monitor = argument;
    int64_t retry_ms = FIRST_RETRY_MS;
    pthread_mutex_lock(&monitor->lock);
    while (!*monitor->stopping) {
        uint64_t failures = monitor->webhook_failures;
        size_t tried = tell_changes(monitor);
        bool failed = monitor->webhook_failures > failures;
        if (*monitor->stopping)
            break;
        if (failed)
            thread_wait_ms(&monitor->stopped, &monitor->lock, retry_ms);
        else if (!tried)
            pthread_cond_wait(&monitor->changed, &monitor->lock);
        retry_ms = failed ? MIN(2 * retry_ms, LONGEST_RETRY_MS) : FIRST_RETRY_MS;
    }
    pthread_mutex_unlock(&monitor->lock);
    return NULL;
}

enum status monitor_start(struct monitor *monitor, const struct monitor_options *options,
                          struct error *err)
{
    monitor->options = *options;
    monitor->alerts.limits = options->limits;
    sample_once(monitor);
    enum status st = thread_start(&monitor->sampler, "monitor", keep_sampling, monitor, err);
    monitor->sampling = st == ST_OK;
    if (st == ST_OK && options->webhook) {
        st = thread_start(&monitor->sender, "webhook", keep_sending, monitor, err);
        monitor->sending = st == ST_OK;
    }
    return st;
}

struct monitor_state monitor_look(struct monitor *monitor)
{
    if (!monitor->sampling)
        sample_once(monitor);
    pthread_mutex_lock(&monitor->lock);
    struct monitor_state state = {.opened_ms = monitor->opened_ms,
                                  .backup_ms = monitor->alerts.last.backup_ms,
                                  .webhook_failures = monitor->webhook_failures};
    memcpy(state.alerts, monitor->alerts.each, sizeof state.alerts);
    pthread_mutex_unlock(&monitor->lock);
    return state;
}
