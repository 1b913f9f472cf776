/* When a copy may claim its shard (C2, C4). The fence settles a race, so the rest of the waiting
 * here is only to let the best claimant go first. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "cluster/read_leases.h"
#include "cluster/replication/copy.h"

enum {
    TURN_US = 400000,       /* between one claimant's turn and the next's */
    ROLL_CALL_US = 2000000, /* for a holder that is starting too to be heard */
    DEFERENCE_US = 8000000, /* to a copy that is further on, and yet does not claim */
};

/* How many would be preferred to this node. */
static size_t rank(struct shard_copy *copy, const struct shard_assignment *assigned)
{
    struct cluster *cluster = copy->cluster;
    const struct node_name *self = &cluster->membership.node;
    size_t at = placed_holder_at(&assigned->placed, self);
    if (at < assigned->placed.holder_count || !copy_is_catalogue(copy))
        return at;
    pthread_mutex_lock(&cluster->lock);
    at += MIN(placement_node_at(&cluster->placement, self), HOLDERS_MAX);
    pthread_mutex_unlock(&cluster->lock);
    return at;
}

static bool holders_are_heard(struct shard_copy *copy, const struct shard_assignment *assigned)
{
    struct node_report member;
    bool are_heard = true;
    for (size_t i = 0; i < assigned->placed.holder_count; i++)
        are_heard &= members_find(&copy->cluster->members, &assigned->placed.holders[i], &member) &&
                     (member_is_up(&member) || member.has_left);
    return are_heard;
}

/* C4. Any node may have the latest copy, since the placement that this one knows may be stale. */
static enum status check_all_are_up(struct cluster *cluster, struct error *err)
{
    struct node_report member;
    enum status st = ST_OK;
    pthread_mutex_lock(&cluster->lock);
    for (size_t i = 0; i < cluster->placement.node_count && st == ST_OK; i++) {
        const struct placed_node *node = &cluster->placement.nodes[i];
        members_find(&cluster->members, &node->name, &member);
        if (!member_is_up(&member) && !cluster_is_self(cluster, &node->name))
            st = error_set(err, ST_UNAVAILABLE,
                           "its stream has lost entries, and node %s may have the latest; start "
                           "that node, on an empty folder if its disk is lost",
                           node->name.text);
    }
    pthread_mutex_unlock(&cluster->lock);
    return st;
}

static bool should_give_way(struct shard_copy *copy, const struct shard_assignment *assigned,
                            int64_t now_us)
{
    struct cluster *cluster = copy->cluster;
    const struct follower *follower = &copy->follower;
    int64_t waited_us = now_us - MAX(follower->contact_us, follower->heard_us);
    if (members_furthest(&cluster->members, &cluster->membership.node, copy->replica->name) >
            follower->state.position.number &&
        waited_us < TAKEOVER_US + DEFERENCE_US)
        return true;
    if (now_us - follower->contact_us < ROLL_CALL_US && !holders_are_heard(copy, assigned))
        return true;
    /* Only a node that is ready knows of every split, and it may have just become so. */
    return !copy_is_catalogue(copy) &&
           (!peers_is_ready(cluster->store) ||
            cluster_assignment(cluster, copy->replica->name).split.shard != assigned->split.shard);
}

/* From when no other node can be serving it, and this one's turn has come. */
static int64_t due_us(struct shard_copy *copy, const struct shard_assignment *assigned)
{
    struct cluster *cluster = copy->cluster;
    const struct follower *follower = &copy->follower;
    const struct message_head *last = &follower->last;
    int64_t turn_us = TURN_US * (int64_t)rank(copy, assigned);
    struct node_name rival;
    bool has_rival = members_find_owner(&cluster->members, &cluster->membership.node,
                                        copy->replica->name.first_home, &rival);
    if (last->kind == MESSAGE_RELEASE && (!has_rival || node_name_equal(&rival, &last->node)))
        return follower->heard_us + (cluster_is_self(cluster, &last->successor) ? 0
                                     : *last->successor.text                    ? TURN_US + turn_us
                                                                                : turn_us);
    if (!has_rival && (last->seq ? cluster_is_self(cluster, &last->node) : !turn_us))
        return 0;
    return MAX(follower->heard_us + TAKEOVER_US, follower->contact_us + turn_us);
}

enum status claim_if_due(struct shard_copy *copy, const struct shard_assignment *assigned,
                         struct error *err)
{
    struct follower *follower = &copy->follower;
    const struct message_head *last = &follower->last;
    int64_t now_us = clock_steady_us();
    if (!follower->knows_last || !follower->contact_us || !follower->state.position.number ||
        last->kind == MESSAGE_SEAL || now_us < due_us(copy, assigned))
        return ST_OK;
    bool is_level = follower_is_level(follower);
    if ((!is_level && last->seq && !replica_has_passed(copy->replica, head_after(last))) ||
        should_give_way(copy, assigned, now_us))
        return ST_OK;
    /* A copy that has applied no message is a founder's, or a half of a split. */
    bool is_ahead = !is_level && follower->state.stream_seq;
    if (is_ahead && check_all_are_up(copy->cluster, err) != ST_OK)
        return err->status;

    if (copy_is_catalogue(copy))
        read_leases_inherit(&copy->cluster->read_leases, now_us - follower->heard_us < TAKEOVER_US);
    if (ownership_begin(copy, !assigned->split.shard, err) != ST_OK) {
        follower->knows_last = false;
        return ST_OK;
    }
    if (is_ahead)
        log_message(LOG_WARNING, "the stream of %s had lost entries, and goes on from this copy",
                    copy->title);
    log_message(LOG_INFO, "now owns %s", copy->title);
    copy->trimmed_us = now_us;
    follower_stop(copy);
    return ST_OK;
}
