/* CALL_SURVEY -> capacity | free bytes | for each shard: id | first home | last home | records |
 * bytes | used bytes | operations | load | forecast | hottest share | median home.
 * All are varints, and fractions are in thousandths. */
#include "balance/survey.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/decoder.h"
#include "base/memory.h"

#define FRACTION 1000.0
#define NEARLY_AS_STRONG 0.7

enum { RETRY_US = 50000 };

void survey_write_node(const struct node_survey *node, struct buffer *out)
{
    buffer_add_varint(out, node->capacity);
    buffer_add_varint(out, node->free_bytes);
}

void survey_write_shard(const struct shard_survey *shard, struct buffer *out)
{
    const struct shard_facts *facts = &shard->facts;
    const uint64_t numbers[] = {facts->id,
                                facts->first_home,
                                facts->last_home,
                                facts->records,
                                facts->bytes,
                                shard->used_bytes,
                                shard->operations,
                                (uint64_t)(FRACTION * shard->forecast.observed),
                                (uint64_t)(FRACTION * shard->forecast.next),
                                (uint64_t)(FRACTION * shard->hottest_share),
                                shard->median_home};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        buffer_add_varint(out, numbers[i]);
}

static struct shard_survey read_shard(struct decoder *in)
{
    struct shard_survey shard = {.facts.id = (uint32_t)decode_varint(in)};
    shard.facts.first_home = (uint32_t)decode_varint(in);
    shard.facts.last_home = (uint32_t)decode_varint(in);
    shard.facts.records = decode_varint(in);
    shard.facts.bytes = decode_varint(in);
    shard.used_bytes = decode_varint(in);
    shard.operations = decode_varint(in);
    shard.forecast.observed = (double)decode_varint(in) / FRACTION;
    shard.forecast.next = (double)decode_varint(in) / FRACTION;
    shard.hottest_share = (double)decode_varint(in) / FRACTION;
    shard.median_home = (uint32_t)decode_varint(in);
    return shard;
}

/* Two nodes may each have answered for a shard that was changing owner. */
static void add_answer(struct survey *survey, const struct peer_call *call)
{
    struct decoder in = decoder_of(buffer_bytes(&call->reply));
    struct node_survey *node = &survey->nodes[survey->node_count];
    node->name = call->node;
    node->capacity = decode_varint(&in);
    node->free_bytes = decode_varint(&in);
    while (in.left) {
        struct shard_survey shard = read_shard(&in);
        shard.node = survey->node_count;
        if (shard.facts.first_home == HOME_AUDIT)
            survey->audit_bytes = shard.used_bytes;
        else if (!in.failed && shard.facts.last_home < PATIENT_HOMES &&
                 survey->count < STORE_MAX_SHARDS && !survey_shard(survey, shard.facts.id))
            survey->shards[survey->count++] = shard;
    }
    survey->node_count++;
}

static int compare_homes(const void *a, const void *b)
{
    return (int)((const struct shard_survey *)a)->facts.first_home -
           (int)((const struct shard_survey *)b)->facts.first_home;
}

static bool covers_every_home(const struct survey *survey)
{
    uint32_t next = 0;
    for (size_t i = 0; i < survey->count; next = survey->shards[i++].facts.last_home + 1)
        if (survey->shards[i].facts.first_home != next)
            return false;
    return next == PATIENT_HOMES;
}

static enum status ask(struct store *store, struct survey *survey, struct error *err)
{
    struct peer_calls calls =
        peers_calls_to_all(store, &(struct peer_call){.procedure = CALL_SURVEY, .is_bare = true});
    bool has_failures = peers_call(store, calls.each, calls.count, err) != ST_OK;
    enum status st = ST_OK;
    survey->count = survey->node_count = 0;
    for (struct peer_call *call = calls.each; call < calls.each + calls.count; call++)
        if (!has_failures || call->result.status == ST_OK)
            add_answer(survey, call);
        else if (node_name_equal(&call->node, peers_own_name(store)))
            st = (*err = call->result).status;
    peer_calls_free(&calls);
    qsort(survey->shards, survey->count, sizeof *survey->shards, compare_homes);
    survey->is_whole = covers_every_home(survey);
    return st;
}

enum status survey_gather(struct store *store, int64_t patience_us, struct survey **survey,
                          struct error *err)
{
    int64_t until_us = clock_steady_us() + patience_us;
    *survey = mem_zeroed(1, sizeof **survey);
    enum status st = ST_OK;
    while ((st = ask(store, *survey, err)) == ST_OK && !(*survey)->is_whole &&
           clock_steady_us() < until_us)
        usleep(RETRY_US);
    if (st != ST_OK) {
        free(*survey);
        *survey = NULL;
    }
    return st;
}

const struct shard_survey *survey_shard(const struct survey *survey, uint32_t id)
{
    for (size_t i = 0; i < survey->count; i++)
        if (survey->shards[i].facts.id == id)
            return &survey->shards[i];
    return NULL;
}

const struct node_survey *survey_node(const struct survey *survey, const struct node_name *name)
{
    for (size_t i = 0; i < survey->node_count; i++)
        if (node_name_equal(&survey->nodes[i].name, name))
            return &survey->nodes[i];
    return NULL;
}

double survey_strength(const struct survey *survey, const struct node_survey *node)
{
    uint64_t greatest = 1;
    for (size_t i = 0; i < survey->node_count; i++)
        greatest = MAX(greatest, survey->nodes[i].capacity);
    return node->capacity ? MIN((double)node->capacity / (double)greatest / NEARLY_AS_STRONG, 1)
                          : 1;
}
