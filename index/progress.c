/* What indexes.h tells of an index: its description, and the end of its build. */
#include "base/thread.h"
#include "index/builder.h"

enum { WAIT_STEP_MS = 100 };

enum status indexes_wait(struct database *db, struct bytes name, const atomic_bool *give_up,
                         struct error *err)
{
    struct indexes *indexes = db->indexes;
    for (const struct kept *kept; (kept = kept_named(indexes, name));) {
        bool was_ready = kept->state == INDEX_READY;
        struct build_report report = builder_report(indexes->builder, kept);
        if (was_ready)
            return ST_OK;
        if (kept->state == INDEX_BUILDING && report.failure.status != ST_OK) {
            *err = report.failure;
            return report.is_given_up ? err->status
                                      : error_hint(err, "The build will go on when it can.");
        }
        if (*give_up)
            return error_set(err, ST_BUSY,
                             "the server is stopping, and will go on building the index");
        pthread_mutex_lock(&indexes->lock);
        if (kept->state == INDEX_BUILDING)
            thread_wait_ms(&indexes->changed, &indexes->lock, WAIT_STEP_MS);
        pthread_mutex_unlock(&indexes->lock);
    }
    return index_not_found(name, err);
}

static json_t *describe(struct indexes *indexes, const struct kept *kept)
{
    enum index_state state = kept->state;
    struct build_report report = state == INDEX_READY ? (struct build_report){.percent = 100}
                                                      : builder_report(indexes->builder, kept);
    json_t *description = json_deep_copy(kept->spec);
    json_object_set_new(description, "state",
                        json_string(report.is_given_up ? "failed" : index_state_names[state]));
    json_object_set_new(description, "progress", json_integer(report.percent));
    if (report.failure.status != ST_OK)
        json_object_set_new(description, "error", json_string(report.failure.message));
    return description;
}

static json_t *describe_built_in(void)
{
    return json_pack("{s:s, s:n, s:s, s:[s,s], s:[s,s], s:s, s:i, s:b}", "name", BUILT_IN_INDEX,
                     "item", "kind", "local", "columns", "hospital", "time", "include", "systolic",
                     "diastolic", "state", "ready", "progress", 100, "built_in", true);
}

json_t *indexes_list(struct database *db)
{
    json_t *list = json_pack("[o]", describe_built_in());
    const struct index_set *set = indexes_now(db);
    for (size_t i = 0; i < set->count; i++) {
        const struct kept *kept = kept_named(db->indexes, bytes_of(set->all[i]->name));
        if (kept)
            json_array_append_new(list, describe(db->indexes, kept));
    }
    return list;
}

enum status indexes_describe(struct database *db, struct bytes name, json_t **description,
                             struct error *err)
{
    const struct kept *kept = kept_named(db->indexes, name);
    *description = kept                             ? describe(db->indexes, kept)
                   : bytes_is(name, BUILT_IN_INDEX) ? describe_built_in()
                                                    : NULL;
    return *description ? ST_OK : index_not_found(name, err);
}
