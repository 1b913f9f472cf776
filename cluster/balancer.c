#include "cluster/balancer.h"

#include <stdlib.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/thread.h"
#include "store/peers/peers.h"
#include "store/rewrite.h"

#define FLOOR_BYTES (8 * MIB)
#define IDLE_LOAD 100.0
#define TOLERANCE 0.1

struct balancer {
    struct store *store;
    const atomic_bool *stopping;
    bool started;
    pthread_t thread;

    pthread_mutex_t lock; /* over the rest */
    pthread_cond_t wake;
    struct balancer_options options;
    struct survey *last; /* as sampled at the end of the last period */
    int64_t last_us;
    uint32_t home_loads[PATIENT_HOMES]; /* in that period */
};

struct balancer *balancer_new(struct store *store, const atomic_bool *stopping)
{
    struct balancer *balancer = mem_zeroed(1, sizeof *balancer);
    balancer->store = store;
    balancer->stopping = stopping;
    balancer->options.limit_bytes = BALANCER_LIMIT_MIB * MIB;
    pthread_mutex_init(&balancer->lock, NULL);
    pthread_cond_init(&balancer->wake, NULL);
    return balancer;
}

void balancer_free(struct balancer *balancer)
{
    if (!balancer)
        return;
    pthread_mutex_lock(&balancer->lock);
    pthread_cond_signal(&balancer->wake);
    pthread_mutex_unlock(&balancer->lock);
    if (balancer->started)
        pthread_join(balancer->thread, NULL);
    survey_free(balancer->last);
    free(balancer);
}

void survey_free(struct survey *survey)
{
    if (survey)
        balance_plan_free(&survey->plan);
    free(survey);
}

/* The shard that this one was in the last period: itself, or one that has since been split. */
static const struct shard_survey *forebear(const struct balancer *balancer,
                                           const struct shard_facts *facts)
{
    for (size_t i = 0; balancer->last && i < balancer->last->count; i++)
        if (balancer->last->shards[i].facts.last_home >= facts->last_home)
            return &balancer->last->shards[i];
    return NULL;
}

static uint64_t load_of_homes(const struct balancer *balancer, const struct shard_facts *facts,
                              uint32_t *hottest)
{
    uint64_t total = 0;
    *hottest = 0;
    for (uint32_t home = facts->first_home; home <= facts->last_home; home++) {
        total += balancer->home_loads[home];
        *hottest = MAX(*hottest, balancer->home_loads[home]);
    }
    return total;
}

/* The caller holds the lock. */
static enum status look(struct balancer *balancer, struct survey **survey, struct error *err)
{
    struct snapshot snapshot;
    enum status st = snapshot_open(balancer->store, &snapshot, err);
    struct survey *seen = mem_zeroed(1, sizeof *seen);
    for (; st == ST_OK && seen->count < snapshot.count; seen->count++) {
        struct view *view = snapshot.views[seen->count];
        struct shard_survey *shard = &seen->shards[seen->count];
        shard->facts = view_facts(view);
        shard->load = view_load(view);
        const struct shard_survey *before = forebear(balancer, &shard->facts);
        if (before)
            shard->forecast =
                forecast_share(before->forecast, before->facts.id == shard->facts.id ? 1 : 0.5);
        st = view_status(view, err);
    }
    snapshot_close(&snapshot);
    if (st != ST_OK)
        survey_free(seen);
    *survey = st == ST_OK ? seen : NULL;
    return st;
}

enum status balancer_survey(struct balancer *balancer, struct survey **survey, struct error *err)
{
    struct balance_shard shards[STORE_MAX_SHARDS];
    pthread_mutex_lock(&balancer->lock);
    enum status st = look(balancer, survey, err);
    for (size_t i = 0; st == ST_OK && i < (*survey)->count; i++) {
        const struct shard_survey *shard = &(*survey)->shards[i];
        uint32_t hottest = 0;
        uint64_t total = load_of_homes(balancer, &shard->facts, &hottest);
        shards[i] = (struct balance_shard){
            .forecast = shard->forecast.next,
            .hottest = shard->forecast.next * hottest / (double)MAX(total, 1),
            .used_bytes = shard->load.used_bytes,
            .file_bytes = shard->facts.bytes,
            .homes = shard->facts.last_home - shard->facts.first_home + 1};
    }
    /* One machine has one writer however many shards it has, so a split helps with load only while
     * scans have fewer shards than cores. Past that, the benchmark shows no gain. */
    struct balance_policy policy = {IDLE_LOAD,
                                    TOLERANCE,
                                    MIN(FLOOR_BYTES, balancer->options.limit_bytes / 4),
                                    balancer->options.limit_bytes,
                                    STORE_MAX_SHARDS,
                                    thread_workers()};
    pthread_mutex_unlock(&balancer->lock);
    if (st == ST_OK)
        (*survey)->plan = balance_plan(shards, (*survey)->count, &(double){1}, 1, &policy);
    return st;
}

static uint64_t operations(const struct shard_survey *shard)
{
    return shard->load.counts[COUNT_READS] + shard->load.counts[COUNT_WRITES];
}

static enum status sample(struct balancer *balancer, struct error *err)
{
    struct survey *now = NULL;
    pthread_mutex_lock(&balancer->lock);
    enum status st = look(balancer, &now, err);
    int64_t now_us = clock_steady_us();
    for (size_t i = 0; now && i < now->count; i++) {
        const struct shard_survey *before = forebear(balancer, &now->shards[i].facts);
        /* A new half has been counted for only part of the period, so it keeps its share. */
        if (before && before->facts.id == now->shards[i].facts.id)
            forecast_observe(&now->shards[i].forecast,
                             1e6 *
                                 (double)(operations(&now->shards[i]) -
                                          MIN(operations(before), operations(&now->shards[i]))) /
                                 (double)(now_us - balancer->last_us));
    }
    if (now) {
        store_take_home_loads(balancer->store, balancer->home_loads);
        survey_free(balancer->last);
        balancer->last = now;
        balancer->last_us = now_us;
    }
    pthread_mutex_unlock(&balancer->lock);
    return st;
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

static uint32_t middle_home(const struct shard_facts *facts)
{
    return facts->first_home + (facts->last_home - facts->first_home + 1) / 2;
}

/* The home that has half of the last period's load before it. */
static uint32_t median_home(struct balancer *balancer, const struct shard_facts *facts)
{
    uint32_t hottest = 0;
    pthread_mutex_lock(&balancer->lock);
    uint64_t total = load_of_homes(balancer, facts, &hottest);
    uint32_t home = facts->first_home;
    for (uint64_t passed = 0; 2 * passed < total && home < facts->last_home;)
        passed += balancer->home_loads[home++];
    pthread_mutex_unlock(&balancer->lock);
    return total ? home : middle_home(facts);
}

/* A rewrite must never be what fills the disk. */
static enum status rewrite(struct balancer *balancer, const struct shard_survey *shard,
                           enum balance_act act, uint32_t cut, struct error *err)
{
    struct statvfs disk;
    if (statvfs(store_folder(balancer->store), &disk) == 0 &&
        (uint64_t)disk.f_bavail * disk.f_frsize < 2 * shard->load.used_bytes)
        return error_set(err, ST_STORAGE_FULL, "could not rewrite shard %u: storage full",
                         shard->facts.id);
    struct rewrite_order order = {
        .home = cut, .splits = act == BALANCE_SPLIT, .abandon = balancer->stopping};
    return store_rewrite(balancer->store, &order, err);
}

enum status balancer_rewrite(struct balancer *balancer, uint32_t id, enum balance_act act,
                             struct error *err)
{
    struct survey *survey = NULL;
    if (balancer_survey(balancer, &survey, err) != ST_OK)
        return err->status;
    enum status st = error_set(err, ST_NOT_FOUND, "there is no such shard");
    for (size_t i = 0; i < survey->count; i++)
        if (survey->shards[i].facts.id == id)
            st = rewrite(balancer, &survey->shards[i], act, middle_home(&survey->shards[i].facts),
                         err);
    survey_free(survey);
    return st;
}

/* One action a period: each pauses checkpoints, and changes what the next should be. */
static enum status act_once(struct balancer *balancer, struct error *err)
{
    struct survey *survey = NULL;
    enum status st = balancer_survey(balancer, &survey, err);
    if (st == ST_OK && survey->plan.action_count) {
        const struct balance_action *action = survey->plan.actions;
        const struct shard_survey *shard = &survey->shards[action->shard];
        uint32_t cut = action->reason == BECAUSE_LOAD ? median_home(balancer, &shard->facts)
                                                      : middle_home(&shard->facts);
        struct buffer why = {0};
        balance_explain(action, &why);
        st = rewrite(balancer, shard, action->act, cut, err);
        if (st == ST_OK)
            log_message(LOG_INFO, "%s shard %u: %s",
                        action->act == BALANCE_SPLIT ? "split" : "compacted", shard->facts.id,
                        buffer_text(&why));
        buffer_free(&why);
    }
    survey_free(survey);
    return st;
}

static void *run(void *argument)
{
    struct balancer *balancer = argument;
    for (;;) {
        pthread_mutex_lock(&balancer->lock);
        if (!*balancer->stopping)
            thread_wait_ms(&balancer->wake, &balancer->lock, balancer->options.period_ms);
        pthread_mutex_unlock(&balancer->lock);
        if (*balancer->stopping)
            return NULL;
        struct error err;
        enum status st = sample(balancer, &err);
        if (st == ST_OK && !balancer->options.only_watch)
            st = act_once(balancer, &err);
        if (st != ST_OK && !*balancer->stopping)
            log_message(LOG_WARNING, "the balancer: %s", err.message);
    }
}

enum status balancer_start(struct balancer *balancer, const struct balancer_options *options,
                           struct error *err)
{
    balancer->options = *options;
    if (store_is_clustered(balancer->store))
        return ST_OK;
    enum status st = sample(balancer, err);
    if (st == ST_OK)
        st = thread_start(&balancer->thread, "balancer", run, balancer, err);
    balancer->started = st == ST_OK;
    return st;
}
