#include "balance/balance.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"

#define NO_SHARD SIZE_MAX

struct node {
    double share; /* of all capacity */
    double load;
    size_t shard_count;
};

struct planning {
    struct balance_plan plan;
    const struct balance_policy *policy;
    struct node *nodes;
    size_t node_count;
    double total_load;
};

static void add_action(struct planning *work, struct balance_action action)
{
    struct balance_plan *plan = &work->plan;
    plan->actions =
        mem_grow(plan->actions, plan->action_count, &plan->action_capacity, sizeof action);
    plan->actions[plan->action_count++] = action;
}

static void put_on_node(struct planning *work, struct balance_shard *shard, size_t node)
{
    shard->node = node;
    work->nodes[node].load += shard->forecast;
    work->nodes[node].shard_count++;
}

static void add_shard(struct planning *work, struct balance_shard shard)
{
    struct balance_plan *plan = &work->plan;
    put_on_node(work, &shard, shard.node);
    plan->shards = mem_grow(plan->shards, plan->shard_count, &plan->shard_capacity, sizeof shard);
    plan->shards[plan->shard_count++] = shard;
}

static double fair_load(const struct planning *work, size_t node)
{
    return work->nodes[node].share * work->total_load;
}

/* With no load to go by, shards are spread by their number. */
static size_t lightest_with(const struct planning *work, double load)
{
    size_t best = 0;
    double lowest = INFINITY;
    for (size_t i = 0; i < work->node_count; i++) {
        const struct node *node = &work->nodes[i];
        double burden = work->total_load > 0 ? node->load + load : (double)node->shard_count + 1;
        if (node->share > 0 && burden / node->share < lowest) {
            lowest = burden / node->share;
            best = i;
        }
    }
    return best;
}

static void split(struct planning *work, size_t at, enum balance_reason reason, double found,
                  double bound)
{
    struct balance_shard *kept = &work->plan.shards[at];
    kept->forecast /= 2;
    kept->used_bytes /= 2;
    kept->file_bytes = kept->used_bytes;
    kept->homes /= 2;
    work->nodes[kept->node].load -= kept->forecast;
    struct balance_shard half = *kept;
    half.node = lightest_with(work, half.forecast);
    add_action(work, (struct balance_action){BALANCE_SPLIT, reason, at, half.node, found, bound});
    add_shard(work, half);
}

static bool may_split(const struct planning *work, const struct balance_shard *shard)
{
    return shard->homes > 1 && work->plan.shard_count < work->policy->most_shards;
}

/* The busiest shard whose load a split would divide, on one node or, with `node_count`, on any. */
static size_t busiest_divisible(const struct planning *work, size_t node)
{
    const struct balance_policy *policy = work->policy;
    size_t best = NO_SHARD;
    for (size_t i = 0; i < work->plan.shard_count; i++) {
        const struct balance_shard *shard = &work->plan.shards[i];
        if ((node == work->node_count || shard->node == node) && may_split(work, shard) &&
            shard->forecast >= policy->idle_load && shard->hottest <= shard->forecast / 2 &&
            shard->used_bytes >= policy->floor_bytes &&
            (best == NO_SHARD || shard->forecast > work->plan.shards[best].forecast))
            best = i;
    }
    return work->plan.shard_count < policy->most_shards_for_load ? best : NO_SHARD;
}

/* The mean is that of the shards as they were. Each split lowers it, and chasing it would not end.
 */
static void split_on_load(struct planning *work)
{
    double bound = 2 * work->total_load / (double)work->plan.shard_count;
    for (size_t at; (at = busiest_divisible(work, work->node_count)) != NO_SHARD &&
                    work->plan.shards[at].forecast > bound;)
        split(work, at, BECAUSE_LOAD, work->plan.shards[at].forecast, bound);
}

static void split_on_size(struct planning *work)
{
    uint64_t limit = work->policy->limit_bytes;
    for (size_t i = 0; i < work->plan.shard_count; i++)
        while (work->plan.shards[i].used_bytes > limit && may_split(work, &work->plan.shards[i]))
            split(work, i, BECAUSE_SIZE, (double)work->plan.shards[i].used_bytes, (double)limit);
}

static void move(struct planning *work, size_t at, size_t to)
{
    struct balance_shard *shard = &work->plan.shards[at];
    struct node *from = &work->nodes[shard->node];
    add_action(work, (struct balance_action){BALANCE_MOVE, BECAUSE_UNFAIR, at, to, from->load,
                                             fair_load(work, shard->node)});
    from->load -= shard->forecast;
    from->shard_count--;
    put_on_node(work, shard, to);
    shard->resting = true;
}

static void empty_spent_nodes(struct planning *work)
{
    for (size_t i = 0; i < work->plan.shard_count; i++)
        if (work->nodes[work->plan.shards[i].node].share <= 0)
            move(work, i, lightest_with(work, work->plan.shards[i].forecast));
}

/* How far a node would be from its fair load with `added`, as a fraction of that. */
static double excess(const struct planning *work, size_t node, double added)
{
    return work->nodes[node].share > 0
               ? (work->nodes[node].load + added) / fair_load(work, node) - 1
               : 0;
}

/* Makes the move to or from `worst` that leaves the two nodes nearest to fair, if any helps. */
static bool relieve_by_move(struct planning *work, size_t worst)
{
    bool sheds = excess(work, worst, 0) > 0;
    double least = fabs(excess(work, worst, 0));
    size_t best = NO_SHARD;
    size_t best_to = 0;
    for (size_t i = 0; i < work->plan.shard_count; i++) {
        const struct balance_shard *shard = &work->plan.shards[i];
        if (shard->resting || (shard->node == worst) != sheds)
            continue;
        size_t to = sheds ? lightest_with(work, shard->forecast) : worst;
        double left = fmax(fabs(excess(work, shard->node, -shard->forecast)),
                           fabs(excess(work, to, shard->forecast)));
        if (to != shard->node && left < least) {
            least = left;
            best = i;
            best_to = to;
        }
    }
    if (best != NO_SHARD)
        move(work, best, best_to);
    return best != NO_SHARD;
}

static bool relieve_by_split(struct planning *work, size_t worst)
{
    size_t at = busiest_divisible(work, excess(work, worst, 0) > 0 ? worst : work->node_count);
    if (at == NO_SHARD || work->plan.shards[at].resting)
        return false;
    size_t node = work->plan.shards[at].node;
    split(work, at, BECAUSE_UNFAIR, work->nodes[node].load, fair_load(work, node));
    return true;
}

/* It ends because no shard moves twice, and their number is bounded. */
static void even_out(struct planning *work)
{
    if (work->total_load < work->policy->idle_load)
        return;
    for (bool relieved = true; relieved;) {
        size_t worst = 0;
        for (size_t i = 1; i < work->node_count; i++)
            if (fabs(excess(work, i, 0)) > fabs(excess(work, worst, 0)))
                worst = i;
        relieved = fabs(excess(work, worst, 0)) > work->policy->tolerance &&
                   (relieve_by_move(work, worst) || relieve_by_split(work, worst));
    }
}

static void compact(struct planning *work)
{
    for (size_t i = 0; i < work->plan.shard_count; i++) {
        struct balance_shard *shard = &work->plan.shards[i];
        uint64_t bound = shard->used_bytes + MAX(shard->used_bytes, work->policy->floor_bytes);
        if (shard->file_bytes <= bound)
            continue;
        add_action(work,
                   (struct balance_action){BALANCE_COMPACT, BECAUSE_FREE_PAGES, i, shard->node,
                                           (double)shard->file_bytes, (double)bound});
        shard->file_bytes = shard->used_bytes;
    }
}

struct balance_plan balance_plan(const struct balance_shard *shards, size_t shard_count,
                                 const double *capacities, size_t node_count,
                                 const struct balance_policy *policy)
{
    struct planning work = {.policy = policy,
                            .nodes = mem_zeroed(node_count, sizeof(struct node)),
                            .node_count = node_count};
    double capacity = 0;
    for (size_t i = 0; i < node_count; i++)
        capacity += capacities[i];
    for (size_t i = 0; i < node_count; i++)
        work.nodes[i].share = capacities[i] / capacity;
    for (size_t i = 0; i < shard_count; i++) {
        add_shard(&work, shards[i]);
        work.total_load += shards[i].forecast;
    }
    empty_spent_nodes(&work);
    split_on_load(&work);
    split_on_size(&work);
    even_out(&work);
    compact(&work);
    free(work.nodes);
    return work.plan;
}

void balance_plan_free(struct balance_plan *plan)
{
    free(plan->actions);
    free(plan->shards);
}
