#include "balance/balancer.h"

#include <stdlib.h>
#include <sys/statvfs.h>

#include "balance/capacity.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/thread.h"
#include "base/ticker.h"
#include "store/rewrite.h"

#define FLOOR_BYTES (8 * MIB)

/* A shard that is changing owner has no owner for a moment. */
enum { HANDOVER_US = 500000 };

/* In periods: before the next action after a move, and before the same shard's next move. */
enum { PAUSE_PERIODS = 2, REST_PERIODS = 10 };

/* A shard at the end of the last period. */
struct history {
    struct shard_facts facts;
    struct node_name owner;
    uint64_t operations;
    struct forecast forecast;
    unsigned rest_periods;
};

struct balancer {
    struct store *store;
    const atomic_bool *stopping;
    struct balancer_nodes nodes;
    struct ticker ticker;
    unsigned pause_periods; /* this group is the ticker's */
    struct capacity trials;
    _Atomic uint64_t capacity;

    pthread_mutex_t lock; /* over the rest */
    struct balancer_options options;
    struct history past[STORE_MAX_SHARDS];
    size_t past_count;
    int64_t past_us;
    uint32_t home_loads[PATIENT_HOMES]; /* on this node, in that period */
};

/* The shard that this one was in the last period: itself, or one that has since been split. One
 * that is new has a zeroed history. The caller holds the lock. */
static struct history history_of(const struct balancer *balancer, const struct shard_facts *facts)
{
    for (size_t i = 0; i < balancer->past_count; i++) {
        struct history past = balancer->past[i];
        if (past.facts.first_home > facts->first_home || past.facts.last_home < facts->last_home)
            continue;
        past.forecast = forecast_share(past.forecast, past.facts.id == facts->id ? 1 : 0.5);
        return past;
    }
    return (struct history){0};
}

struct forecast balancer_forecast(struct balancer *balancer, const struct shard_facts *facts)
{
    pthread_mutex_lock(&balancer->lock);
    struct forecast forecast = history_of(balancer, facts).forecast;
    pthread_mutex_unlock(&balancer->lock);
    return forecast;
}

uint64_t balancer_capacity(struct balancer *balancer)
{
    return balancer->capacity;
}

static uint32_t middle_home(const struct shard_facts *facts)
{
    return facts->first_home + (facts->last_home - facts->first_home + 1) / 2;
}

/* Where in the shard the last period's load fell. */
static void locate_load(struct balancer *balancer, struct shard_survey *shard)
{
    const struct shard_facts *facts = &shard->facts;
    uint64_t total = 0;
    uint32_t hottest = 0;
    pthread_mutex_lock(&balancer->lock);
    for (uint32_t home = facts->first_home; home <= facts->last_home; home++) {
        total += balancer->home_loads[home];
        hottest = MAX(hottest, balancer->home_loads[home]);
    }
    uint32_t median = facts->first_home;
    for (uint64_t passed = 0; 2 * passed < total && median < facts->last_home;)
        passed += balancer->home_loads[median++];
    pthread_mutex_unlock(&balancer->lock);
    shard->hottest_share = hottest / (double)MAX(total, 1);
    shard->median_home = total ? median : middle_home(facts);
}

static enum status answer_survey(void *context, const struct peer_request *request,
                                 struct buffer *reply, struct error *err)
{
    struct balancer *balancer = context;
    struct statvfs disk;
    struct node_survey node = {.capacity = balancer->capacity, .free_bytes = UINT64_MAX};
    if (statvfs(store_folder(request->store), &disk) == 0)
        node.free_bytes = (uint64_t)disk.f_bavail * disk.f_frsize;
    survey_write_node(&node, reply);

    struct shard_load *loads = NULL;
    size_t count = 0;
    enum status st = store_loads(request->store, &loads, &count, err);
    for (const struct shard_load *load = loads; load < loads + count; load++) {
        struct shard_survey shard = {.facts = load->facts,
                                     .used_bytes = load->used_bytes,
                                     .operations =
                                         load->counts[COUNT_READS] + load->counts[COUNT_WRITES],
                                     .forecast = balancer_forecast(balancer, &load->facts)};
        if (shard.facts.first_home < PATIENT_HOMES)
            locate_load(balancer, &shard);
        survey_write_shard(&shard, reply);
    }
    free(loads);
    return st;
}

struct balancer *balancer_new(struct store *store, const atomic_bool *stopping)
{
    struct balancer *balancer = mem_zeroed(1, sizeof *balancer);
    balancer->store = store;
    balancer->stopping = stopping;
    balancer->options.limit_bytes = BALANCER_LIMIT_MIB * MIB;
    pthread_mutex_init(&balancer->lock, NULL);
    peers_serve(store, CALL_SURVEY, answer_survey, balancer);
    return balancer;
}

void balancer_free(struct balancer *balancer)
{
    if (balancer)
        ticker_stop(&balancer->ticker);
    free(balancer);
}

/* An owner that has only just joined knows less of a shard's past than this node may. */
enum status balancer_survey(struct balancer *balancer, struct survey **survey, struct error *err)
{
    if (survey_gather(balancer->store, HANDOVER_US, survey, err) != ST_OK)
        return err->status;
    for (size_t i = 0; i < (*survey)->count; i++) {
        struct shard_survey *shard = &(*survey)->shards[i];
        struct forecast forecast = balancer_forecast(balancer, &shard->facts);
        if (forecast.started)
            shard->forecast = forecast;
    }
    return ST_OK;
}

/* Returns how many nodes may be given shards. */
static size_t weigh_nodes(struct balancer *balancer, const struct survey *survey,
                          double capacities[NODES_MAX])
{
    const struct balancer_nodes *nodes = &balancer->nodes;
    size_t usable = 0;
    for (size_t i = 0; i < survey->node_count; i++) {
        bool is_usable =
            !nodes->cluster || nodes->takes_shards(nodes->cluster, &survey->nodes[i].name);
        capacities[i] = is_usable ? survey_strength(survey, &survey->nodes[i]) : 0;
        usable += is_usable;
    }
    return usable;
}

struct balance_plan balancer_plan(struct balancer *balancer, const struct survey *survey)
{
    struct balance_shard shards[STORE_MAX_SHARDS];
    double capacities[NODES_MAX];
    size_t usable = weigh_nodes(balancer, survey, capacities);
    if (!usable || !survey->is_whole)
        return (struct balance_plan){0};
    pthread_mutex_lock(&balancer->lock);
    for (size_t i = 0; i < survey->count; i++) {
        const struct shard_survey *shard = &survey->shards[i];
        shards[i] =
            (struct balance_shard){.node = shard->node,
                                   .forecast = shard->forecast.next,
                                   .hottest = shard->forecast.next * shard->hottest_share,
                                   .used_bytes = shard->used_bytes,
                                   .file_bytes = shard->facts.bytes,
                                   .homes = shard->facts.last_home - shard->facts.first_home + 1,
                                   .resting = history_of(balancer, &shard->facts).rest_periods};
    }
    /* One machine has one writer however many shards it has, so a split helps with load only while
     * scans have fewer shards than cores. Past that, the benchmark shows no gain. Several machines
     * can share the halves, and leave room for the splits that size will call for. */
    struct balance_policy policy = {BALANCE_IDLE_LOAD,
                                    BALANCE_TOLERANCE,
                                    MIN(FLOOR_BYTES, balancer->options.limit_bytes / 4),
                                    balancer->options.limit_bytes,
                                    STORE_MAX_SHARDS,
                                    usable > 1 ? STORE_MAX_SHARDS / 2 : thread_workers()};
    pthread_mutex_unlock(&balancer->lock);
    return balance_plan(shards, survey->count, capacities, survey->node_count, &policy);
}

/* A new half, or a new owner, has counted for only part of the period, so the forecast stands. */
static struct history observe(const struct balancer *balancer, const struct shard_survey *shard,
                              const struct node_name *owner, int64_t now_us)
{
    struct history past = history_of(balancer, &shard->facts);
    struct history now = {shard->facts, *owner, shard->operations, past.forecast,
                          past.rest_periods - MIN(past.rest_periods, 1)};
    if (past.facts.id != now.facts.id)
        return now;
    if (!node_name_equal(&past.owner, owner))
        now.rest_periods = REST_PERIODS;
    else if (now.operations >= past.operations)
        forecast_observe(&now.forecast, 1e6 * (double)(now.operations - past.operations) /
                                            (double)(now_us - balancer->past_us));
    return now;
}

static enum status sample(struct balancer *balancer, struct error *err)
{
    struct survey *survey = NULL;
    if (survey_gather(balancer->store, balancer->past_us ? HANDOVER_US : 0, &survey, err) != ST_OK)
        return err->status;
    struct history *now = mem_zeroed(STORE_MAX_SHARDS, sizeof *now);
    int64_t now_us = clock_steady_us();
    pthread_mutex_lock(&balancer->lock);
    for (size_t i = 0; i < survey->count; i++)
        now[i] = observe(balancer, &survey->shards[i], &survey->nodes[survey->shards[i].node].name,
                         now_us);
    memcpy(balancer->past, now, sizeof balancer->past);
    balancer->past_count = survey->count;
    balancer->past_us = now_us;
    store_take_home_loads(balancer->store, balancer->home_loads);
    pthread_mutex_unlock(&balancer->lock);
    free(now);
    free(survey);
    return ST_OK;
}

void balance_explain(const struct balance_action *action, struct buffer *out)
{
    static const char *const clauses[][3] = {
        [BECAUSE_LOAD] = {"its forecast of ", " a second is over ", ", twice the mean"},
        [BECAUSE_SIZE] = {"its ", " bytes are over the limit of ", ""},
        [BECAUSE_UNFAIR] = {"its node has a load of ", " a second against a fair ", ""},
        [BECAUSE_FREE_PAGES] = {"its file of ", " bytes is mostly free pages, being over ", ""},
    };
    const char *const *clause = clauses[action->reason];
    buffer_printf(out, "%s%.0f%s%.0f%s", clause[0], action->found, clause[1], action->bound,
                  clause[2]);
}

/* The node that lacks room for a fresh file of that shard, and as much again; or NULL. A rewrite is
 * made by every holder. */
static const struct node_survey *find_cramped(struct balancer *balancer,
                                              const struct survey *survey,
                                              const struct balance_action *action)
{
    const struct shard_survey *shard = &survey->shards[action->shard];
    uint64_t needed = 2 * shard->used_bytes;
    const struct node_survey *node =
        &survey->nodes[action->act == BALANCE_MOVE ? action->node : shard->node];
    if (node->free_bytes < needed)
        return node;
    if (action->act == BALANCE_MOVE || !balancer->nodes.cluster)
        return NULL;
    for (node = survey->nodes; node < survey->nodes + survey->node_count; node++)
        if (node->free_bytes < needed &&
            balancer->nodes.holds(balancer->nodes.cluster, &node->name, shard->facts.id))
            return node;
    return NULL;
}

/* Neither a rewrite nor a move may be what fills a disk. */
static enum status carry_out(struct balancer *balancer, const struct survey *survey,
                             const struct balance_action *action, struct error *err)
{
    const struct shard_survey *shard = &survey->shards[action->shard];
    const struct node_survey *cramped = find_cramped(balancer, survey, action);
    uint32_t id = shard->facts.id;
    uint32_t cut = action->reason == BECAUSE_LOAD || action->reason == BECAUSE_UNFAIR
                       ? shard->median_home
                       : middle_home(&shard->facts);
    if (cramped)
        return error_set(err, ST_STORAGE_FULL, "could not %s shard %u: storage full%s%s",
                         action->act == BALANCE_MOVE ? "move" : "rewrite", id,
                         balancer->nodes.cluster ? " on node " : "",
                         balancer->nodes.cluster ? cramped->name.text : "");
    if (action->act == BALANCE_MOVE)
        return balancer->nodes.move(balancer->nodes.cluster, id, &survey->nodes[action->node].name,
                                    err);
    if (action->act == BALANCE_SPLIT && balancer->nodes.cluster)
        return balancer->nodes.split(balancer->nodes.cluster, id, cut, err);
    struct rewrite_order order = {
        .home = cut, .splits = action->act == BALANCE_SPLIT, .abandon = balancer->stopping};
    return store_rewrite(balancer->store, &order, err);
}

enum status balancer_rewrite(struct balancer *balancer, uint32_t id, enum balance_act act,
                             struct error *err)
{
    struct survey *survey = NULL;
    if (survey_gather(balancer->store, PEERS_PATIENCE_US, &survey, err) != ST_OK)
        return err->status;
    const struct shard_survey *shard = survey_shard(survey, id);
    enum status st = ST_OK;
    if (shard)
        st = carry_out(balancer, survey,
                       &(struct balance_action){.act = act,
                                                .reason = BECAUSE_SIZE,
                                                .shard = (size_t)(shard - survey->shards)},
                       err);
    else if (survey->is_whole)
        st = error_set(err, ST_NOT_FOUND, "there is no such shard");
    else
        st = error_set(err, ST_UNAVAILABLE, "could not find the shard: some have no owner");
    free(survey);
    return st;
}

static void log_action(const struct survey *survey, const struct balance_action *action)
{
    static const char *const deeds[] = {"split", "moved", "compacted"};
    bool is_move = action->act == BALANCE_MOVE;
    struct buffer why = {0};
    balance_explain(action, &why);
    log_message(LOG_INFO, "%s shard %u%s%s: %s", deeds[action->act],
                survey->shards[action->shard].facts.id, is_move ? " to node " : "",
                is_move ? survey->nodes[action->node].name.text : "", buffer_text(&why));
    buffer_free(&why);
}

/* One action a period: each pauses checkpoints, and changes what the next should be. */
static enum status act_once(struct balancer *balancer, struct error *err)
{
    struct survey *survey = NULL;
    if (balancer_survey(balancer, &survey, err) != ST_OK)
        return err->status;
    struct balance_plan plan = balancer_plan(balancer, survey);
    enum status st = plan.action_count ? carry_out(balancer, survey, plan.actions, err) : ST_OK;
    if (plan.action_count && st == ST_OK) {
        log_action(survey, plan.actions);
        balancer->pause_periods = plan.actions->act == BALANCE_MOVE ? PAUSE_PERIODS : 0;
    }
    balance_plan_free(&plan);
    free(survey);
    return st;
}

/* It keeps out of the way of the cluster's own placing. */
static bool may_act(struct balancer *balancer)
{
    return !balancer->options.only_watch && peers_is_leader(balancer->store) &&
           (!balancer->nodes.cluster || balancer->nodes.is_settled(balancer->nodes.cluster));
}

static void tick(void *context)
{
    struct balancer *balancer = context;
    bool is_first = !balancer->past_us;
    struct error err;
    enum status st = sample(balancer, &err);
    if (balancer->pause_periods)
        balancer->pause_periods--;
    else if (st == ST_OK && !is_first && may_act(balancer))
        st = act_once(balancer, &err);
    if (st == ST_OK && !is_first && balancer->nodes.cluster)
        st = capacity_measure(&balancer->trials, balancer->store, &err);
    balancer->capacity = capacity_rows(&balancer->trials);
    if (st != ST_OK && !*balancer->stopping)
        log_message(LOG_WARNING, "the balancer: %s", err.message);
}

enum status balancer_start(struct balancer *balancer, struct balancer_nodes nodes,
                           const struct balancer_options *options, struct error *err)
{
    pthread_mutex_lock(&balancer->lock);
    balancer->options = *options;
    balancer->nodes = nodes;
    pthread_mutex_unlock(&balancer->lock);
    return ticker_start(&balancer->ticker, "balancer", options->period_ms, tick, balancer, err);
}
