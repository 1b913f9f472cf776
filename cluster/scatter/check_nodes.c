/* Checking a cluster. The owners check the patients' shards of one snapshot, which gives the
 * figures. Then every node checks the other files that it holds, which gives only problems: its
 * copies as a standby, the catalogue and the audit trail.
 *
 *     CALL_CHECK         ready indexes (scan_wire.h) -> a report, as JSON
 *     CALL_CHECK_COPIES  nothing -> a report, as JSON
 */

#include "cluster/scatter/scan_wire.h"
#include "cluster/scatter/scatter.h"
#include "cluster/scatter/targets.h"
#include "query/check.h"
#include "schema/json.h"

static enum status answer(const struct check_request *request, struct buffer *reply,
                          struct error *err)
{
    json_t *report = NULL;
    if (check_views(request, &report, err) != ST_OK)
        return err->status;
    json_write(reply, report);
    json_decref(report);
    return ST_OK;
}

static enum status check_owned(void *context, const struct peer_request *request,
                               struct buffer *reply, struct error *err)
{
    const struct cluster *cluster = context;
    struct index_set set;
    struct decoder in = decoder_of(request->body);
    ready_indexes_read(cluster->db, &in, &set);
    return answer(&(struct check_request){cluster->db, cluster->give_up, &set,
                                          request->snapshot->views, request->snapshot->count,
                                          false},
                  reply, err);
}

/* A copy may be behind an index's build, so only the indexes that it always has are balanced. */
static enum status check_copies(void *context, const struct peer_request *request,
                                struct buffer *reply, struct error *err)
{
    const struct cluster *cluster = context;
    struct replica *replicas[REPLICAS_MAX];
    struct view *views[REPLICAS_MAX + 1];
    if (view_open(request->store, HOME_GLOBAL, &views[0], err) != ST_OK)
        return err->status;
    struct check_request check = {cluster->db, cluster->give_up, &(struct index_set){0}, views, 1,
                                  true};
    size_t replica_count = replicas_list(request->store, replicas);
    for (size_t i = 0; i < replica_count; i++) {
        uint32_t home = replicas[i]->name.first_home;
        if (home >= PATIENT_HOMES || !peers_owns(request->store, home))
            views[check.count++] = replica_view(replicas[i]); /* empty, if it holds no copy */
    }
    enum status st = answer(&check, reply, err);
    for (size_t i = 0; i < check.count; i++)
        view_close(views[i]);
    return st;
}

void checks_serve(struct cluster *cluster)
{
    peers_serve(cluster->db->store, CALL_CHECK, check_owned, cluster);
    peers_serve(cluster->db->store, CALL_CHECK_COPIES, check_copies, cluster);
}

static enum status add_report(json_t *report, json_t *problems, const struct peer_call *call,
                              struct error *err)
{
    json_t *part = json_loadb((const char *)call->reply.data, call->reply.len, 0, NULL);
    if (!part)
        return error_set(err, ST_DAMAGED, "the report of node %s is malformed", call->node.text);
    const json_t *found = json_object_get(part, "problems");
    for (size_t i = 0; i < json_array_size(found); i++)
        json_array_append_new(problems, json_sprintf("on node %s, %s", call->node.text,
                                                     json_string_value(json_array_get(found, i))));
    for (void *at = json_object_iter(part); at && call->procedure == CALL_CHECK;
         at = json_object_iter_next(part, at)) {
        const char *name = json_object_iter_key(at);
        json_int_t sum = json_integer_value(json_object_get(report, name)) +
                         json_integer_value(json_object_iter_value(at));
        json_object_set_new(report, name, json_integer(sum));
    }
    json_decref(part);
    return ST_OK;
}

/* Closes the targets. */
static enum status add_reports(json_t *report, json_t *problems, struct store *store,
                               struct targets *targets, struct bytes body, struct error *err)
{
    enum status st = targets_call(targets, store, body, err);
    for (size_t i = 0; st == ST_OK && i < targets->calls.count; i++)
        st = add_report(report, problems, &targets->calls.each[i], err);
    targets_close(targets);
    return st;
}

enum status check_nodes(struct database *db, json_t **report, struct error *err)
{
    struct targets targets = {0};
    if (indexes_snapshot(db, &targets.own, &targets.indexes, err) != ST_OK ||
        view_status(snapshot_view(&targets.own, HOME_AUDIT), err) != ST_OK) {
        targets_close(&targets);
        return err->status;
    }
    json_t *problems = json_array();
    struct buffer body = {0};
    *report = json_object();
    ready_indexes_write(targets.indexes, &body);
    targets_of_snapshot(&targets, db->store, &targets.own,
                        &(struct peer_call){.procedure = CALL_CHECK});
    enum status st = add_reports(*report, problems, db->store, &targets, buffer_bytes(&body), err);
    buffer_free(&body);
    if (st == ST_OK) {
        targets.calls =
            peers_calls_to_all(db->store, &(struct peer_call){.procedure = CALL_CHECK_COPIES});
        st = add_reports(*report, problems, db->store, &targets, BYTES_NONE, err);
    }
    json_object_set_new(*report, "problems", problems);
    if (st != ST_OK)
        json_decref(*report);
    return st;
}
