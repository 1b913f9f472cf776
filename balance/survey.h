/* survey.h: what each node says of its capacity, and of the shards that it owns. Threads: any. */
#ifndef BALANCE_SURVEY_H
#define BALANCE_SURVEY_H
#include "balance/forecast.h"
#include "store/load.h"
#include "store/peers/peers.h"

struct shard_survey {
    struct shard_facts facts;
    uint64_t used_bytes;
    uint64_t operations;      /* reads and writes, by its owner's count */
    struct forecast forecast; /* of those a second, as of the last period */
    double hottest_share;     /* of that period's load, which fell on one home */
    uint32_t median_home;     /* which had half of that load before it */
    size_t node;
};

struct node_survey {
    struct node_name name;
    uint64_t capacity; /* 0 until it has been measured */
    uint64_t free_bytes;
};

struct survey {
    struct shard_survey shards[STORE_MAX_SHARDS]; /* the patients', in key order */
    size_t count;
    bool is_whole; /* every one of them has an owner that answered */
    uint64_t audit_bytes;
    struct node_survey nodes[NODES_MAX];
    size_t node_count;
};

/* The answer to CALL_SURVEY: the node, and then each of its shards. */
void survey_write_node(const struct node_survey *node, struct buffer *out);
void survey_write_shard(const struct shard_survey *shard, struct buffer *out);

/* Asks every node that is up, and for `patience_us` asks again until it is whole. It leaves out the
 * other nodes that fail, so an error is this node's own. The caller frees it. */
MUST_CHECK enum status survey_gather(struct store *store, int64_t patience_us,
                                     struct survey **survey, struct error *err);

/* NULL if it is not there. */
const struct shard_survey *survey_shard(const struct survey *survey, uint32_t id);
const struct node_survey *survey_node(const struct survey *survey, const struct node_name *name);

/* Its capacity, up to 1 for one that is unmeasured or near the greatest, so that the noise
 * of measuring moves no shard. */
double survey_strength(const struct survey *survey, const struct node_survey *node);
#endif
