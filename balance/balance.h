/* balance.h: which shards to split, move or compact. A pure function from samples to actions.
 *
 *   1. Split a shard whose forecast is over twice the mean, giving each half of it; repeat.
 *   2. Split any that is over the size limit.
 *   3. A node's fair load is the total times its share of all capacity. Of a split shard, one half
 *      stays, and the other goes to the node that is then lowest against its fair load.
 *   4. Move shards from the node furthest over its fair load to the one furthest under, until all
 *      are within the tolerance; split a shard if all are too large to help.
 *   5. Compact a shard whose file is mostly free pages.
 */
#ifndef BALANCE_BALANCE_H
#define BALANCE_BALANCE_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Loads are in reads and writes a second. These two are what a server's policy has. */
#define BALANCE_IDLE_LOAD 100.0
#define BALANCE_TOLERANCE 0.1

struct balance_shard {
    size_t node;
    double forecast;
    double hottest; /* the part of it that falls on one home, which no split can divide */
    uint64_t used_bytes, file_bytes;
    uint32_t homes;
    bool resting; /* moved too lately to move again */
};

struct balance_policy {
    double idle_load;     /* a shard below this is never split or moved for its load */
    double tolerance;     /* as a fraction of a node's fair load */
    uint64_t floor_bytes; /* a smaller shard is not split, nor a smaller waste compacted */
    uint64_t limit_bytes;
    size_t most_shards;
    size_t most_shards_for_load; /* past this count, only size splits */
};

enum balance_act { BALANCE_SPLIT, BALANCE_MOVE, BALANCE_COMPACT };
enum balance_reason { BECAUSE_LOAD, BECAUSE_SIZE, BECAUSE_UNFAIR, BECAUSE_FREE_PAGES };

/* A split leaves one half in the shard's position, and puts the other after all the shards. */
struct balance_action {
    enum balance_act act;
    enum balance_reason reason;
    size_t shard;
    size_t node;         /* where it, or its new half, goes */
    double found, bound; /* the figure that gives the reason, and what it is over */
};

struct balance_plan {
    struct balance_action *actions; /* in order */
    size_t action_count, action_capacity;
    struct balance_shard *shards; /* as they would then stand */
    size_t shard_count, shard_capacity;
};

/* `capacities` has each node's, in any one unit. A node of capacity 0 is emptied; at least one must
 * have some. */
struct balance_plan balance_plan(const struct balance_shard *shards, size_t shard_count,
                                 const double *capacities, size_t node_count,
                                 const struct balance_policy *policy);
void balance_plan_free(struct balance_plan *plan);
#endif
