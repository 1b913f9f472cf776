#include "cluster/roster.h"

#include "base/memory.h"
#include "cluster/placer.h"

const struct roster_node *roster_node(const struct roster *roster, const struct node_name *name)
{
    for (size_t i = 0; i < roster->node_count; i++)
        if (node_name_equal(&roster->nodes[i].name, name))
            return &roster->nodes[i];
    return NULL;
}

static void add_node(struct roster *roster, const struct situation *situation,
                     const struct placed_node *placed)
{
    const struct member *member = situation_member(situation, &placed->name);
    bool is_up = member && member_was_up(member, situation->now_us);
    roster->nodes[roster->node_count++] =
        (struct roster_node){.name = placed->name,
                             .is_up = is_up,
                             .is_ready = is_up && member->is_ready,
                             .is_draining = placed->is_draining,
                             .is_empty = true};
}

/* What a node that is up says of its copy. */
static struct copy_report report_of(const struct situation *situation,
                                    const struct roster_node *node, struct shard_name shard)
{
    return node->is_up ? member_copy(situation_member(situation, &node->name), shard)
                       : (struct copy_report){0};
}

static void add_shard(struct roster *roster, const struct draft *draft,
                      const struct placed_shard *placed, const struct member *owner)
{
    struct roster_shard *shard = &roster->shards[roster->shard_count++];
    bool is_patients = placed->name.first_home < PATIENT_HOMES;
    *shard = (struct roster_shard){.name = placed->name,
                                   .owner = owner ? roster_node(roster, &owner->name) : NULL,
                                   .wanted = roster_node(roster, placed->holders),
                                   .is_splitting =
                                       is_patients && draft->before.split.shard == placed->name.id};
    uint64_t number = owner ? member_copy(owner, placed->name).number : 0;
    for (size_t i = 0; i < roster->node_count; i++) {
        struct roster_node *node = &roster->nodes[i];
        struct copy_report report = report_of(&draft->situation, node, placed->name);
        bool is_listed = placed_holder_at(placed, &node->name) < placed->holder_count;
        node->is_empty &= !is_listed && report.role == COPY_NONE;
        node->held += is_patients && (is_listed || report.role != COPY_NONE);
        node->owned += is_patients && node == shard->owner;
        if (!is_listed || node == shard->owner)
            continue;
        shard->has_standby |= report.role >= COPY_STANDBY;
        shard->copies[shard->copy_count++] =
            (struct roster_copy){i, report.role, number - MIN(number, report.number)};
    }
}

struct roster *roster_take(struct cluster *cluster)
{
    struct roster *roster = mem_zeroed(1, sizeof *roster);
    struct draft *draft = draft_new(cluster);
    const struct placement *placement = &draft->before;
    arrange(&draft->after, &draft->situation);
    roster->is_settled =
        placement->shard_count && !placement->is_uneven && !draft_is_changed(draft);
    roster->traffic = bus_traffic(cluster->bus);
    for (size_t i = 0; i < placement->node_count; i++)
        add_node(roster, &draft->situation, &placement->nodes[i]);
    for (const struct placed_shard *shard = placement->shards;
         shard < placement->shards + placement->shard_count; shard++) {
        const struct member *owner = situation_owner(&draft->situation, shard->name);
        size_t at = owner ? placement_node_at(placement, &owner->name) : NODES_MAX;
        roster->is_settled &= arrange_is_at_rest(placement, &draft->situation, shard);
        if (shard->name.first_home != HOME_CATALOGUE) {
            add_shard(roster, draft, shard, owner);
        } else if (at < roster->node_count) {
            roster->nodes[at].is_leader = true;
            roster->nodes[at].is_empty = false;
        }
    }
    draft_free(draft);
    return roster;
}
