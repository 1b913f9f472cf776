/* The placer's rules, on a made-up cluster whose nodes obey at once or by chance. */
#include "tests/unit/support.h"

#include <stdlib.h>

#include "base/memory.h"
#include "cluster/placement/arrange.h"

enum { NODES = 6, SECOND_US = 1000000 };

/* Nodes are named by letters, from a. */
struct world {
    struct placement placement;
    struct situation situation;
    struct node_report members[NODES];
    bool is_up[NODES];
    unsigned random;
};

static struct node_name name_of(size_t node)
{
    return (struct node_name){{(char)('a' + node)}};
}

static enum copy_role *role(struct world *world, size_t node, size_t shard)
{
    return &world->members[node].copies[shard].role;
}

static void pass_time(struct world *world, int64_t span_us)
{
    world->situation.now_us += span_us;
    for (size_t node = 0; node < NODES; node++)
        if (world->is_up[node])
            world->members[node].heard_us = world->situation.now_us;
}

/* Node a alone, which owns the shards and then the catalogue. */
static struct world *world_new(size_t shards)
{
    struct world *world = mem_zeroed(1, sizeof *world);
    world->situation = (struct situation){.members = world->members, .member_count = NODES};
    world->placement = (struct placement){.nodes = {{.name = name_of(0)}}, .node_count = 1};
    world->placement.shard_count = shards + 1;
    for (size_t node = 0; node < NODES; node++)
        world->members[node] =
            (struct node_report){.name = name_of(node), .is_ready = true, .copy_count = shards + 1};
    for (uint32_t i = 0; i <= shards; i++) {
        struct shard_name name = i < shards
                                     ? (struct shard_name){i + 1, 100 * i, 100 * i + 99}
                                     : (struct shard_name){0, HOME_CATALOGUE, HOME_CATALOGUE};
        world->placement.shards[i] = (struct placed_shard){name, {name_of(0)}, 1};
        for (size_t node = 0; node < NODES; node++)
            world->members[node].copies[i].shard = name;
        *role(world, 0, i) = COPY_OWNER;
    }
    world->is_up[0] = true;
    pass_time(world, SECOND_US);
    return world;
}

static size_t pick(struct world *world, size_t count)
{
    return (size_t)rand_r(&world->random) % count;
}

static bool is_listed(const struct placed_shard *shard, size_t node)
{
    struct node_name name = name_of(node);
    return placed_holder_at(shard, &name) < shard->holder_count;
}

static size_t owner_of(struct world *world, size_t shard)
{
    size_t node = 0;
    while (node < NODES && !(world->is_up[node] && *role(world, node, shard) == COPY_OWNER))
        node++;
    return node;
}

/* Each node takes its next step for each shard, one time in `odds`. */
static void obey(struct world *world, size_t odds)
{
    for (size_t i = 0; i < world->placement.shard_count; i++) {
        const struct placed_shard *shard = &world->placement.shards[i];
        for (size_t node = 0; node < NODES; node++) {
            size_t owner = owner_of(world, i);
            enum copy_role *own = role(world, node, i);
            if (!world->is_up[node] || node == owner || pick(world, odds))
                continue;
            if (owner == NODES) {
                *own = *own ? COPY_OWNER : COPY_NONE;
            } else if (!is_listed(shard, node) && shard->name.id) {
                *own = COPY_NONE;
            } else if (*own == COPY_STANDBY && *shard->holders[0].text == (char)('a' + node)) {
                *own = COPY_OWNER;
                *role(world, owner, i) = COPY_STANDBY;
            } else {
                *own = COPY_STANDBY;
            }
        }
    }
}

static void set_up(struct world *world, size_t node, bool is_up)
{
    world->is_up[node] = is_up;
    for (size_t i = 0; i < world->placement.shard_count; i++)
        *role(world, node, i) = MIN(*role(world, node, i), COPY_BEHIND);
    pass_time(world, MEMBER_SILENCE_US);
}

static size_t live_copies(struct world *world, const struct placed_shard *shard, size_t at)
{
    size_t count = 0;
    for (size_t node = 0; node < NODES; node++)
        count +=
            world->is_up[node] && is_listed(shard, node) && *role(world, node, at) >= COPY_STANDBY;
    return count;
}

/* Holds each step to P1, and returns whether it changed anything. */
static bool step(struct world *world)
{
    struct placement *after = &world->placement;
    struct placement *before = mem_alloc(sizeof *before);
    *before = *after;
    arrange(after, &world->situation);
    size_t staying = 0;
    for (size_t i = 0; i < after->node_count; i++)
        staying += !after->nodes[i].is_draining;
    for (size_t i = 0; i + 1 < after->shard_count; i++) {
        const struct placed_shard *shard = &after->shards[i];
        size_t had = live_copies(world, &before->shards[i], i);
        assert_true(live_copies(world, shard, i) >= MIN(had, MIN(staying, 2)));
        assert_in_range(shard->holder_count, 1, HOLDERS_MAX);
        for (size_t at = 0; at < shard->holder_count; at++) {
            assert_int_equal(placed_holder_at(shard, &shard->holders[at]), at);
            assert_true(placement_node_at(after, &shard->holders[at]) < after->node_count);
        }
        if (owner_of(world, i) == NODES)
            assert_memory_equal(shard, &before->shards[i], sizeof *shard);
    }
    json_t *documents[] = {placement_write(before), placement_write(after)};
    bool is_changed = !json_equal(documents[0], documents[1]);
    json_decref(documents[0]);
    json_decref(documents[1]);
    free(before);
    return is_changed;
}

static void settle(struct world *world)
{
    for (size_t round = 0, quiet = 0; quiet < 5; round++) {
        assert_true(round < 500);
        quiet = step(world) ? 0 : quiet + 1;
        obey(world, 1);
    }
    assert_false(world->placement.is_uneven);
    for (size_t i = 0; i < world->placement.shard_count; i++)
        assert_true(
            arrange_is_at_rest(&world->placement, &world->situation, &world->placement.shards[i]));
}

static size_t count_owned(struct world *world, size_t node)
{
    size_t count = 0;
    for (size_t i = 0; i + 1 < world->placement.shard_count; i++)
        count += owner_of(world, i) == node;
    return count;
}

static void test_one_shard(void **state)
{
    /* A letter for each of nodes a to c. A role is Owner, Standby, or - for none. A node is Up,
     * draining (x), down (d), or dead (D). */
    static const struct {
        const char *why, *holders, *roles, *nodes, *expected;
    } cases[] = {
        {"it is given a standby", "a", "O--", "UUU", "ab"},
        {"one at rest is left", "ab", "OS-", "UUU", "ab"},
        {"a move waits for the copy", "cba", "OS-", "UUU", "cba"},
        {"and for the handover", "cba", "OSS", "UUU", "cba"},
        {"and then ends", "cba", "SSO", "UUU", "cb"},
        {"the owner is wanted if the wanted is down", "ab", "SO-", "dUU", "ba"},
        {"a standby that is down is waited for", "ab", "OS-", "UdU", "ab"},
        {"a dead one is replaced", "ab", "OS-", "UDU", "acb"},
        {"and then unlisted", "acb", "OSS", "UDU", "ac"},
        {"but not without a replacement", "ab", "OS-", "UDD", "ab"},
        {"the only holders stay, though dead", "ab", "OS-", "DDU", "ab"},
        {"a draining owner gives way", "ab", "OS-", "xUU", "bca"},
        {"the last node is enough", "ab", "OS-", "Uxx", "a"},
        {"an owner is always listed", "ab", "SSO", "UUU", "abc"},
        {"a copy that is being dropped is not counted on", "a", "OS-", "UUU", "ac"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct world *world = world_new(1);
        struct placed_shard *shard = world->placement.shards;
        world->placement.node_count = 3;
        for (size_t node = 0; node < 3; node++) {
            char how = cases[i].nodes[node];
            char has = cases[i].roles[node];
            world->is_up[node] = how == 'U' || how == 'x';
            world->members[node].heard_us = how == 'd' ? NODE_DEATH_US / 2 : 1;
            world->placement.nodes[node] =
                (struct placed_node){name_of(node), how == 'x', !world->is_up[node]};
            *role(world, node, 0) = has == 'O' ? COPY_OWNER : has == 'S' ? COPY_STANDBY : COPY_NONE;
        }
        shard->holder_count = strlen(cases[i].holders);
        for (size_t at = 0; at < shard->holder_count; at++)
            shard->holders[at] = (struct node_name){{cases[i].holders[at]}};
        pass_time(world, NODE_DEATH_US);
        step(world);
        char got[HOLDERS_MAX + 1] = "";
        for (size_t at = 0; at < shard->holder_count; at++)
            got[at] = *shard->holders[at].text;
        if (strcmp(got, cases[i].expected) != 0)
            fail_msg("%s: got %s", cases[i].why, got);
        free(world);
    }
}

static void test_a_new_leader_waits_before_it_takes_a_node_for_dead(void **state)
{
    struct world *world = world_new(6);
    (void)state;
    set_up(world, 1, true);
    set_up(world, 2, true);
    settle(world);
    set_up(world, 2, false);
    pass_time(world, NODE_DEATH_US);
    world->situation.watched_since_us = world->situation.now_us;
    for (int round = 0; round < 3; round++) {
        obey(world, 1);
        step(world);
    }
    size_t held = 0;
    for (size_t i = 0; i < 6; i++)
        held += is_listed(&world->placement.shards[i], 2);
    assert_int_equal(held, 4);
    pass_time(world, NODE_DEATH_US);
    settle(world);
    assert_int_equal(count_owned(world, 1), 3);
    free(world);
}

static void test_large_shards_are_copied_a_few_at_a_time_and_weighed(void **state)
{
    struct world *world = world_new(9);
    (void)state;
    for (size_t i = 0; i < 9; i++)
        world->situation.weights[i].bytes = i ? 24 * MIB : 248 * MIB;
    set_up(world, 1, true);
    step(world);
    step(world);
    size_t copies = 0;
    for (size_t i = 0; i < 9; i++)
        copies += is_listed(&world->placement.shards[i], 1);
    assert_int_equal(copies, 3);
    settle(world);
    assert_int_equal(count_owned(world, owner_of(world, 0)), 1);
    free(world);
}

static void test_a_move_for_load_is_not_undone(void **state)
{
    struct world *world = world_new(6);
    (void)state;
    set_up(world, 1, true);
    settle(world);
    for (size_t i = 0; i < 6; i++) {
        struct node_name owner = name_of(i > 0);
        arrange_owner(&world->placement.shards[i], &owner);
    }
    settle(world);
    assert_int_equal(count_owned(world, 0), 1);

    for (size_t i = 0; i < 6; i++)
        world->situation.weights[i].load = i ? 200 : 1000;
    world->situation.capacities[0] = world->situation.capacities[1] = 1;
    world->placement.is_uneven = true;
    settle(world);
    assert_int_equal(count_owned(world, 0), 1);
    free(world);
}

static void test_a_split_is_finished_when_both_halves_have_owners(void **state)
{
    struct world *world = world_new(1);
    struct placement *placement = &world->placement;
    struct node_report *node = world->members;
    (void)state;
    placement->split = (struct split){1, 50, {2, 3}};
    node->copies[0].shard = (struct shard_name){2, 0, 49};
    arrange(placement, &world->situation);
    assert_int_equal(placement->shard_count, 2);
    node->copies[node->copy_count++] = (struct copy_report){{3, 50, 99}, .role = COPY_OWNER};
    arrange(placement, &world->situation);
    assert_int_equal(placement->split.shard, 0);
    assert_int_equal(placement_shard_at(placement, 3), 1);
    assert_int_equal(placement->shards[2].name.first_home, HOME_CATALOGUE);

    json_t *document = placement_write(placement);
    *placement = (struct placement){0};
    assert_true(placement_read(document, placement));
    assert_true(placement->spent_count == 1 && placement->spent[0] == 1);
    json_decref(document);
    free(world);
}

/* Node a is never drained, so that there is always one to stay. */
static void upset(struct world *world)
{
    size_t node = pick(world, NODES);
    struct placed_node *placed = &world->placement.nodes[pick(world, world->placement.node_count)];
    size_t event = pick(world, 8);
    if (event < 4) {
        set_up(world, node, event > 0);
    } else if (event == 4) {
        pass_time(world, NODE_DEATH_US);
    } else if (event == 5 && *placed->name.text != 'a') {
        placed->is_draining = !placed->is_draining;
        world->placement.is_uneven = true;
    }
}

static void test_whatever_happens_it_keeps_its_copies_and_ends_even(void **state)
{
    (void)state;
    for (unsigned seed = 1; seed <= 40; seed++) {
        struct world *world = world_new(1 + seed % 20);
        world->random = seed;
        for (int round = 0; round < 100; round++) {
            upset(world);
            step(world);
            obey(world, 2);
        }
        for (size_t node = 0; node < NODES; node++)
            if (!world->is_up[node])
                set_up(world, node, true);
        settle(world);
        size_t least = SIZE_MAX;
        size_t most = 0;
        for (size_t i = 0; i < world->placement.node_count; i++) {
            const struct placed_node *node = &world->placement.nodes[i];
            size_t count = count_owned(world, (size_t)(*node->name.text - 'a'));
            least = node->is_draining ? least : MIN(least, count);
            most = MAX(most, count);
        }
        if (most > least + 1)
            fail_msg("seed %u: nodes own from %zu to %zu", seed, least, most);
        free(world);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_one_shard),
        cmocka_unit_test(test_a_new_leader_waits_before_it_takes_a_node_for_dead),
        cmocka_unit_test(test_large_shards_are_copied_a_few_at_a_time_and_weighed),
        cmocka_unit_test(test_a_move_for_load_is_not_undone),
        cmocka_unit_test(test_a_split_is_finished_when_both_halves_have_owners),
        cmocka_unit_test(test_whatever_happens_it_keeps_its_copies_and_ends_even),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
