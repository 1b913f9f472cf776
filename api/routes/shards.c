#include "api/routes/shards.h"

#include <math.h>
#include <stdlib.h>

#include "api/params.h"
#include "api/routes.h"
#include "balance/balancer.h"
#include "cluster/cluster.h"
#include "jobs/jobs.h"
#include "schema/dataset.h"
#include "store/rewrite.h"

static json_t *rate(double per_second)
{
    return json_real(round(per_second * 10) / 10);
}

static json_t *describe_shard(const struct survey *survey, const struct shard_survey *shard)
{
    const struct shard_facts *facts = &shard->facts;
    return json_pack(
        "{sI sI sI sI so so ss so so}", "id", (json_int_t)facts->id, "records",
        (json_int_t)facts->records, "bytes", (json_int_t)facts->bytes, "used_bytes",
        (json_int_t)shard->used_bytes, "load", rate(shard->forecast.observed), "forecast",
        rate(shard->forecast.next), "node", survey->nodes[shard->node].name.text, "first",
        json_sprintf("%04x", facts->first_home), "last", json_sprintf("%04x", facts->last_home));
}

static json_t *describe_unowned(struct shard_name name)
{
    return json_pack("{sI sn sn sn sn sn sn so so}", "id", (json_int_t)name.id, "records", "bytes",
                     "used_bytes", "load", "forecast", "node", "first",
                     json_sprintf("%04x", name.first_home), "last",
                     json_sprintf("%04x", name.last_home));
}

/* Adds to `row` who holds the shard besides its owner, and what is becoming of it. */
static json_t *with_holders(json_t *row, const struct cluster_status *status,
                            const struct shard_status *shard)
{
    static const char *const states[] = {"copying", "behind", "ready", "ready"};
    const char *owner = json_string_value(json_object_get(row, "node"));
    json_t *standbys = json_array();
    for (const struct standby_status *copy = shard->copies;
         copy < shard->copies + shard->copy_count; copy++) {
        const struct node_status *node = &status->nodes[copy->node];
        bool has_lag = copy->role != COPY_NONE && shard->owner;
        if (!owner || strcmp(owner, node->name.text) != 0)
            json_array_append_new(standbys,
                                  json_pack("{ss ss so?}", "node", node->name.text, "state",
                                            node->is_up ? states[copy->role] : "down", "lag",
                                            has_lag ? json_integer((json_int_t)copy->lag) : NULL));
    }
    bool is_moving = owner && shard->wanted && strcmp(owner, shard->wanted->name.text) != 0;
    const char *state = shard->is_splitting  ? "splitting"
                        : !owner             ? "no_owner"
                        : is_moving          ? "moving"
                        : shard->has_standby ? "ok"
                                             : "no_standby";
    json_object_set_new(row, "standbys", standbys);
    json_object_set_new(row, "state", json_string(state));
    return row;
}

static json_t *describe_node(const struct cluster_status *status, size_t at,
                             const struct survey *survey)
{
    const struct node_status *node = &status->nodes[at];
    const struct node_survey *surveyed = survey_node(survey, &node->name);
    uint64_t bytes = 0;
    double load = 0;
    for (const struct shard_status *shard = status->shards;
         shard < status->shards + status->shard_count; shard++) {
        const struct shard_survey *seen = survey_shard(survey, shard->name.id);
        bool holds = shard->owner == node;
        for (size_t i = 0; i < shard->copy_count; i++)
            holds |= shard->copies[i].node == at;
        bytes += seen && holds ? seen->facts.bytes : 0;
        load += seen && shard->owner == node ? seen->forecast.observed : 0;
    }
    bool is_measured = surveyed && surveyed->capacity;
    return json_pack("{ss sb sb sb sb sb sI sI sI so so?}", "name", node->name.text, "up",
                     node->is_up, "ready", node->is_ready, "leader", node->is_leader, "draining",
                     node->is_draining, "drained", node->is_draining && node->is_empty, "owned",
                     (json_int_t)node->owned, "held", (json_int_t)node->held, "bytes",
                     (json_int_t)bytes, "load", rate(load), "capacity",
                     is_measured ? json_integer((json_int_t)surveyed->capacity) : NULL);
}

/* The shards are the placement's, so that one without an owner is there too. It is settled only if
 * the survey agrees, since the status may be half a second old. */
static json_t *describe_cluster(struct cluster *cluster, const struct survey *survey)
{
    struct cluster_status *status = cluster_status(cluster);
    json_t *shards = json_array();
    json_t *nodes = json_array();
    json_t *audit = NULL;
    bool is_settled = status->is_settled;
    for (const struct shard_status *shard = status->shards;
         shard < status->shards + status->shard_count; shard++) {
        const char *owner = shard->owner ? shard->owner->name.text : NULL;
        if (shard->name.first_home == HOME_AUDIT) {
            audit = with_holders(json_pack("{ss?}", "node", owner), status, shard);
            continue;
        }
        const struct shard_survey *seen = survey_shard(survey, shard->name.id);
        is_settled &= seen && owner && !strcmp(owner, survey->nodes[seen->node].name.text);
        json_t *row = seen ? describe_shard(survey, seen) : describe_unowned(shard->name);
        json_array_append_new(shards, with_holders(row, status, shard));
    }
    for (size_t i = 0; i < status->node_count; i++)
        json_array_append_new(nodes, describe_node(status, i, survey));
    free(status);
    return json_pack("{so so* so sb}", "shards", shards, "audit", audit, "nodes", nodes, "settled",
                     is_settled);
}

static json_t *describe_machine(const struct survey *survey)
{
    json_t *shards = json_array();
    for (size_t i = 0; i < survey->count; i++)
        json_array_append_new(shards, describe_shard(survey, &survey->shards[i]));
    return json_pack("{so}", "shards", shards);
}

/* What the plan does to halves that do not exist yet is left for a later one to say. */
static json_t *describe_plan(struct balancer *balancer, const struct survey *survey)
{
    static const char *const acts[] = {"split", "move", "compact"};
    struct balance_plan plan = balancer_plan(balancer, survey);
    json_t *steps = json_array();
    bool named[STORE_MAX_SHARDS] = {false};
    for (size_t i = 0; i < plan.action_count; i++) {
        const struct balance_action *action = &plan.actions[i];
        if (action->shard >= survey->count || named[action->shard])
            continue;
        named[action->shard] = true;
        struct buffer why = {0};
        balance_explain(action, &why);
        const char *to = action->act == BALANCE_MOVE ? survey->nodes[action->node].name.text : NULL;
        json_array_append_new(steps,
                              json_pack("{ss sI ss* ss}", "action", acts[action->act], "shard",
                                        (json_int_t)survey->shards[action->shard].facts.id, "node",
                                        to, "reason", buffer_text(&why)));
        buffer_free(&why);
    }
    balance_plan_free(&plan);
    return steps;
}

enum status shards_get(struct request *request, struct error *err)
{
    struct api *api = request->api;
    struct survey *survey = NULL;
    if (balancer_survey(api->balancer, &survey, err) != ST_OK)
        return err->status;
    json_t *reply =
        api->cluster ? describe_cluster(api->cluster, survey) : describe_machine(survey);
    json_object_set_new(reply, "plan", describe_plan(api->balancer, survey));
    free(survey);
    return response_json(request, reply);
}

static enum status name_node(struct request *request, struct bytes text, struct node_name *node,
                             struct error *err)
{
    *node = node_name_of(text);
    if (!request->api->cluster) {
        error_set(err, ST_CONFLICT, "there are no nodes, since this is not a cluster");
        return error_hint(err, "Start each node with suifang serve --nats URL --node NAME.");
    }
    return strlen(node->text) == text.len ? ST_OK
                                          : error_set(err, ST_NOT_FOUND, "there is no such node");
}

enum status shard_move_post(struct request *request, struct error *err)
{
    struct api *api = request->api;
    struct bytes name = param_text(request, "node");
    struct node_name node;
    uint32_t id = 0;
    if (!name.len)
        return request_refuse(request, err, ST_BAD_REQUEST, "node", "say which node it goes to");
    if (param_number_of("shard", request->path_params[0], &id, err) != ST_OK ||
        name_node(request, name, &node, err) != ST_OK ||
        cluster_move_shard(api->cluster, id, &node, err) != ST_OK)
        return err->status;
    return shards_get(request, err);
}

static enum status drain(struct request *request, bool drains, struct error *err)
{
    struct api *api = request->api;
    struct node_name node;
    bool waits = drains;
    if (param_boolean(request, "wait", &waits, err) != ST_OK ||
        name_node(request, request->path_params[0], &node, err) != ST_OK ||
        cluster_drain_node(api->cluster, &node, drains, waits, err) != ST_OK)
        return err->status;
    return shards_get(request, err);
}

enum status node_drain_post(struct request *request, struct error *err)
{
    return drain(request, true, err);
}

enum status node_drain_delete(struct request *request, struct error *err)
{
    return drain(request, false, err);
}

/* A shard that has gone was split meanwhile, which compacts too, or by this job before a crash. */
static enum status rewrite_shard(struct api *api, struct job *job, uint32_t id,
                                 enum balance_act act, bool may_be_gone, struct error *err)
{
    if (progress_check(job_progress(job), err) != ST_OK)
        return err->status;
    enum status st = balancer_rewrite(api->balancer, id, act, err);
    job_progress(job)->done++;
    return st == ST_NOT_FOUND && may_be_gone ? ST_OK : st;
}

/* The cursor is the first home that is yet to be compacted. */
static enum status compact_all(struct api *api, struct job *job, struct error *err)
{
    struct progress *progress = job_progress(job);
    struct survey *survey = NULL;
    enum status st = survey_gather(api->db->store, PEERS_PATIENCE_US, &survey, err);
    if (st == ST_OK && !survey->is_whole)
        st = error_set(err, ST_UNAVAILABLE, "could not compact the shards: some have no owner");
    for (size_t i = 0; st == ST_OK && i < survey->count; i++) {
        const struct shard_facts *facts = &survey->shards[i].facts;
        progress->total = survey->count;
        progress->done = i;
        if (facts->last_home < json_integer_value(job_cursor(job)))
            continue;
        json_t *cursor = json_integer(facts->last_home + 1);
        st = rewrite_shard(api, job, facts->id, BALANCE_COMPACT, true, err);
        if (st == ST_OK)
            st = job_save_cursor(job, cursor, err);
        json_decref(cursor);
    }
    free(survey);
    for (uint32_t home = PATIENT_HOMES; st == ST_OK && home < HOME_END; home++)
        st = store_rewrite(api->db->store,
                           &(struct rewrite_order){.home = home, .abandon = &progress->cancelled},
                           err);
    return st;
}

/* Its terms are {shard, splits}, or nothing for a compaction of every shard. */
static enum status run_rewrite(void *api, struct job *job, struct error *err)
{
    const json_t *shard = json_object_get(job_terms(job), "shard");
    if (!shard)
        return compact_all(api, job, err);
    bool splits = json_is_true(json_object_get(job_terms(job), "splits"));
    return rewrite_shard(api, job, (uint32_t)json_integer_value(shard),
                         splits ? BALANCE_SPLIT : BALANCE_COMPACT, job_is_resumed(job), err);
}

void rewrites_serve(struct api *api)
{
    jobs_serve(api->db->jobs, JOB_SPLIT, run_rewrite, api);
    jobs_serve(api->db->jobs, JOB_COMPACTION, run_rewrite, api);
}

static enum status rewrite_one(struct request *request, enum job_kind kind, struct error *err)
{
    uint32_t id = 0;
    if (param_number_of("shard", request->path_params[0], &id, err) != ST_OK)
        return err->status;
    json_t *terms = json_pack("{sI sb}", "shard", (json_int_t)id, "splits", kind == JOB_SPLIT);
    struct job_order order = {kind, request->scope.author,
                              .subject = arena_printf(&request->arena, "%u", id), .terms = terms};
    enum status st = jobs_run(request->db->jobs, &order, err);
    json_decref(terms);
    return st == ST_OK ? shards_get(request, err) : st;
}

enum status shard_split_post(struct request *request, struct error *err)
{
    return rewrite_one(request, JOB_SPLIT, err);
}

enum status shard_compact_post(struct request *request, struct error *err)
{
    return rewrite_one(request, JOB_COMPACTION, err);
}

enum status shards_compact_post(struct request *request, struct error *err)
{
    struct job_order order = {JOB_COMPACTION, .author = request->scope.author};
    return jobs_run(request->db->jobs, &order, err) == ST_OK ? shards_get(request, err)
                                                             : err->status;
}

enum status compression_get(struct request *request, struct error *err)
{
    (void)err;
    json_t *items = json_array();
    for (const struct dataset *item = NULL; (item = schema_next(request->db->schema, item));) {
        enum compression codec = store_compression(request->db->store, item->number);
        json_array_append_new(
            items, json_pack("{ss ss}", "item", item->name, "codec", compression_name(codec)));
    }
    return response_json(request, json_pack("{so}", "items", items));
}

enum status compression_put(struct request *request, struct error *err)
{
    const struct dataset *item = schema_find(request->db->schema, request->path_params[0]);
    if (!item)
        return error_set(err, ST_NOT_FOUND, "there is no such item");
    json_t *body = NULL;
    const char *name = "";
    if (body_object(request, "codec", &body, err) != ST_OK ||
        member_text(request, body, "codec", &name, err) != ST_OK)
        return err->status;
    enum compression codec = 0;
    while (codec < COMPRESSION_COUNT && strcmp(name, compression_name(codec)) != 0)
        codec++;
    if (codec == COMPRESSION_COUNT)
        return request_refuse(request, err, ST_BAD_REQUEST, "codec",
                              "codec must be none, lz4 or zstd");
    if (store_set_compression(request->db->store, item->number, codec, err) != ST_OK)
        return err->status;
    return compression_get(request, err);
}
