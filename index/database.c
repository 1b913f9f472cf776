#include "index/database.h"

#include <stdlib.h>

#include "index/datasets.h"
#include "index/indexes.h"
#include "index/statistics.h"
#include "jobs/jobs.h"
#include "records/audit/trail.h"
#include "records/hierarchy.h"
#include "records/survivors.h"

enum status database_open(const struct store_options *options, struct database **db,
                          struct error *err)
{
    struct database *opened = mem_zeroed(1, sizeof *opened);
    opened->schema = schema_open();
    opened->statistics = statistics_new();
    enum status st = store_open(options, &opened->store, err);
    if (st == ST_OK)
        st = audit_open(opened->store, err);
    if (st == ST_OK) {
        statistics_serve(opened->statistics, opened->store);
        st = survivors_open(opened->store, &opened->survivors, err);
    }
    if (st == ST_OK)
        st = hierarchy_cache_open(opened->store, &opened->hierarchy, err);
    if (st == ST_OK)
        st = datasets_watch(opened, err);
    if (st == ST_OK)
        st = jobs_open(opened->store, &opened->jobs, err);
    if (st == ST_OK)
        st = indexes_open(opened, err);
    if (st != ST_OK) {
        database_close(opened);
        return st;
    }
    *db = opened;
    return ST_OK;
}

void database_close(struct database *db)
{
    if (!db)
        return;
    /* Queued writes still keep the indexes up, so those are freed last. */
    jobs_stop(db->jobs);
    store_close(db->store);
    indexes_free(db->indexes);
    jobs_free(db->jobs);
    statistics_free(db->statistics);
    survivors_free(db->survivors);
    hierarchy_cache_free(db->hierarchy);
    schema_close(db->schema);
    free(db);
}
