#include "query/scan/execution.h"

#include "base/thread.h"

enum { GATHER_LIMIT = 1 << 19, COST_OF_THREADS = 200000 };

enum status execution_open(struct execution *execution, const struct filter *filter,
                           struct explanation *explanation, struct plan_request request,
                           struct error *err)
{
    execution->filter = filter;
    execution->explanation = explanation;
    if (shards_open(&execution->shards, filter, err) != ST_OK)
        return err->status;
    request.filter = filter;
    request.snapshot = execution->shards.snapshot;
    plan_make(&request, &execution->arena, &execution->plan);
    execution->work = (struct scan_work){&execution->plan, &execution->global, GATHER_LIMIT};
    return ST_OK;
}

void execution_close(struct execution *execution)
{
    shards_close(&execution->shards);
    gathered_keys_free(&execution->global);
    arena_free(&execution->arena);
    execution->parts_are_ready = false;
}

enum status execution_prepare_parts(struct execution *execution, struct error *err)
{
    if (execution->parts_are_ready)
        return ST_OK;
    execution->parts_are_ready = true;
    explain_parts(execution->explanation, &execution->plan);
    gather_prefetch_patients(&execution->plan, &execution->shards);
    if (execution->plan.access != ACCESS_INDEXES)
        return ST_OK;
    struct view *view = shards_global(&execution->shards);
    struct loader loader;
    loader_start(&loader, execution->filter);
    if (!gather_global(&execution->global, &execution->plan, &loader, view,
                       execution->work.gather_limit))
        execution->plan.access = ACCESS_SCAN;
    explain_tally(execution->explanation, &loader.tally);
    loader_finish(&loader);
    return view_status(view, err) == ST_OK ? loader_status(&loader, err) : err->status;
}

struct sharing {
    struct execution *execution;
    part_consumer consume;
    void *context;
    pthread_mutex_t lock; /* of the explanation */
};

static enum status run_part(void *context, size_t shard, size_t worker, struct error *err)
{
    struct sharing *sharing = context;
    struct execution *execution = sharing->execution;
    struct loader loader;
    struct scan_part part;
    struct error failure;
    loader_start(&loader, execution->filter);
    part_open(&part, &execution->work, &loader, execution->shards.views[shard], NULL);
    enum status st = sharing->consume(sharing->context, worker, &part, err);
    if (part_close(&part, &failure) != ST_OK)
        st = (*err = failure).status;

    pthread_mutex_lock(&sharing->lock);
    explain_tally(execution->explanation, &loader.tally);
    execution->explanation->scanned |= part.access == ACCESS_SCAN;
    pthread_mutex_unlock(&sharing->lock);
    loader_finish(&loader);
    return st;
}

enum status execution_run_parts(struct execution *execution, part_consumer consume, void *context,
                                struct error *err)
{
    struct sharing sharing = {execution, consume, context, PTHREAD_MUTEX_INITIALIZER};
    enum status st = execution_prepare_parts(execution, err);
    if (st == ST_OK && execution->plan.cost > COST_OF_THREADS)
        return thread_share(execution->shards.count, run_part, &sharing, err);
    for (size_t i = 0; st == ST_OK && i < execution->shards.count; i++)
        st = run_part(&sharing, i, 0, err);
    return st;
}
