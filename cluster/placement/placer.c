#include "cluster/placement/placer.h"

#include <stdlib.h>

#include "balance/survey.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "cluster/replication/copy.h"
#include "store/catalogue.h"

enum { SURVEY_US = 1000000 };

/* For a standby that is behind to reach the seal. One that is later still is copied afresh. */
enum { SPENT_STREAM_US = 5000000 };

struct placement_draft *draft_new(struct cluster *cluster)
{
    struct placement_draft *draft = mem_zeroed(1, sizeof *draft);
    cluster_placement(cluster, &draft->before);
    draft->after = draft->before;
    draft->situation.member_count = members_list(&cluster->members, &draft->members);
    draft->situation.members = draft->members;
    draft->situation.watched_since_us = cluster->placer.watched_since_us;
    draft->situation.now_us = clock_steady_us();
    return draft;
}

void draft_free(struct placement_draft *draft)
{
    if (draft)
        free(draft->members);
    free(draft);
}

bool draft_is_changed(const struct placement_draft *draft)
{
    json_t *before = placement_write(&draft->before);
    json_t *after = placement_write(&draft->after);
    bool is_changed = !json_equal(before, after);
    json_decref(before);
    json_decref(after);
    return is_changed;
}

static enum status decide_save(void *context, struct txn *txn, struct error *err)
{
    const struct placement_draft *draft = context;
    json_t *stored = NULL;
    enum status st = catalogue_get_in(txn, PLACEMENT_KIND, PLACEMENT_NAME, &stored, err);
    if (st != ST_OK && st != ST_NOT_FOUND)
        return st;
    json_t *before = placement_write(&draft->before);
    json_t *after = placement_write(&draft->after);
    bool is_current = stored ? json_equal(stored, before) : !draft->before.shard_count;
    if (is_current)
        catalogue_put(txn, PLACEMENT_KIND, PLACEMENT_NAME, after);
    json_decref(stored);
    json_decref(before);
    json_decref(after);
    return is_current ? ST_OK : error_set(err, ST_STALE, "the placement has changed meanwhile");
}

enum status draft_save(struct cluster *cluster, const struct placement_draft *draft,
                       struct error *err)
{
    return draft_is_changed(draft) ? commit_run(cluster->store, decide_save, (void *)draft, err)
                                   : ST_OK;
}

static void found(struct cluster *cluster, struct placement *placement)
{
    struct replica *replicas[REPLICAS_MAX];
    placement->nodes[0] = (struct placed_node){.name = cluster->membership.node};
    placement->node_count = 1;
    placement->shard_count = replicas_list(cluster->store, replicas);
    for (size_t i = 0; i < placement->shard_count; i++)
        placement->shards[i] =
            (struct placed_shard){replicas[i]->name, {cluster->membership.node}, 1};
}

/* A shard that was changing owner, and so is missing, is still about as large as it was. */
static void refresh_survey(struct placer *placer)
{
    struct survey *survey = NULL;
    if (survey_gather(placer->cluster->store, 0, &survey, &(struct error){0}) != ST_OK)
        return;
    for (size_t i = 0; placer->survey && i < placer->survey->count; i++)
        if (!survey->is_whole && survey->count < STORE_MAX_SHARDS &&
            !survey_shard(survey, placer->survey->shards[i].facts.id))
            survey->shards[survey->count++] = placer->survey->shards[i];
    free(placer->survey);
    placer->survey = survey;
    placer->surveyed_us = clock_steady_us();
}

/* The halves of a shard that was split since the survey each get their part of it. */
static struct shard_weight weigh_shard(const struct survey *survey, struct shard_name name)
{
    for (const struct shard_survey *shard = survey->shards; shard < survey->shards + survey->count;
         shard++) {
        const struct shard_facts *facts = &shard->facts;
        if (facts->first_home > name.first_home || facts->last_home < name.last_home)
            continue;
        double part =
            (name.last_home - name.first_home + 1.0) / (facts->last_home - facts->first_home + 1.0);
        return (struct shard_weight){(uint64_t)(part * (double)shard->used_bytes),
                                     part * shard->forecast.next};
    }
    return (struct shard_weight){.bytes = name.first_home == HOME_AUDIT ? survey->audit_bytes : 0};
}

static void weigh(const struct survey *survey, struct placement_draft *draft)
{
    const struct placement *placement = &draft->after;
    for (size_t i = 0; i < placement->shard_count; i++)
        draft->situation.weights[i] = weigh_shard(survey, placement->shards[i].name);
    for (size_t i = 0; i < placement->node_count; i++) {
        const struct node_survey *node = survey_node(survey, &placement->nodes[i].name);
        draft->situation.capacities[i] = node ? survey_strength(survey, node) : 1;
    }
}

static void delete_spent_streams(struct placer *placer, struct placement *placement)
{
    uint32_t last = placement->spent_count ? placement->spent[placement->spent_count - 1] : 0;
    if (last != placer->last_spent) {
        placer->last_spent = last;
        placer->spent_us = clock_steady_us();
    }
    enum status st = ST_OK;
    while (st == ST_OK && placement->spent_count &&
           clock_steady_us() - placer->spent_us > SPENT_STREAM_US) {
        struct shard_name name = {.id = placement->spent[placement->spent_count - 1]};
        struct stream *stream = stream_of_shard(placer->cluster, name);
        struct error err;
        if ((st = stream_delete(stream, &err)) == ST_OK) {
            placement->spent_count--;
        } else {
            log_message(LOG_WARNING, "could not delete the stream of shard %u: %s", name.id,
                        err.message);
            placer->spent_us = clock_steady_us();
        }
        stream_free(stream);
    }
}

static void log_nodes(const struct placement *before, const struct placement *after)
{
    for (size_t i = 0; i < after->node_count; i++) {
        const struct placed_node *node = &after->nodes[i];
        size_t at = placement_node_at(before, &node->name);
        if (at < before->node_count && before->nodes[at].is_away != node->is_away)
            log_message(node->is_away ? LOG_WARNING : LOG_INFO, "node %s is %s", node->name.text,
                        node->is_away ? "down" : "up");
    }
    for (size_t i = 0; i < before->node_count; i++)
        if (placement_node_at(after, &before->nodes[i].name) == after->node_count)
            log_message(LOG_INFO, "forgot node %s, which was drained", before->nodes[i].name.text);
}

static struct placement_draft *draw_up(struct placer *placer)
{
    struct placement_draft *draft = draft_new(placer->cluster);
    if (!draft->before.shard_count)
        found(placer->cluster, &draft->after);
    if (placer->survey)
        weigh(placer->survey, draft);
    arrange(&draft->after, &draft->situation);
    return draft;
}

/* Sizes and loads matter only when something is to change, so only then are the nodes asked. */
static void lead(struct placer *placer)
{
    struct cluster *cluster = placer->cluster;
    struct placement_draft *draft = draw_up(placer);
    if (clock_steady_us() - placer->surveyed_us > SURVEY_US && draft_is_changed(draft)) {
        refresh_survey(placer);
        draft_free(draft);
        draft = draw_up(placer);
    }
    delete_spent_streams(placer, &draft->after);

    /* One that was paused meanwhile would take all the others for dead. */
    struct error err;
    enum status st = peers_is_leader(cluster->store) ? draft_save(cluster, draft, &err) : ST_STALE;
    if (st == ST_OK)
        log_nodes(&draft->before, &draft->after);
    else if (st != ST_STALE && !cluster->leaving)
        log_message(LOG_WARNING, "could not place the shards: %s", err.message);
    draft_free(draft);
}

void placer_tick(void *cluster)
{
    struct placer *placer = &((struct cluster *)cluster)->placer;
    struct store *store = placer->cluster->store;
    int64_t now_us = clock_steady_us();
    if (!peers_is_ready(store) || now_us - placer->ticked_us > NODE_DEATH_US / 2)
        placer->watched_since_us = now_us;
    placer->ticked_us = now_us;
    if (peers_is_leader(store))
        lead(placer);
}
