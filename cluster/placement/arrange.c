#include "cluster/placement/arrange.h"

#include "balance/balance.h"
#include "cluster/state.h"

/* A shard weighs this much more than it holds, so that small ones are evened out by their count. */
#define EMPTY_WEIGHT (8.0 * MIB)
/* A move must narrow a gap that is this many times the shard, or growth would keep undoing it. */
#define LEAST_GAP 1.25
#define LARGE_BYTES (16 * MIB)

enum { COPIES = 2, LARGE_COPIES_AT_ONCE = 3 };

/* A node's part, as the placement has it so far. */
struct node_share {
    bool is_usable;
    double owned, held; /* by weight */
    double load;
};

struct arrangement {
    struct placement *placement;
    const struct situation *situation;
    struct node_share shares[NODES_MAX];
    bool is_movable[REPLICAS_MAX];
    size_t large_copies; /* being fetched */
};

const struct node_report *situation_member(const struct situation *situation,
                                           const struct node_name *node)
{
    for (size_t i = 0; i < situation->member_count; i++)
        if (node_name_equal(&situation->members[i].name, node))
            return &situation->members[i];
    return NULL;
}

const struct node_report *situation_owner(const struct situation *situation,
                                          struct shard_name shard)
{
    const struct node_report *latest = NULL;
    for (size_t i = 0; i < situation->member_count; i++) {
        const struct node_report *member = &situation->members[i];
        if (member_was_up(member, situation->now_us) &&
            member_copy(member, shard).role == COPY_OWNER &&
            (!latest || member->heard_us > latest->heard_us))
            latest = member;
    }
    return latest;
}

static bool is_up(const struct situation *situation, const struct node_name *node)
{
    const struct node_report *member = situation_member(situation, node);
    return member && member_was_up(member, situation->now_us);
}

static bool is_ready(const struct situation *situation, const struct node_name *node)
{
    return is_up(situation, node) && situation_member(situation, node)->is_ready;
}

static bool is_silent_for(const struct situation *situation, const struct node_name *node,
                          int64_t span_us)
{
    const struct node_report *member = situation_member(situation, node);
    /* One that cannot become ready, as with a full disk, is no more use than one that is down. */
    int64_t heard_us = !member ? 0 : member->unready_us ? member->unready_us : member->heard_us;
    int64_t since_us = MAX(heard_us, situation->watched_since_us);
    return situation->now_us - since_us >= span_us;
}

static enum copy_role role_of(const struct situation *situation, const struct node_name *node,
                              struct shard_name shard)
{
    return is_up(situation, node) ? member_copy(situation_member(situation, node), shard).role
                                  : COPY_NONE;
}

static bool is_draining(const struct placement *placement, const struct node_name *node)
{
    size_t at = placement_node_at(placement, node);
    return at == placement->node_count || placement->nodes[at].is_draining;
}

static bool is_usable(const struct arrangement *work, const struct node_name *node)
{
    return !is_draining(work->placement, node) && is_ready(work->situation, node);
}

static bool is_catalogue(const struct placed_shard *shard)
{
    return shard->name.first_home == HOME_CATALOGUE;
}

static bool holds(const struct placed_shard *shard, const struct node_name *node)
{
    return placed_is_holder(shard, node);
}

static void remove_holder(struct placed_shard *shard, size_t at)
{
    memmove(&shard->holders[at], &shard->holders[at + 1],
            (--shard->holder_count - at) * sizeof *shard->holders);
}

static void put_holder(struct placed_shard *shard, size_t at, struct node_name node)
{
    if (holds(shard, &node))
        remove_holder(shard, placed_holder_at(shard, &node));
    at = MIN(at, shard->holder_count);
    memmove(&shard->holders[at + 1], &shard->holders[at],
            (shard->holder_count++ - at) * sizeof *shard->holders);
    shard->holders[at] = node;
}

void arrange_owner(struct placed_shard *shard, const struct node_name *node)
{
    struct node_name former = shard->holders[0];
    bool is_new = !holds(shard, node);
    put_holder(shard, 0, *node);
    if (is_new)
        put_holder(shard, COPIES, former);
}

/* Whether its first holders are all that it needs. */
static bool is_secure(const struct placement *placement, const struct situation *situation,
                      const struct placed_shard *shard)
{
    size_t nodes = 0;
    size_t copies = 0;
    for (size_t i = 0; i < placement->node_count; i++)
        nodes += !placement->nodes[i].is_draining;
    for (size_t i = 0; i < MIN(shard->holder_count, COPIES); i++)
        copies += !is_draining(placement, &shard->holders[i]) &&
                  role_of(situation, &shard->holders[i], shard->name) >= COPY_STANDBY;
    return copies && copies >= MIN(nodes, COPIES);
}

/* Such a copy is about to be dropped, so it must not be listed again and counted on. */
static bool has_unlisted_copy(const struct situation *situation, const struct placed_shard *shard,
                              const struct node_name *node)
{
    return !is_catalogue(shard) && !holds(shard, node) && is_ready(situation, node) &&
           role_of(situation, node, shard->name) != COPY_NONE;
}

bool arrange_is_obeyed(const struct placement *placement, const struct situation *situation,
                       const struct placed_shard *shard)
{
    if (placement->split.shard && placement->split.shard == shard->name.id)
        return false;
    for (size_t i = 0; i < placement->node_count; i++) {
        const struct node_name *node = &placement->nodes[i].name;
        if (has_unlisted_copy(situation, shard, node) ||
            (holds(shard, node) && is_up(situation, node) &&
             role_of(situation, node, shard->name) < COPY_STANDBY))
            return false;
    }
    const struct node_report *owner = situation_owner(situation, shard->name);
    return owner && node_name_equal(&owner->name, shard->holders);
}

bool arrange_is_at_rest(const struct placement *placement, const struct situation *situation,
                        const struct placed_shard *shard)
{
    for (size_t i = 0; i < shard->holder_count; i++)
        if (i == COPIES || is_draining(placement, &shard->holders[i]))
            return false;
    return arrange_is_obeyed(placement, situation, shard) && is_secure(placement, situation, shard);
}

/* A node that goes or comes changes what is even. */
static void call_the_roll(struct placement *placement, const struct situation *situation)
{
    for (size_t i = 0; i < situation->member_count && placement->node_count < NODES_MAX; i++) {
        const struct node_name *name = &situation->members[i].name;
        if (is_up(situation, name) && placement_node_at(placement, name) == placement->node_count)
            placement->nodes[placement->node_count++] =
                (struct placed_node){.name = *name, .is_away = true};
    }
    for (size_t i = 0; i < placement->node_count; i++) {
        struct placed_node *node = &placement->nodes[i];
        if (node->is_away ? is_ready(situation, &node->name) : !is_up(situation, &node->name)) {
            node->is_away = !node->is_away;
            placement->is_uneven = true;
        }
    }
}

static const struct shard_weight *weight_of(const struct arrangement *work,
                                            const struct placed_shard *shard)
{
    return &work->situation->weights[shard - work->placement->shards];
}

static double heft(const struct arrangement *work, const struct placed_shard *shard)
{
    return EMPTY_WEIGHT + (double)weight_of(work, shard)->bytes;
}

static struct node_share *share_of(struct arrangement *work, const struct node_name *node)
{
    return &work->shares[MIN(placement_node_at(work->placement, node), NODES_MAX - 1)];
}

/* Adds a shard to its holders' shares or, with a `sign` of -1, takes it off. */
static void tally(struct arrangement *work, const struct placed_shard *shard, int sign)
{
    for (size_t i = 0; !is_catalogue(shard) && i < MIN(shard->holder_count, COPIES); i++) {
        const struct node_name *node = &shard->holders[i];
        struct node_share *share = share_of(work, node);
        share->held += sign * heft(work, shard);
        if (!i && shard->name.first_home < PATIENT_HOMES) {
            share->owned += sign * heft(work, shard);
            share->load += sign * weight_of(work, shard)->load;
        }
        if (weight_of(work, shard)->bytes >= LARGE_BYTES && is_up(work->situation, node) &&
            role_of(work->situation, node, shard->name) == COPY_NONE)
            work->large_copies += (size_t)sign;
    }
}

static bool may_copy(const struct arrangement *work, const struct placed_shard *shard)
{
    return weight_of(work, shard)->bytes < LARGE_BYTES || work->large_copies < LARGE_COPIES_AT_ONCE;
}

/* The node with the least, of those that could be given a copy; NULL if there is none. */
static const struct node_name *emptiest(const struct arrangement *work,
                                        const struct placed_shard *shard)
{
    const struct node_name *best = NULL;
    double least = 0;
    for (size_t i = 0; i < work->placement->node_count; i++) {
        const struct node_name *node = &work->placement->nodes[i].name;
        if (work->shares[i].is_usable && (!best || work->shares[i].held < least) &&
            !holds(shard, node) && !has_unlisted_copy(work->situation, shard, node)) {
            best = node;
            least = work->shares[i].held;
        }
    }
    return best;
}

/* Every node has a copy, so the list says only who leads, and who is next. */
static void keep_catalogue(struct arrangement *work, struct placed_shard *shard,
                           const struct node_name *leader)
{
    put_holder(shard, 0, *leader);
    for (size_t i = shard->holder_count; i--;)
        if (i >= COPIES || (i ? !is_usable(work, &shard->holders[i])
                              : is_draining(work->placement, &shard->holders[i])))
            remove_holder(shard, i);
    for (const struct node_name *next;
         shard->holder_count < COPIES && (next = emptiest(work, shard));)
        put_holder(shard, COPIES, *next);
    if (!shard->holder_count)
        put_holder(shard, 0, *leader);
}

/* In a full list, gives up the holder that is worth least, from `first` on. */
static void make_room(const struct arrangement *work, struct placed_shard *shard, size_t first)
{
    if (shard->holder_count < HOLDERS_MAX)
        return;
    size_t worst = first;
    for (size_t i = first; i < HOLDERS_MAX; i++)
        if (role_of(work->situation, &shard->holders[i], shard->name) <=
            role_of(work->situation, &shard->holders[worst], shard->name))
            worst = i;
    remove_holder(shard, worst);
}

/* Brings to the front the holders that are to stay, and finds more if they are too few. */
static void choose_holders(struct arrangement *work, struct placed_shard *shard)
{
    size_t staying = 0;
    for (size_t i = 0; i < shard->holder_count && staying < COPIES; i++) {
        const struct node_name *node = &shard->holders[i];
        if (i < COPIES ? !is_draining(work->placement, node) &&
                             !is_silent_for(work->situation, node, NODE_DEATH_US)
                       : is_usable(work, node))
            put_holder(shard, staying++, *node);
    }
    for (const struct node_name *node;
         staying < COPIES && may_copy(work, shard) && (node = emptiest(work, shard));) {
        make_room(work, shard, staying);
        put_holder(shard, staying++, *node);
    }
}

static void keep_shard(struct arrangement *work, struct placed_shard *shard,
                       const struct node_name *owner)
{
    if (!holds(shard, owner)) {
        make_room(work, shard, COPIES);
        put_holder(shard, HOLDERS_MAX, *owner);
    }
    if (!is_up(work->situation, shard->holders)) {
        shard->holders[placed_holder_at(shard, owner)] = shard->holders[0];
        shard->holders[0] = *owner;
    }
    choose_holders(work, shard);
    if (!is_secure(work->placement, work->situation, shard)) /* P1 */
        return;
    for (size_t i = shard->holder_count; i--;)
        if ((i >= COPIES || is_draining(work->placement, &shard->holders[i])) &&
            role_of(work->situation, &shard->holders[i], shard->name) != COPY_OWNER)
            remove_holder(shard, i);
}

/* Nothing is known of a shard without an owner but who held it, so that is left alone. */
static void keep_shards(struct arrangement *work)
{
    struct placement *placement = work->placement;
    for (size_t i = 0; i < placement->shard_count; i++) {
        struct placed_shard *shard = &placement->shards[i];
        const struct node_report *owner = situation_owner(work->situation, shard->name);
        if (!owner || (placement->split.shard && placement->split.shard == shard->name.id))
            continue;
        tally(work, shard, -1);
        (is_catalogue(shard) ? keep_catalogue : keep_shard)(work, shard, &owner->name);
        tally(work, shard, 1);
    }
}

/* Whether the balancer would have cause to move that load straight back. */
static bool would_overload(const struct arrangement *work, size_t from, size_t to, double load)
{
    const double *capacities = work->situation->capacities;
    double total = 0;
    double capacity = 0;
    for (size_t i = 0; i < work->placement->node_count; i++) {
        total += work->shares[i].load;
        capacity += work->shares[i].is_usable ? capacities[i] : 0;
    }
    if (total < BALANCE_IDLE_LOAD || !capacities[from] || !capacities[to])
        return false;
    double burden = (work->shares[to].load + load) / capacities[to];
    return burden > (1 + BALANCE_TOLERANCE) * total / capacity &&
           burden > work->shares[from].load / capacities[from];
}

struct step {
    struct placed_shard *shard;
    const struct node_name *node;
    double gap;
};

/* The change of one shard's owner (`rank` 0) or standby (1) that narrows the widest gap. One that
 * needs no copy is worth a little more. */
static struct step best_step(struct arrangement *work, size_t rank)
{
    struct placement *placement = work->placement;
    struct step best = {0};
    for (size_t i = 0; i < placement->shard_count; i++) {
        struct placed_shard *shard = &placement->shards[i];
        if (!work->is_movable[i] || shard->holder_count <= rank ||
            (!rank && shard->name.first_home >= PATIENT_HOMES))
            continue;
        size_t from = placement_node_at(placement, &shard->holders[rank]);
        for (size_t to = 0; to < placement->node_count; to++) {
            const struct node_name *node = &placement->nodes[to].name;
            const struct node_share *giver = &work->shares[from];
            const struct node_share *taker = &work->shares[to];
            double gap = rank ? giver->held - taker->held : giver->owned - taker->owned;
            if (!taker->is_usable || gap < LEAST_GAP * heft(work, shard))
                continue;
            size_t at = placed_holder_at(shard, node);
            bool is_swap = !rank && at == 1 && at < shard->holder_count;
            gap += is_swap ? heft(work, shard) / 2 : 0;
            if (gap > best.gap &&
                (is_swap || (at == shard->holder_count && at <= COPIES && may_copy(work, shard))) &&
                (rank || !would_overload(work, from, to, weight_of(work, shard)->load)))
                best = (struct step){shard, node, gap};
        }
    }
    return best;
}

/* Each step lessens the sum of the squares of the owners' shares, or else of the holders'. */
static bool take_steps(struct arrangement *work)
{
    bool has_stepped = false;
    for (size_t rank = 0; rank < COPIES; rank++) {
        for (struct step step; (step = best_step(work, rank)).shard; has_stepped = true) {
            tally(work, step.shard, -1);
            if (rank)
                put_holder(step.shard, rank, *step.node);
            else
                arrange_owner(step.shard, step.node);
            tally(work, step.shard, 1);
        }
    }
    return has_stepped;
}

/* P2. It waits for a node that may yet come back, whose share would only have to be given back. */
static void even_out(struct arrangement *work)
{
    struct placement *placement = work->placement;
    for (size_t i = 0; i < placement->node_count; i++)
        if (!work->shares[i].is_usable && !placement->nodes[i].is_draining &&
            !is_silent_for(work->situation, &placement->nodes[i].name, NODE_DEATH_US))
            return;
    bool is_at_rest = true;
    for (size_t i = 0; i < placement->shard_count; i++) {
        bool rests = arrange_is_at_rest(placement, work->situation, &placement->shards[i]);
        work->is_movable[i] = rests && !is_catalogue(&placement->shards[i]);
        is_at_rest &= rests;
    }
    placement->is_uneven = take_steps(work) || !is_at_rest;
}

/* Not while it may still be ready, since a new leader waits only for the nodes that are listed. */
static void forget_drained(struct placement *placement, const struct situation *situation)
{
    for (size_t at = placement->node_count; at--;) {
        struct placed_node *node = &placement->nodes[at];
        const struct node_report *member = situation_member(situation, &node->name);
        bool is_needed =
            !node->is_draining || is_up(situation, &node->name) ||
            !((member && member->has_left) || is_silent_for(situation, &node->name, TAKEOVER_US));
        for (size_t i = 0; !is_needed && i < placement->shard_count; i++)
            is_needed = holds(&placement->shards[i], &node->name);
        if (!is_needed)
            memmove(node, node + 1, (--placement->node_count - at) * sizeof *node);
    }
}

static void finish_split(struct placement *placement, const struct situation *situation)
{
    struct split split = placement->split;
    size_t at = placement_shard_at(placement, split.shard);
    if (at == placement->shard_count)
        return;
    struct placed_shard *shard = &placement->shards[at];
    struct shard_name lower = {split.ids[0], shard->name.first_home, split.cut - 1};
    struct shard_name upper = {split.ids[1], split.cut, shard->name.last_home};
    if (!situation_owner(situation, lower) || !situation_owner(situation, upper))
        return;
    memmove(shard + 1, shard, (placement->shard_count++ - at) * sizeof *shard);
    shard[0].name = lower;
    shard[1].name = upper;
    placement->spent[placement->spent_count++] = split.shard;
    placement->split = (struct split){0};
    placement->is_uneven = true;
}

/* What renumbers the nodes or the shards comes last, since the situation goes by their numbers. */
void arrange(struct placement *placement, const struct situation *situation)
{
    struct arrangement work = {.placement = placement, .situation = situation};
    call_the_roll(placement, situation);
    for (size_t i = 0; i < placement->node_count; i++)
        work.shares[i].is_usable = is_usable(&work, &placement->nodes[i].name);
    for (size_t i = 0; i < placement->shard_count; i++)
        tally(&work, &placement->shards[i], 1);
    keep_shards(&work);
    if (placement->is_uneven)
        even_out(&work);
    forget_drained(placement, situation);
    finish_split(placement, situation);
}
