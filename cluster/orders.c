#include "cluster/orders.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "cluster/placer.h"
#include "cluster/roster.h"

enum { POLL_US = 20000, GIVING_S = 30, CARRYING_OUT_S = 600 };

struct order {
    struct cluster *cluster;
    const atomic_bool *stopping;
    uint32_t id, cut;
    const struct node_name *node;
    bool drains;
};

/* May change the draft. ST_BUSY, saying why, to be called again. */
typedef enum status (*order_step)(const struct order *order, struct draft *draft,
                                  struct error *err);

static enum status persist(const struct order *order, order_step step, int64_t patience_s,
                           struct error *err)
{
    for (int64_t until_us = clock_steady_us() + patience_s * 1000000;; usleep(POLL_US)) {
        struct draft *draft = draft_new(order->cluster);
        enum status st = step(order, draft, err);
        if (st == ST_OK)
            st = draft_save(order->cluster, draft, err);
        draft_free(draft);
        if (st != ST_BUSY && st != ST_STALE)
            return st;
        if (*order->stopping || clock_steady_us() > until_us) {
            err->status = ST_BUSY;
            return error_hint(err, "See how it stands with suifang shards.");
        }
    }
}

static enum status find_shard(const struct order *order, struct draft *draft,
                              struct placed_shard **shard, struct error *err)
{
    size_t at = placement_shard_at(&draft->after, order->id);
    *shard = &draft->after.shards[at];
    return at < draft->after.shard_count ? ST_OK
                                         : error_set(err, ST_NOT_FOUND, "there is no such shard");
}

static enum status find_node(const struct order *order, struct draft *draft,
                             struct placed_node **node, struct error *err)
{
    size_t at = placement_node_at(&draft->after, order->node);
    *node = &draft->after.nodes[at];
    if (at < draft->after.node_count)
        return ST_OK;
    error_set(err, ST_NOT_FOUND, "there is no such node");
    return error_hint(err, "See their names with suifang shards.");
}

static bool is_up(const struct draft *draft, const struct node_name *node)
{
    const struct member *member = situation_member(&draft->situation, node);
    return member && member_was_up(member, draft->situation.now_us);
}

/* A half's id is higher than any before it, so the highest is always in use, and none recurs. */
static enum status give_split(const struct order *order, struct draft *draft, struct error *err)
{
    struct placement *placement = &draft->after;
    struct placed_shard *shard = NULL;
    if (find_shard(order, draft, &shard, err) != ST_OK)
        return err->status;
    if (placement->shard_count == REPLICAS_MAX)
        return error_set(err, ST_CONFLICT, "cannot split shard %u: there are %d shards already",
                         order->id, STORE_MAX_SHARDS);
    if (order->cut <= shard->name.first_home || order->cut > shard->name.last_home)
        return error_set(err, ST_CONFLICT, "cannot split shard %u any further", order->id);
    if (placement->split.shard || !arrange_is_obeyed(placement, &draft->situation, shard))
        return error_set(err, ST_BUSY, "could not split shard %u yet: %s", order->id,
                         placement->split.shard ? "a split is under way" : "it is changing hands");
    uint32_t last = 0;
    for (size_t i = 0; i < placement->shard_count; i++)
        last = MAX(last, placement->shards[i].name.id);
    placement->split = (struct split){order->id, order->cut, {last + 1, last + 2}};
    return ST_OK;
}

static enum status see_split(const struct order *order, struct draft *draft, struct error *err)
{
    return draft->before.split.shard == order->id
               ? error_set(err, ST_BUSY, "shard %u is still being split", order->id)
               : ST_OK;
}

enum status order_split(struct cluster *cluster, uint32_t id, uint32_t cut,
                        const atomic_bool *stopping, struct error *err)
{
    struct order order = {cluster, stopping, .id = id, .cut = cut};
    enum status st = persist(&order, give_split, GIVING_S, err);
    return st == ST_OK ? persist(&order, see_split, CARRYING_OUT_S, err) : st;
}

static enum status give_move(const struct order *order, struct draft *draft, struct error *err)
{
    struct placed_shard *shard = NULL;
    struct placed_node *node = NULL;
    if (find_shard(order, draft, &shard, err) != ST_OK ||
        find_node(order, draft, &node, err) != ST_OK)
        return err->status;
    if (node->is_draining || !is_up(draft, order->node))
        return error_set(err, ST_CONFLICT, "cannot move shard %u: node %s is %s", order->id,
                         order->node->text, node->is_draining ? "draining" : "down");
    if (draft->before.is_uneven || !arrange_is_at_rest(&draft->before, &draft->situation, shard))
        return error_set(err, ST_BUSY, "could not move shard %u yet: the cluster has not settled",
                         order->id);
    arrange_owner(shard, order->node);
    return ST_OK;
}

static enum status see_move(const struct order *order, struct draft *draft, struct error *err)
{
    struct placed_shard *shard = NULL;
    if (find_shard(order, draft, &shard, err) != ST_OK)
        return err->status;
    if (!node_name_equal(shard->holders, order->node))
        return error_set(err, ST_CONFLICT, "could not move shard %u: the nodes changed meanwhile",
                         order->id);
    return arrange_is_at_rest(&draft->before, &draft->situation, shard)
               ? ST_OK
               : error_set(err, ST_BUSY, "shard %u is still being moved", order->id);
}

enum status order_move(struct cluster *cluster, uint32_t id, const struct node_name *node,
                       const atomic_bool *stopping, struct error *err)
{
    struct order order = {cluster, stopping, .id = id, .node = node};
    enum status st = persist(&order, give_move, GIVING_S, err);
    return st == ST_OK ? persist(&order, see_move, CARRYING_OUT_S, err) : st;
}

static enum status give_drain(const struct order *order, struct draft *draft, struct error *err)
{
    struct placement *placement = &draft->after;
    struct placed_node *node = NULL;
    if (find_node(order, draft, &node, err) != ST_OK)
        return err->status;
    if (node->is_draining == order->drains)
        return ST_OK;
    node->is_draining = order->drains;
    placement->is_uneven = true;
    for (size_t i = 0; i < placement->node_count; i++)
        if (!order->drains ||
            (!placement->nodes[i].is_draining && is_up(draft, &placement->nodes[i].name)))
            return ST_OK;
    error_set(err, ST_CONFLICT, "cannot drain node %s: no other node could take its shards",
              order->node->text);
    return error_hint(err, "Start another node first.");
}

enum status order_drain(struct cluster *cluster, const struct node_name *node, bool drains,
                        const atomic_bool *stopping, struct error *err)
{
    struct order order = {cluster, stopping, .node = node, .drains = drains};
    return persist(&order, give_drain, GIVING_S, err);
}

static enum status see_drained(const struct order *order, struct draft *draft, struct error *err)
{
    (void)draft;
    struct roster *roster = roster_take(order->cluster);
    const struct roster_node *node = roster_node(roster, order->node);
    enum status st = ST_OK;
    if (node && !node->is_draining)
        st = error_set(err, ST_CONFLICT, "the drain of node %s was cancelled", node->name.text);
    else if (node && !node->is_empty)
        st = error_set(err, ST_BUSY, "node %s is still being drained", node->name.text);
    free(roster);
    return st;
}

enum status order_await_drained(struct cluster *cluster, const struct node_name *node,
                                const atomic_bool *stopping, struct error *err)
{
    struct order order = {cluster, stopping, .node = node};
    return persist(&order, see_drained, CARRYING_OUT_S, err);
}
