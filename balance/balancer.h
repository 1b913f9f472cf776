/* balancer.h: the job that samples each shard's load, forecasts it, and carries out the plan.
 *
 * In a cluster every node keeps every shard's forecast, so that neither a move nor a new leader
 * loses it, but only the leader acts. Threads: any.
 */
#ifndef BALANCE_BALANCER_H
#define BALANCE_BALANCER_H
#include <stdatomic.h>

#include "balance/balance.h"
#include "balance/survey.h"
#include "base/buffer.h"

enum { BALANCER_PERIOD_S = 60, BALANCER_LIMIT_MIB = 256 };

struct balancer_options {
    int64_t period_ms;
    uint64_t limit_bytes; /* of a shard */
    bool only_watch;      /* it samples and plans, but does not act */
};

/* What a cluster does for it. On one machine `cluster` is NULL, and the rest is not used. */
struct balancer_nodes {
    struct cluster *cluster;
    bool (*is_settled)(struct cluster *cluster); /* every shard is where the placement has it */
    bool (*takes_shards)(struct cluster *cluster, const struct node_name *node);
    bool (*holds)(struct cluster *cluster, const struct node_name *node, uint32_t id);
    /* `cut` is the first home of the upper half. */
    enum status (*split)(struct cluster *cluster, uint32_t id, uint32_t cut, struct error *err);
    enum status (*move)(struct cluster *cluster, uint32_t id, const struct node_name *node,
                        struct error *err);
};

/* Rewrites give up once `*stopping` is set, which must be done before balancer_free. */
struct balancer *balancer_new(struct store *store, const atomic_bool *stopping);
void balancer_free(struct balancer *balancer);

/* Until this is called, every load is zero. */
MUST_CHECK enum status balancer_start(struct balancer *balancer, struct balancer_nodes nodes,
                                      const struct balancer_options *options, struct error *err);

/* The shards as they are now, wherever they are. The caller frees it. */
MUST_CHECK enum status balancer_survey(struct balancer *balancer, struct survey **survey,
                                       struct error *err);

/* What would be done with them: nothing, unless the survey is whole. Positions are the survey's,
 * and from its `count` on are halves that do not exist yet. */
struct balance_plan balancer_plan(struct balancer *balancer, const struct survey *survey);

/* These two ask no other node. */
struct forecast balancer_forecast(struct balancer *balancer, const struct shard_facts *facts);
uint64_t balancer_capacity(struct balancer *balancer);

/* Appends why, as a clause. */
void balance_explain(const struct balance_action *action, struct buffer *out);

/* Splits in the middle or compacts a shard now, whatever its size, after any rewrite in progress.
 * ST_NOT_FOUND if there is no shard `id`. */
MUST_CHECK enum status balancer_rewrite(struct balancer *balancer, uint32_t id,
                                        enum balance_act act, struct error *err);
#endif
