#include <math.h>

#include "api/api.h"
#include "api/params.h"
#include "api/routes.h"
#include "cluster/balancer.h"
#include "schema/dataset.h"
#include "store/rewrite.h"

static json_t *rate(double per_second)
{
    return json_real(round(per_second * 10) / 10);
}

static json_t *describe_shard(const struct shard_survey *shard)
{
    const struct shard_facts *facts = &shard->facts;
    return json_pack("{sI sI sI sI so so ss so so}", "id", (json_int_t)facts->id, "records",
                     (json_int_t)facts->records, "bytes", (json_int_t)facts->bytes, "used_bytes",
                     (json_int_t)shard->load.used_bytes, "load", rate(shard->forecast.observed),
                     "forecast", rate(shard->forecast.next), "node", "local", "first",
                     json_sprintf("%04x", facts->first_home), "last",
                     json_sprintf("%04x", facts->last_home));
}

/* What the plan does to halves that do not exist yet is left for a later one to say. */
static json_t *describe_plan(const struct survey *survey)
{
    static const char *const acts[] = {"split", "move", "compact"};
    json_t *plan = json_array();
    bool named[STORE_MAX_SHARDS] = {false};
    for (size_t i = 0; i < survey->plan.action_count; i++) {
        const struct balance_action *action = &survey->plan.actions[i];
        if (action->shard >= survey->count || named[action->shard])
            continue;
        named[action->shard] = true;
        struct buffer why = {0};
        balance_explain(action, &why);
        json_array_append_new(plan, json_pack("{ss sI ss}", "action", acts[action->act], "shard",
                                              (json_int_t)survey->shards[action->shard].facts.id,
                                              "reason", buffer_text(&why)));
        buffer_free(&why);
    }
    return plan;
}

enum status shards_get(struct request *request, struct error *err)
{
    struct survey *survey = NULL;
    if (balancer_survey(request->api->balancer, &survey, err) != ST_OK)
        return err->status;
    json_t *shards = json_array();
    for (size_t i = 0; i < survey->count; i++)
        json_array_append_new(shards, describe_shard(&survey->shards[i]));
    json_t *reply = json_pack("{so so}", "shards", shards, "plan", describe_plan(survey));
    survey_free(survey);
    return response_json(request, reply);
}

static enum status rewrite_one(struct request *request, enum balance_act act, struct error *err)
{
    uint32_t id = 0;
    if (param_number_of("shard", request->path_params[0], &id, err) != ST_OK ||
        balancer_rewrite(request->api->balancer, id, act, err) != ST_OK)
        return err->status;
    return shards_get(request, err);
}

enum status shard_split_post(struct request *request, struct error *err)
{
    return rewrite_one(request, BALANCE_SPLIT, err);
}

enum status shard_compact_post(struct request *request, struct error *err)
{
    return rewrite_one(request, BALANCE_COMPACT, err);
}

enum status shards_compact_post(struct request *request, struct error *err)
{
    struct survey *survey = NULL;
    enum status st = balancer_survey(request->api->balancer, &survey, err);
    for (size_t i = 0; st == ST_OK && i < survey->count; i++) {
        st = balancer_rewrite(request->api->balancer, survey->shards[i].facts.id, BALANCE_COMPACT,
                              err);
        if (st == ST_NOT_FOUND) /* split meanwhile, which compacts too */
            st = ST_OK;
    }
    survey_free(survey);
    for (uint32_t home = PATIENT_HOMES; st == ST_OK && home < HOME_END; home++)
        st = store_rewrite(
            request->db->store,
            &(struct rewrite_order){.home = home, .abandon = &request->api->stopping}, err);
    return st == ST_OK ? shards_get(request, err) : st;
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
