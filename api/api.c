#include "api/api.h"

#include <stdlib.h>

#include "api/backup_schedule.h"
#include "api/erasure.h"
#include "api/fhir/resource_search.h"
#include "api/ledger/ledger.h"
#include "api/limits.h"
#include "api/monitor/monitor.h"
#include "api/relay.h"
#include "api/routes/shards.h"
#include "api/routes/transfers.h"
#include "api/sign_in.h"
#include "api/staff/attempts.h"
#include "api/staff/sessions.h"
#include "api/tokens.h"
#include "balance/balancer.h"
#include "base/pool.h"
#include "base/thread.h"
#include "care/lists.h"
#include "care/rules.h"
#include "care/transfers.h"
#include "ingest/import/imports.h"
#include "ingest/join.h"
#include "ingest/sweep.h"
#include "jobs/jobs.h"

/* One caller alone can use half of each. A request that waits holds a connection and its memory,
 * and those are limited already, so a queue has room for all that there can be. */
enum {
    TASKS_MAX = 16,
    UPLOADS_MAX = 64,
    RELAYS_MAX = 512,
    SPARES_MAX = 512,
    WAITING_MAX = 1 << 17
};
enum { BATCHES_WAITING_MAX = 16 };   /* for the writer, beside those being read, to share a sync */
enum { PASSWORDS_WAITING_MAX = 64 }; /* a few seconds' work */

const struct fold *const api_folds[] = {&fold_count,        &fold_stats,  &fold_items,
                                        &fold_observations, &fold_report, &fold_list,
                                        &fold_transfers,    NULL};

static void make_pools(struct api *api)
{
    /* More threads than cores, so that a short job is not queued behind a few long ones. */
    size_t threads = 4 * thread_workers();
    api->pools[RUN_QUERY] = pool_new("query", threads, WAITING_MAX);
    api->pools[RUN_ANALYSIS] = pool_new("analysis", threads, WAITING_MAX);
    api->pools[RUN_WRITE] = pool_new("write", threads, WAITING_MAX);
    pool_allow_spares(api->pools[RUN_WRITE], BATCHES_WAITING_MAX);
    api->pools[RUN_TASK] = pool_new("task", TASKS_MAX, WAITING_MAX);
    /* A waiting upload would keep its client waiting unanswered, for as long as the others take. */
    api->pools[RUN_UPLOAD] = pool_new("upload", UPLOADS_MAX, 0);
    api->pools[RUN_STREAM] = pool_new("stream", threads, WAITING_MAX);
    /* Anyone can ask for this work, so it gets few of the cores. */
    api->pools[RUN_PASSWORD] =
        pool_new("password", MAX(thread_workers() / 4, 1), PASSWORDS_WAITING_MAX);
    api->pools[RUN_RELAY] = pool_new("relay", RELAYS_MAX, WAITING_MAX);
    for (enum run run = RUN_QUERY; run < RUN_RELAY; run++)
        pool_give_way(api->pools[run]);
}

/* Workers that wait for an unreachable shard must not hold up the requests for other shards. */
static void prepare_for_cluster(struct api *api)
{
    pool_allow_spares(api->pools[RUN_QUERY], SPARES_MAX);
    pool_allow_spares(api->pools[RUN_WRITE], SPARES_MAX);
    pool_allow_spares(api->pools[RUN_STREAM], SPARES_MAX);
    api->relay = relay_new(api);
}

enum status api_open(const struct store_options *options, struct api **opened, struct error *err)
{
    struct api *api = mem_zeroed(1, sizeof *api);
    limits_follow_machine();
    make_pools(api);
    enum status st = database_open(options, &api->db, err);
    if (st == ST_OK)
        st = tokens_open(api->db->store, &api->tokens, err);
    if (st == ST_OK)
        st = sessions_open(api->db->store, &api->sessions, err);
    if (st == ST_OK)
        st = ledger_open(api->db, &api->ledger, err);
    if (st == ST_OK)
        st = rulebook_open(api->db->store, &api->rulebook, err);
    if (st == ST_OK && store_is_clustered(api->db->store))
        prepare_for_cluster(api);
    if (st != ST_OK) {
        api_close(api);
        return st;
    }
    sweeps_serve(api->db);
    api->sign_in = sign_in_new(api->db->store);
    api->attempts = attempts_new();
    jobs_stop_on(api->db->jobs, &api->stopping);
    api->balancer = balancer_new(api->db->store, &api->stopping);
    rewrites_serve(api);
    hierarchy_serve(api->db);
    reassignments_serve(api);
    api->imports = imports_new(api->db);
    api->erasures = erasures_open(api);
    api->monitor = monitor_new(api->db->store, api->ledger, &api->stopping);
    *opened = api;
    return ST_OK;
}

void api_close(struct api *api)
{
    if (!api)
        return;
    api->stopping = true;
    relay_free(api->relay);
    for (size_t run = 0; run < RUN_KINDS; run++)
        pool_free(api->pools[run]);
    if (api->db)
        jobs_stop(api->db->jobs);
    backup_schedule_free(api->backup_schedule);
    erasures_free(api->erasures);
    imports_free(api->imports);
    rulebook_close(api->rulebook);
    monitor_free(api->monitor);
    balancer_free(api->balancer);
    sign_in_free(api->sign_in);
    attempts_free(api->attempts);
    sessions_close(api->sessions);
    ledger_close(api->ledger);
    tokens_close(api->tokens);
    database_close(api->db);
    free(api);
}
