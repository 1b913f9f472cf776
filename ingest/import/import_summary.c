/* What the catalogue says of imports, for any node to read. */
#include "ingest/import/held.h"
#include "schema/json.h"
#include "store/catalogue.h"

bool summary_is(const json_t *summary, const char *state)
{
    return bytes_is(json_bytes(json_object_get(summary, "state")), state);
}

void summary_set_state(json_t *summary, const char *state)
{
    json_object_set_new(summary, "state", json_string(state));
}

void summary_set_time(const struct store *store, json_t *object, const char *name)
{
    json_object_set_new(object, name, job_time_json(store, clock_now_ms()));
}

uint32_t summary_number(const json_t *summary)
{
    return (uint32_t)json_integer_value(json_object_get(summary, "import"));
}

uint32_t summary_job(const json_t *summary)
{
    return (uint32_t)json_integer_value(json_object_get(summary, "job"));
}

bool summary_was_run(const json_t *summary)
{
    return json_is_false(json_object_get(summary, "dry_run"));
}

bool summary_is_unfinished(const json_t *summary)
{
    return summary_is(summary, "running") || summary_is(summary, "undoing");
}

enum status summary_follow_job(struct database *db, json_t *summary, struct error *err)
{
    if (!summary_is_unfinished(summary) || jobs_is_active(db->jobs, summary_job(summary)))
        return ST_OK;
    json_t *now = NULL; /* the job may have ended since the summary was read */
    if (catalogue_get(db->store, IMPORT_KIND, CATALOGUE_NUMBER(summary_number(summary)), &now,
                      err) != ST_OK)
        return err->status;
    if (json_equal(now, summary))
        summary_set_state(now, summary_is(now, "running") ? "interrupted" : "undo_interrupted");
    json_object_clear(summary);
    json_object_update_new(summary, now);
    return ST_OK;
}

enum status imports_list(struct database *db, const struct scope *scope, json_t **descriptions,
                         struct error *err)
{
    json_t *stored = NULL;
    *descriptions = json_array();
    enum status st = catalogue_list(db->store, IMPORT_KIND, &stored, err);
    for (size_t i = json_array_size(stored); st == ST_OK && i--;) {
        json_t *summary = json_array_get(stored, i);
        if (!job_is_visible(db->store, scope, summary) ||
            (st = summary_follow_job(db, summary, err)) != ST_OK)
            continue;
        if (summary_is_unfinished(summary))
            json_object_set_new(summary, "progress", jobs_progress(db->jobs, summary_job(summary)));
        json_array_append(*descriptions, summary);
    }
    json_decref(stored);
    if (st != ST_OK)
        json_decref(*descriptions);
    return st;
}

enum status import_find_standing(struct store *store, const struct scope *scope, uint32_t number,
                                 json_t **summary, struct error *err)
{
    enum status st = catalogue_get(store, IMPORT_KIND, CATALOGUE_NUMBER(number), summary, err);
    if (st == ST_OK &&
        (summary_is(*summary, "undone") || !job_is_visible(store, scope, *summary))) {
        json_decref(*summary);
        *summary = NULL;
    }
    return st == ST_NOT_FOUND ? ST_OK : st;
}

enum status import_is_undone(struct txn *txn, uint32_t number, bool *is_undone, struct error *err)
{
    json_t *summary = NULL;
    enum status st = catalogue_get_in(txn, IMPORT_KIND, CATALOGUE_NUMBER(number), &summary, err);
    *is_undone = json_object_get(summary, "undo");
    json_decref(summary);
    return st == ST_NOT_FOUND ? ST_OK : st;
}
