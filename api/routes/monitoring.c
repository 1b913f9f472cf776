/* /v1/alerts, and /metrics in Prometheus's text format. No label holds anything that was sent. */
#include <inttypes.h>
#include <stdlib.h>

#include "api/monitor/monitor.h"
#include "api/monitor/traffic.h"
#include "api/routes.h"
#include "balance/balancer.h"
#include "base/budget.h"
#include "base/pool.h"
#include "cluster/cluster.h"

enum status operator_alerts_get(struct request *request, struct error *err)
{
    (void)err;
    struct monitor *monitor = request->api->monitor;
    struct monitor_state state = monitor_look(monitor);
    json_t *raised = json_array();
    for (enum alert_kind kind = 0; kind < ALERT_KINDS; kind++)
        if (state.alerts[kind].raised)
            json_array_append_new(raised, monitor_describe(monitor, kind, &state.alerts[kind]));
    return response_json(request, json_pack("{so}", "alerts", raised));
}

struct page {
    struct buffer *out;
    struct arena *arena;
    const char *name; /* of the metric in hand */
};

static void begin(struct page *page, const char *name, const char *type, const char *help)
{
    page->name = name;
    buffer_printf(page->out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void put(struct page *page, const char *labels, double value)
{
    buffer_printf(page->out, "%s{%s} %.15g\n", page->name, labels, value);
}

static void put_single(struct page *page, const char *name, const char *help, double value)
{
    begin(page, name, strstr(name, "_total") ? "counter" : "gauge", help);
    buffer_printf(page->out, "%s %.15g\n", name, value);
}

static void put_histogram(struct page *page, const char *labels, const uint64_t *buckets,
                          uint64_t sum_us)
{
    uint64_t count = 0;
    for (size_t i = 0; i < LATENCY_BUCKETS; i++) {
        count += buckets[i];
        buffer_printf(page->out, "%s_bucket{%s,le=\"", page->name, labels);
        if (i + 1 < LATENCY_BUCKETS)
            buffer_printf(page->out, "%g", (double)latency_bound_us(i) / 1e6);
        else
            buffer_add_text(page->out, "+Inf");
        buffer_printf(page->out, "\"} %" PRIu64 "\n", count);
    }
    buffer_printf(page->out, "%s_sum{%s} %.6f\n%s_count{%s} %" PRIu64 "\n", page->name, labels,
                  (double)sum_us / 1e6, page->name, labels, count);
}

/* The counts of one route or one shard. */
struct metric_row {
    const char *labels;
    const uint64_t *counts;
};

/* One of those counts as a metric; or, with `buckets`, the sum of the histogram that starts there.
 */
struct metric_column {
    const char *name, *help;
    size_t count, buckets;
};

static void put_table(struct page *page, const struct metric_column *column,
                      const struct metric_row *rows, size_t row_count)
{
    for (; column->name; column++) {
        begin(page, column->name, column->buckets ? "histogram" : "counter", column->help);
        for (const struct metric_row *row = rows; row < rows + row_count; row++) {
            if (column->buckets)
                put_histogram(page, row->labels, row->counts + column->buckets,
                              row->counts[column->count]);
            else
                put(page, row->labels, (double)row->counts[column->count]);
        }
    }
}

static void put_routes(struct page *page)
{
    static const char *const outcomes[] = {"ok", "refused", "busy", "failed"};
    static const struct metric_column columns[] = {
        {"suifang_http_received_bytes_total", "Request bodies.", TRAFFIC_RECEIVED_BYTES, 0},
        {"suifang_http_sent_bytes_total", "Response bodies.", TRAFFIC_SENT_BYTES, 0},
        {"suifang_http_request_duration_seconds", "From the headers until the answer is ready.",
         TRAFFIC_US, TRAFFIC_BUCKETS},
        {0},
    };
    struct traffic *traffic = arena_zeroed(page->arena, route_count + 1, sizeof *traffic);
    struct metric_row *rows = arena_zeroed(page->arena, route_count + 1, sizeof *rows);
    size_t count = 0;
    begin(page, "suifang_http_requests_total", "counter", "Requests answered.");
    for (size_t at = 0; at <= route_count; at++) {
        traffic[at] = traffic_of_row(at);
        if (!memcmp(&traffic[at], &(struct traffic){0}, sizeof *traffic))
            continue;
        const char *labels = at == route_count
                                 ? "method=\"any\",route=\"none\""
                                 : arena_printf(page->arena, "method=\"%s\",route=\"%s\"",
                                                method_name(routes[at].method), routes[at].pattern);
        rows[count++] = (struct metric_row){labels, traffic[at].counts};
        for (size_t i = 0; i < COUNT_OF(outcomes); i++)
            put(page, arena_printf(page->arena, "%s,outcome=\"%s\"", labels, outcomes[i]),
                (double)traffic[at].counts[i]);
    }
    put_table(page, columns, rows, count);
}

static void put_shards(struct page *page, struct balancer *balancer,
                       const struct shard_load *shards, size_t count)
{
    static const struct metric_column columns[] = {
        {"suifang_shard_reads_total", "Reads of the shard.", COUNT_READS, 0},
        {"suifang_shard_read_bytes_total", "Stored bytes that they read.", COUNT_READ_BYTES, 0},
        {"suifang_shard_writes_total", "Rows and identities written.", COUNT_WRITES, 0},
        {"suifang_shard_written_bytes_total", "With index entries.", COUNT_WRITTEN_BYTES, 0},
        {"suifang_shard_read_duration_seconds", "How long a read kept the shard open.",
         COUNT_READ_US, COUNT_READ_BUCKETS},
        {"suifang_shard_commit_duration_seconds", "How long a group of writes took to be durable.",
         COUNT_COMMIT_US, COUNT_COMMIT_BUCKETS},
        {0},
    };
    while (count && shards[count - 1].facts.first_home >= PATIENT_HOMES)
        count--;
    struct metric_row *rows = arena_zeroed(page->arena, count, sizeof *rows);
    for (size_t i = 0; i < count; i++)
        rows[i] = (struct metric_row){arena_printf(page->arena, "shard=\"%u\"", shards[i].facts.id),
                                      shards[i].counts};
    put_table(page, columns, rows, count);

    begin(page, "suifang_shard_records", "gauge", "Records that are not voided.");
    for (size_t i = 0; i < count; i++)
        put(page, rows[i].labels, (double)shards[i].facts.records);
    begin(page, "suifang_shard_file_bytes", "gauge", "The size of the shard's file.");
    for (size_t i = 0; i < count; i++)
        put(page, rows[i].labels, (double)shards[i].facts.bytes);
    begin(page, "suifang_shard_load_forecast", "gauge", "Reads and writes a second, next period.");
    for (size_t i = 0; i < count; i++)
        put(page, rows[i].labels, balancer_forecast(balancer, &shards[i].facts).next);
}

static void put_copies(struct page *page, const struct cluster_status *status,
                       const struct node_status *self)
{
    begin(page, "suifang_standby_lag_entries", "gauge", "How far this node's copy is behind.");
    for (const struct shard_status *shard = status->shards;
         shard < status->shards + status->shard_count; shard++) {
        const char *labels = shard->name.first_home == HOME_AUDIT
                                 ? "shard=\"audit\""
                                 : arena_printf(page->arena, "shard=\"%u\"", shard->name.id);
        for (size_t i = 0; shard->owner && i < shard->copy_count; i++)
            if (&status->nodes[shard->copies[i].node] == self)
                put(page, labels, (double)shard->copies[i].lag);
    }
}

static void put_node(struct page *page, struct api *api)
{
    struct store *store = api->db->store;
    struct cluster_status *status = cluster_status(api->cluster);
    const struct node_status *self = cluster_status_node(status, peers_own_name(store));
    const struct nats_traffic *nats = &status->traffic;
    size_t up = 0;
    for (size_t i = 0; i < status->node_count; i++)
        up += status->nodes[i].is_up;
    const struct {
        const char *name, *help;
        uint64_t value;
    } figures[] = {
        {"suifang_node_ready", "1 while it takes requests.", peers_is_ready(store)},
        {"suifang_node_leader", "1 while it leads.", peers_is_leader(store)},
        {"suifang_node_owned_shards", "Of patients.", self ? self->owned : 0},
        {"suifang_node_held_shards", "With those that it owns.", self ? self->held : 0},
        {"suifang_node_capacity_rows", "0 until measured.", balancer_capacity(api->balancer)},
        {"suifang_cluster_nodes", "With those that are down.", status->node_count},
        {"suifang_cluster_nodes_up", "That this node hears.", up},
        {"suifang_cluster_settled", "1 while every shard is in place.", status->is_settled},
        {"suifang_nats_connected", "1 while it is.", nats->is_connected},
        {"suifang_nats_reconnections_total", "After losing a server.", nats->reconnections},
        {"suifang_nats_sent_messages_total", "Calls and streams.", nats->sent_messages},
        {"suifang_nats_sent_bytes_total", "In those.", nats->sent_bytes},
        {"suifang_nats_received_messages_total", "Calls and streams.", nats->received_messages},
        {"suifang_nats_received_bytes_total", "In those.", nats->received_bytes},
    };
    for (size_t i = 0; i < COUNT_OF(figures); i++)
        put_single(page, figures[i].name, figures[i].help, (double)figures[i].value);
    put_copies(page, status, self);
    free(status);
}

static void put_backlog(struct page *page, struct api *api)
{
    struct store_backlog backlog = store_backlog(api->db->store);
    put_single(page, "suifang_write_queue_bytes", "Writes that wait for the writer.",
               (double)backlog.queued_bytes);
    put_single(page, "suifang_memtable_bytes", "Synced writes that wait for a checkpoint.",
               (double)backlog.memtable_bytes);
    put_single(page, "suifang_http_buffered_bytes", "Memory that requests and imports hold.",
               (double)budget_held(RESOURCE_MEMORY));
    put_single(page, "suifang_memory_budget_bytes", "The most that they may hold.",
               (double)budget_limit(RESOURCE_MEMORY));
    begin(page, "suifang_worker_jobs", "gauge", "Jobs waiting or running, by kind of worker.");
    for (size_t run = 0; run < RUN_KINDS; run++)
        if (api->pools[run])
            put(page, arena_printf(page->arena, "pool=\"%s\"", pool_name(api->pools[run])),
                (double)pool_unfinished(api->pools[run]));
}

static void put_machine(struct page *page, const struct machine *machine)
{
    put_single(page, "process_cpu_seconds_total", "User and system time.", machine->cpu_s);
    put_single(page, "process_resident_memory_bytes", "With mapped pages of the shards.",
               (double)machine->resident_bytes);
    put_single(page, "process_open_fds", "Files and connections.", (double)machine->open_files);
    put_single(page, "suifang_cpu_cores", "That the process may use.", (double)machine->cores);
    put_single(page, "suifang_memory_size_bytes", "The machine's.", (double)machine->memory_bytes);
    put_single(page, "suifang_memory_available_bytes", "The machine's.",
               (double)machine->memory_available_bytes);
    put_single(page, "suifang_disk_size_bytes", "The data folder's.", (double)machine->disk_bytes);
    put_single(page, "suifang_disk_free_bytes", "The data folder's.",
               (double)machine->disk_free_bytes);
    put_single(page, "suifang_network_received_bytes_total", "The machine's, without loopback.",
               (double)machine->received_bytes);
    put_single(page, "suifang_network_sent_bytes_total", "The machine's, without loopback.",
               (double)machine->sent_bytes);
}

static void put_monitor(struct page *page, const struct monitor_state *state)
{
    begin(page, "suifang_build_info", "gauge", "The program's version.");
    put(page, "version=\"" SUIFANG_VERSION "\"", 1);
    put_single(page, "suifang_start_time_seconds", "When the store was opened.",
               (double)state->opened_ms / 1000);
    put_single(page, "suifang_last_backup_time_seconds", "0 if there has been none.",
               (double)state->backup_ms / 1000);
    put_single(page, "suifang_webhook_failures_total", "Tries that the webhook did not take.",
               (double)state->webhook_failures);
    begin(page, "suifang_alert", "gauge", "1 while the alert is raised.");
    for (enum alert_kind kind = 0; kind < ALERT_KINDS; kind++)
        put(page,
            arena_printf(page->arena, "name=\"%s\",severity=\"%s\"", alert_wording(kind)->name,
                         alert_wording(kind)->severity),
            state->alerts[kind].raised);
}

enum status metrics_get(struct request *request, struct error *err)
{
    struct page page = {.out = &request->response.body, .arena = &request->arena};
    struct monitor_state state = monitor_look(request->api->monitor);
    struct machine machine = machine_read(store_folder(request->db->store));
    request->response.content_type = "text/plain; version=0.0.4; charset=utf-8";
    put_monitor(&page, &state);
    put_machine(&page, &machine);
    put_backlog(&page, request->api);
    put_routes(&page);
    if (request->api->cluster)
        put_node(&page, request->api);

    /* A damaged shard must not hide the rest, which is then needed most. */
    struct shard_load *loads = NULL;
    size_t count = 0;
    bool readable = store_loads(request->db->store, &loads, &count, err) == ST_OK;
    put_single(&page, "suifang_shards_readable", "0 if their metrics are missing.", readable);
    if (readable)
        put_shards(&page, request->api->balancer, loads, count);
    free(loads);
    return ST_OK;
}
