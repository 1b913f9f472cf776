/* The nodes, and who holds each shard, as this node last heard. */

#include "base/memory.h"
#include "cluster/placement/placer.h"

const struct node_status *cluster_status_node(const struct cluster_status *status,
                                              const struct node_name *name)
{
    for (size_t i = 0; i < status->node_count; i++)
        if (node_name_equal(&status->nodes[i].name, name))
            return &status->nodes[i];
    return NULL;
}

static void add_node(struct cluster_status *status, const struct situation *situation,
                     const struct placed_node *placed)
{
    const struct node_report *member = situation_member(situation, &placed->name);
    bool is_up = member && member_was_up(member, situation->now_us);
    status->nodes[status->node_count++] =
        (struct node_status){.name = placed->name,
                             .is_up = is_up,
                             .is_ready = is_up && member->is_ready,
                             .is_draining = placed->is_draining,
                             .is_empty = true};
}

/* What a node that is up says of its copy. */
static struct copy_report report_of(const struct situation *situation,
                                    const struct node_status *node, struct shard_name shard)
{
    return node->is_up ? member_copy(situation_member(situation, &node->name), shard)
                       : (struct copy_report){0};
}

static void add_shard(struct cluster_status *status, const struct placement_draft *draft,
                      const struct placed_shard *placed, const struct node_report *owner)
{
    struct shard_status *shard = &status->shards[status->shard_count++];
    bool is_patients = placed->name.first_home < PATIENT_HOMES;
    *shard = (struct shard_status){
        .name = placed->name,
        .owner = owner ? cluster_status_node(status, &owner->name) : NULL,
        .wanted = cluster_status_node(status, placed->holders),
        .is_splitting = is_patients && draft->before.split.shard == placed->name.id};
    uint64_t number = owner ? member_copy(owner, placed->name).number : 0;
    for (size_t i = 0; i < status->node_count; i++) {
        struct node_status *node = &status->nodes[i];
        struct copy_report report = report_of(&draft->situation, node, placed->name);
        bool is_listed = placed_is_holder(placed, &node->name);
        node->is_empty &= !is_listed && report.role == COPY_NONE;
        node->held += is_patients && (is_listed || report.role != COPY_NONE);
        node->owned += is_patients && node == shard->owner;
        if (!is_listed || node == shard->owner)
            continue;
        shard->has_standby |= report.role >= COPY_STANDBY;
        shard->copies[shard->copy_count++] =
            (struct standby_status){i, report.role, number - MIN(number, report.number)};
    }
}

struct cluster_status *cluster_status(struct cluster *cluster)
{
    struct cluster_status *status = mem_zeroed(1, sizeof *status);
    struct placement_draft *draft = draft_new(cluster);
    const struct placement *placement = &draft->before;
    arrange(&draft->after, &draft->situation);
    status->is_settled =
        placement->shard_count && !placement->is_uneven && !draft_is_changed(draft);
    status->traffic = bus_traffic(cluster->bus);
    for (size_t i = 0; i < placement->node_count; i++)
        add_node(status, &draft->situation, &placement->nodes[i]);
    for (const struct placed_shard *shard = placement->shards;
         shard < placement->shards + placement->shard_count; shard++) {
        const struct node_report *owner = situation_owner(&draft->situation, shard->name);
        size_t at = owner ? placement_node_at(placement, &owner->name) : NODES_MAX;
        status->is_settled &= arrange_is_at_rest(placement, &draft->situation, shard);
        if (shard->name.first_home != HOME_CATALOGUE) {
            add_shard(status, draft, shard, owner);
        } else if (at < status->node_count) {
            status->nodes[at].is_leader = true;
            status->nodes[at].is_empty = false;
        }
    }
    draft_free(draft);
    return status;
}

enum status cluster_health(struct cluster *cluster, struct error *err)
{
    struct replica *replicas[REPLICAS_MAX];
    struct node_name owner;
    if (!peers_is_ready(cluster->store))
        return error_set(err, ST_UNAVAILABLE, "this node is out of touch with its cluster");
    for (size_t i = replicas_list(cluster->store, replicas); i--;)
        if (!peers_find_owner(cluster->store, replicas[i]->name.first_home, &owner) ||
            !peers_find_owner(cluster->store, replicas[i]->name.last_home, &owner))
            return error_set(err, ST_UNAVAILABLE, "a shard has no owner");
    return ST_OK;
}
