#include "cluster/placement/placement.h"

#include "schema/json.h"

/* For a half that is to be split again at once, and that no other node knows. */
enum { PASSING_IDS = 1000000 };

static json_t *shard_json(const struct placed_shard *shard)
{
    json_t *holders = json_array();
    for (size_t i = 0; i < shard->holder_count; i++)
        json_array_append_new(holders, json_string(shard->holders[i].text));
    return json_pack("[iiio]", shard->name.id, shard->name.first_home, shard->name.last_home,
                     holders);
}

json_t *placement_write(const struct placement *placement)
{
    const struct split *split = &placement->split;
    json_t *nodes = json_array();
    json_t *shards = json_array();
    json_t *spent = json_array();
    for (const struct placed_node *node = placement->nodes;
         node < placement->nodes + placement->node_count; node++)
        json_array_append_new(nodes, json_pack("{ss sb sb}", "name", node->name.text, "draining",
                                               node->is_draining, "away", node->is_away));
    for (size_t i = 0; i < placement->shard_count; i++)
        json_array_append_new(shards, shard_json(&placement->shards[i]));
    for (size_t i = 0; i < placement->spent_count; i++)
        json_array_append_new(spent, json_integer(placement->spent[i]));
    return json_pack("{so so s[iiii] so sb}", "nodes", nodes, "shards", shards, "split",
                     split->shard, split->cut, split->ids[0], split->ids[1], "spent", spent,
                     "uneven", placement->is_uneven);
}

static bool read_shard(json_t *document, struct placed_shard *shard)
{
    json_t *holders = NULL;
    if (json_unpack(document, "[iiio]", &shard->name.id, &shard->name.first_home,
                    &shard->name.last_home, &holders) != 0 ||
        json_array_size(holders) > HOLDERS_MAX)
        return false;
    shard->holder_count = json_array_size(holders);
    for (size_t i = 0; i < shard->holder_count; i++)
        shard->holders[i] = node_name_of(json_bytes(json_array_get(holders, i)));
    return true;
}

bool placement_read(const json_t *document, struct placement *placement)
{
    const json_t *nodes = json_object_get(document, "nodes");
    const json_t *shards = json_object_get(document, "shards");
    struct split *split = &placement->split;
    placement->node_count = MIN(json_array_size(nodes), NODES_MAX);
    placement->shard_count = MIN(json_array_size(shards), REPLICAS_MAX);
    for (size_t i = 0; i < placement->node_count; i++) {
        const json_t *node = json_array_get(nodes, i);
        placement->nodes[i] =
            (struct placed_node){node_name_of(json_bytes(json_object_get(node, "name"))),
                                 json_is_true(json_object_get(node, "draining")),
                                 json_is_true(json_object_get(node, "away"))};
    }
    const json_t *spent = json_object_get(document, "spent");
    placement->spent_count = MIN(json_array_size(spent), STORE_MAX_SHARDS);
    for (size_t i = 0; i < placement->spent_count; i++)
        placement->spent[i] = (uint32_t)json_integer_value(json_array_get(spent, i));
    placement->is_uneven = json_is_true(json_object_get(document, "uneven"));
    for (size_t i = 0; i < placement->shard_count; i++)
        if (!read_shard(json_array_get(shards, i), &placement->shards[i]))
            return false;
    return json_unpack(json_object_get(document, "split"), "[iiii]", &split->shard, &split->cut,
                       &split->ids[0], &split->ids[1]) == 0;
}

size_t placement_shard_at(const struct placement *placement, uint32_t id)
{
    for (size_t at = 0; at < placement->shard_count; at++)
        if (placement->shards[at].name.id == id &&
            placement->shards[at].name.first_home < PATIENT_HOMES)
            return at;
    return placement->shard_count;
}

size_t placement_node_at(const struct placement *placement, const struct node_name *node)
{
    size_t at = 0;
    while (at < placement->node_count && !node_name_equal(&placement->nodes[at].name, node))
        at++;
    return at;
}

size_t placed_holder_at(const struct placed_shard *shard, const struct node_name *node)
{
    size_t at = 0;
    while (at < shard->holder_count && !node_name_equal(&shard->holders[at], node))
        at++;
    return at;
}

/* A shard that is narrower than the placed one is a half of the current split, and one that is
 * wider has missed a split or more. */
struct shard_assignment placement_assignment(const struct placement *placement,
                                             struct shard_name shard)
{
    const struct placed_shard *placed = placement->shards;
    const struct placed_shard *end = placed + placement->shard_count;
    while (placed < end && placed->name.last_home < shard.first_home)
        placed++;
    if (placed == end)
        return (struct shard_assignment){0};
    struct shard_assignment assigned = {.is_placed = true, .placed = *placed};
    if (placed->name.last_home < shard.last_home && placed + 1 < end) {
        struct shard_name upper = placed[1].name;
        assigned.is_gone = true;
        assigned.split = (struct split){shard.id,
                                        upper.first_home,
                                        {placed->name.id, upper.last_home == shard.last_home
                                                              ? upper.id
                                                              : PASSING_IDS + upper.first_home}};
    } else if (shard.first_home < PATIENT_HOMES && placement->split.shard == shard.id) {
        assigned.split = placement->split;
    }
    return assigned;
}
