/* What the catalogue says of imports, for any node to read. */
#include "ingest/import/holders.h"
#include "ingest/import/job.h"
#include "schema/json.h"
#include "store/catalogue.h"
#include "store/hospitals.h"

uint32_t summary_number(const json_t *summary)
{
    return (uint32_t)json_integer_value(json_object_get(summary, "import"));
}

bool summary_was_run(const json_t *summary)
{
    return json_is_false(json_object_get(summary, "dry_run"));
}

bool summary_is_unfinished(const json_t *summary)
{
    return summary_is(summary, "running") || summary_is(summary, "undoing");
}

void summary_mark_if_interrupted(json_t *summary)
{
    if (summary_is_unfinished(summary))
        summary_set_state(summary,
                          summary_is(summary, "running") ? "interrupted" : "undo_interrupted");
}

enum status summary_check_visible(struct store *store, const struct scope *scope,
                                  const json_t *summary, struct error *err)
{
    struct bytes owner = json_bytes(json_object_get(summary, "hospital"));
    struct hospital hospital;
    if (scope_can(scope, CAN_MANAGE))
        return ST_OK;
    if (owner.len && hospitals_resolve(store, owner, &hospital, err) != ST_OK)
        return err->status;
    return owner.len && scope_owns(scope, &hospital.key)
               ? ST_OK
               : error_set(err, ST_NOT_FOUND, "there is no such " IMPORT_KIND);
}

/* The summary was read before the nodes were asked, so the work may have ended in between. */
static enum status bring_up_to_date(struct store *store, const json_t *working, json_t *summary,
                                    struct error *err)
{
    uint32_t number = summary_number(summary);
    if (json_object_set(summary, "progress", working_progress(working, number)) == 0)
        return ST_OK;
    json_t *now = NULL;
    if (catalogue_get(store, IMPORT_KIND, CATALOGUE_NUMBER(number), &now, err) != ST_OK)
        return err->status;
    if (json_equal(now, summary))
        summary_mark_if_interrupted(now);
    json_object_clear(summary);
    json_object_update_new(summary, now);
    return ST_OK;
}

enum status imports_list(struct store *store, const struct scope *scope, json_t **descriptions,
                         struct error *err)
{
    json_t *stored = NULL;
    json_t *working = NULL;
    *descriptions = json_array();
    enum status st = catalogue_list(store, IMPORT_KIND, &stored, err);
    for (size_t i = json_array_size(stored); st == ST_OK && i--;) {
        json_t *summary = json_array_get(stored, i);
        if (summary_is_unfinished(summary) &&
            (working || (st = holders_list_working(store, &working, err)) == ST_OK))
            st = bring_up_to_date(store, working, summary, err);
        if (st == ST_OK && (st = summary_check_visible(store, scope, summary, err)) == ST_OK)
            json_array_append(*descriptions, summary);
        st = st == ST_NOT_FOUND ? ST_OK : st;
    }
    json_decref(working);
    json_decref(stored);
    if (st != ST_OK)
        json_decref(*descriptions);
    return st;
}

enum status imports_find_node(struct store *store, uint32_t number, struct node_name *node,
                              bool *is_listed, struct error *err)
{
    json_t *summary = NULL;
    enum status st = holder_find_other(store, number, node, err);
    if (*node->text && !holder_is_up(store, node))
        *node = (struct node_name){""};
    if (st == ST_OK && store_is_clustered(store))
        st = catalogue_get(store, IMPORT_KIND, CATALOGUE_NUMBER(number), &summary, err);
    *is_listed = summary != NULL;
    json_decref(summary);
    return st == ST_NOT_FOUND ? ST_OK : st;
}
