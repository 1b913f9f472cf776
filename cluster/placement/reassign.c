/* Splits, moves and drains, as the operator or the balancer asks for them (cluster.h). */

#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "cluster/placement/placer.h"

enum { POLL_US = 20000, RECORDING_S = 30, CARRYING_OUT_S = 600 };

struct reassignment {
    struct cluster *cluster;
    uint32_t id, cut;
    const struct node_name *node;
    bool drains;
};

/* May change the draft. ST_BUSY, saying why, to be called again. */
typedef enum status (*reassign_step)(const struct reassignment *change,
                                     struct placement_draft *draft, struct error *err);

static enum status persist(const struct reassignment *change, reassign_step step,
                           int64_t patience_s, struct error *err)
{
    for (int64_t until_us = clock_steady_us() + patience_s * 1000000;; usleep(POLL_US)) {
        struct placement_draft *draft = draft_new(change->cluster);
        enum status st = step(change, draft, err);
        if (st == ST_OK)
            st = draft_save(change->cluster, draft, err);
        draft_free(draft);
        if (st != ST_BUSY && st != ST_STALE)
            return st;
        if (*change->cluster->give_up || clock_steady_us() > until_us) {
            err->status = ST_BUSY;
            return error_hint(err, "See how it stands with suifang shards.");
        }
    }
}

static enum status find_shard(const struct reassignment *change, struct placement_draft *draft,
                              struct placed_shard **shard, struct error *err)
{
    size_t at = placement_shard_at(&draft->after, change->id);
    *shard = &draft->after.shards[at];
    return at < draft->after.shard_count ? ST_OK
                                         : error_set(err, ST_NOT_FOUND, "there is no such shard");
}

static enum status find_node(const struct reassignment *change, struct placement_draft *draft,
                             struct placed_node **node, struct error *err)
{
    size_t at = placement_node_at(&draft->after, change->node);
    *node = &draft->after.nodes[at];
    if (at < draft->after.node_count)
        return ST_OK;
    error_set(err, ST_NOT_FOUND, "there is no such node");
    return error_hint(err, "See their names with suifang shards.");
}

static bool is_up(const struct placement_draft *draft, const struct node_name *node)
{
    const struct node_report *member = situation_member(&draft->situation, node);
    return member && member_was_up(member, draft->situation.now_us);
}

/* A half's id is higher than any before it, so the highest is always in use, and none recurs. */
static enum status record_split(const struct reassignment *change, struct placement_draft *draft,
                                struct error *err)
{
    struct placement *placement = &draft->after;
    struct placed_shard *shard = NULL;
    if (find_shard(change, draft, &shard, err) != ST_OK)
        return err->status;
    if (placement->shard_count == REPLICAS_MAX)
        return error_set(err, ST_CONFLICT, "cannot split shard %u: there are %d shards already",
                         change->id, STORE_MAX_SHARDS);
    if (change->cut <= shard->name.first_home || change->cut > shard->name.last_home)
        return error_set(err, ST_CONFLICT, "cannot split shard %u any further", change->id);
    if (placement->split.shard || !arrange_is_obeyed(placement, &draft->situation, shard))
        return error_set(err, ST_BUSY, "could not split shard %u yet: %s", change->id,
                         placement->split.shard ? "a split is under way" : "its owner is changing");
    uint32_t last = 0;
    for (size_t i = 0; i < placement->shard_count; i++)
        last = MAX(last, placement->shards[i].name.id);
    placement->split = (struct split){change->id, change->cut, {last + 1, last + 2}};
    return ST_OK;
}

static enum status check_split(const struct reassignment *change, struct placement_draft *draft,
                               struct error *err)
{
    return draft->before.split.shard == change->id
               ? error_set(err, ST_BUSY, "shard %u is still being split", change->id)
               : ST_OK;
}

static enum status split_shard(struct cluster *cluster, uint32_t id, uint32_t cut,
                               struct error *err)
{
    struct reassignment change = {cluster, .id = id, .cut = cut};
    enum status st = persist(&change, record_split, RECORDING_S, err);
    return st == ST_OK ? persist(&change, check_split, CARRYING_OUT_S, err) : st;
}

static enum status record_move(const struct reassignment *change, struct placement_draft *draft,
                               struct error *err)
{
    struct placed_shard *shard = NULL;
    struct placed_node *node = NULL;
    if (find_shard(change, draft, &shard, err) != ST_OK ||
        find_node(change, draft, &node, err) != ST_OK)
        return err->status;
    if (node->is_draining || !is_up(draft, change->node))
        return error_set(err, ST_CONFLICT, "cannot move shard %u: node %s is %s", change->id,
                         change->node->text, node->is_draining ? "draining" : "down");
    if (draft->before.is_uneven || !arrange_is_at_rest(&draft->before, &draft->situation, shard))
        return error_set(err, ST_BUSY, "could not move shard %u yet: the cluster has not settled",
                         change->id);
    arrange_owner(shard, change->node);
    return ST_OK;
}

static enum status check_move(const struct reassignment *change, struct placement_draft *draft,
                              struct error *err)
{
    struct placed_shard *shard = NULL;
    if (find_shard(change, draft, &shard, err) != ST_OK)
        return err->status;
    if (!node_name_equal(shard->holders, change->node))
        return error_set(err, ST_CONFLICT, "could not move shard %u: the nodes changed meanwhile",
                         change->id);
    return arrange_is_at_rest(&draft->before, &draft->situation, shard)
               ? ST_OK
               : error_set(err, ST_BUSY, "shard %u is still being moved", change->id);
}

enum status cluster_move_shard(struct cluster *cluster, uint32_t id, const struct node_name *node,
                               struct error *err)
{
    struct reassignment change = {cluster, .id = id, .node = node};
    enum status st = persist(&change, record_move, RECORDING_S, err);
    return st == ST_OK ? persist(&change, check_move, CARRYING_OUT_S, err) : st;
}

static enum status record_drain(const struct reassignment *change, struct placement_draft *draft,
                                struct error *err)
{
    struct placement *placement = &draft->after;
    struct placed_node *node = NULL;
    if (find_node(change, draft, &node, err) != ST_OK)
        return err->status;
    if (node->is_draining == change->drains)
        return ST_OK;
    node->is_draining = change->drains;
    placement->is_uneven = true;
    for (size_t i = 0; i < placement->node_count; i++)
        if (!change->drains ||
            (!placement->nodes[i].is_draining && is_up(draft, &placement->nodes[i].name)))
            return ST_OK;
    error_set(err, ST_CONFLICT, "cannot drain node %s: no other node could take its shards",
              change->node->text);
    return error_hint(err, "Start another node first.");
}

static enum status check_drained(const struct reassignment *change, struct placement_draft *draft,
                                 struct error *err)
{
    (void)draft;
    struct cluster_status *status = cluster_status(change->cluster);
    const struct node_status *node = cluster_status_node(status, change->node);
    enum status st = ST_OK;
    if (node && !node->is_draining)
        st = error_set(err, ST_CONFLICT, "the drain of node %s was cancelled", node->name.text);
    else if (node && !node->is_empty)
        st = error_set(err, ST_BUSY, "node %s is still being drained", node->name.text);
    free(status);
    return st;
}

enum status cluster_drain_node(struct cluster *cluster, const struct node_name *node, bool drains,
                               bool waits, struct error *err)
{
    struct reassignment change = {cluster, .node = node, .drains = drains};
    enum status st = persist(&change, record_drain, RECORDING_S, err);
    return st == ST_OK && waits ? persist(&change, check_drained, CARRYING_OUT_S, err) : st;
}

static bool is_settled(struct cluster *cluster)
{
    struct cluster_status *status = cluster_status(cluster);
    bool settled = status->is_settled;
    free(status);
    return settled;
}

static bool takes_shards(struct cluster *cluster, const struct node_name *node)
{
    const struct placement *placement = &cluster->placement;
    pthread_mutex_lock(&cluster->lock);
    size_t at = placement_node_at(placement, node);
    bool takes = at < placement->node_count && !placement->nodes[at].is_draining;
    pthread_mutex_unlock(&cluster->lock);
    return takes;
}

static bool holds(struct cluster *cluster, const struct node_name *node, uint32_t id)
{
    const struct placement *placement = &cluster->placement;
    pthread_mutex_lock(&cluster->lock);
    size_t at = placement_shard_at(placement, id);
    bool is_holder = at < placement->shard_count && placed_is_holder(&placement->shards[at], node);
    pthread_mutex_unlock(&cluster->lock);
    return is_holder;
}

struct balancer_nodes cluster_balancer_nodes(struct cluster *cluster)
{
    return (struct balancer_nodes){cluster, is_settled,  takes_shards,
                                   holds,   split_shard, cluster_move_shard};
}
