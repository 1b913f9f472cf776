/* balancer.h: the job that samples each shard's load, forecasts it, and carries out the plan.
 * Threads: any. */
#ifndef CLUSTER_BALANCER_H
#define CLUSTER_BALANCER_H
#include <stdatomic.h>

#include "base/buffer.h"
#include "cluster/balance.h"
#include "cluster/forecast.h"
#include "store/load.h"

enum { BALANCER_PERIOD_S = 60, BALANCER_LIMIT_MIB = 256 };

struct balancer_options {
    int64_t period_ms;
    uint64_t limit_bytes; /* of a shard */
    bool only_watch;      /* it samples and plans, but does not act */
};

/* Rewrites give up once `*stopping` is set, which must be done before balancer_free. */
struct balancer *balancer_new(struct store *store, const atomic_bool *stopping);
void balancer_free(struct balancer *balancer);

/* Until this is called, every load is zero. */
MUST_CHECK enum status balancer_start(struct balancer *balancer,
                                      const struct balancer_options *options, struct error *err);

struct shard_survey {
    struct shard_facts facts;
    struct shard_load load;
    struct forecast forecast; /* of reads and writes a second, as of the last period */
};

struct survey {
    struct shard_survey shards[STORE_MAX_SHARDS]; /* the patients', in key order */
    size_t count;
    struct balance_plan plan; /* positions from `count` on are halves that do not exist yet */
};

/* The shards as they are now, and what would be done with them. */
MUST_CHECK enum status balancer_survey(struct balancer *balancer, struct survey **survey,
                                       struct error *err);
void survey_free(struct survey *survey);

/* Appends why, as a clause. */
void balance_explain(const struct balance_action *action, struct buffer *out);

/* Splits in the middle or compacts a shard now, whatever its size, after any rewrite in progress.
 * ST_NOT_FOUND if there is no shard `id`. */
MUST_CHECK enum status balancer_rewrite(struct balancer *balancer, uint32_t id,
                                        enum balance_act act, struct error *err);
#endif
