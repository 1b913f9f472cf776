#include "cluster/replication/copy.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/thread.h"

#define TRIM_BYTES (64 * MIB)

enum {
    OWNER_STEP_US = 50000,
    RETRY_US = 200000,
    COMPLAINT_US = 30000000,
    TRIM_US = 60000000,
    HANDOVER_LAG = 2000, /* entries; a report is half a second old, so it is never quite none */
};

static const struct node_name nobody;

void copy_set_role(struct shard_copy *copy, enum copy_role role)
{
    if (atomic_exchange(&copy->role, role) != role)
        ticker_hurry(&copy->cluster->heart);
}

bool copy_lock_by(struct shard_copy *copy, int64_t until_us)
{
    pthread_mutex_lock(&copy->mutex);
    for (int64_t left_us; copy->is_locked && (left_us = until_us - clock_steady_us()) > 0;)
        thread_wait_ms(&copy->unlocked, &copy->mutex, MIN(left_us, LEASE_US) / 1000 + 1);
    bool was_free = !copy->is_locked;
    copy->is_locked = true;
    pthread_mutex_unlock(&copy->mutex);
    return was_free;
}

void copy_lock(struct shard_copy *copy)
{
    copy_lock_by(copy, INT64_MAX);
}

void copy_unlock(struct shard_copy *copy)
{
    pthread_mutex_lock(&copy->mutex);
    copy->is_locked = false;
    pthread_cond_broadcast(&copy->unlocked);
    pthread_mutex_unlock(&copy->mutex);
}

/* Logs a failure that will be tried again, but not too often. */
static void copy_complain(struct shard_copy *copy, const struct error *err)
{
    int64_t now_us = clock_steady_us();
    if (copy->cluster->leaving)
        return;
    if (!copy->complained_us || now_us - copy->complained_us > COMPLAINT_US) {
        log_message(LOG_WARNING, "%s: %s; trying again", copy->title, err->message);
        copy->complained_us = now_us;
    }
    usleep(RETRY_US);
}

struct stream *stream_of_shard(struct cluster *cluster, struct shard_name shard)
{
    char name[32];
    snprintf(name, sizeof name, "shard-%u", shard.id);
    return stream_new(cluster->bus, shard.first_home == HOME_CATALOGUE ? "catalogue"
                                    : shard.first_home == HOME_AUDIT   ? "audit"
                                                                       : name);
}

static bool is_wanted(struct cluster *cluster, struct shard_name shard,
                      const struct shard_assignment *assigned)
{
    return shard.first_home == HOME_CATALOGUE ||
           placed_is_holder(&assigned->placed, &cluster->membership.node);
}

static bool could_take_over(struct shard_copy *copy, const struct node_name *node)
{
    struct node_report member;
    members_find(&copy->cluster->members, node, &member);
    struct copy_report report = member_copy(&member, copy->replica->name);
    return member_is_up(&member) && member.is_ready && report.role == COPY_STANDBY &&
           report.number + HANDOVER_LAG >= copy->number;
}

/* Only while every holder is level, so that none has to take a fresh copy. */
static void trim_if_due(struct shard_copy *copy, const struct shard_assignment *assigned)
{
    copy_lock(copy); /* so that no entry is half sent */
    uint64_t seq = copy->needed_seq;
    bool is_due = copy->ownership.untrimmed_bytes > TRIM_BYTES ||
                  clock_steady_us() - copy->trimmed_us > TRIM_US;
    if (is_due)
        copy->ownership.untrimmed_bytes = 0;
    copy_unlock(copy);
    if (!is_due)
        return;
    copy->trimmed_us = clock_steady_us();
    replica_state(copy->replica); /* which waits until those entries are synced here */
    struct node_report *members = NULL;
    size_t count = members_list(&copy->cluster->members, &members);
    size_t level_holders = 0;
    for (const struct node_report *member = members; member < members + count; member++) {
        struct copy_report report = member_copy(member, copy->replica->name);
        if (!member_is_up(member) || report.role < COPY_STANDBY)
            continue;
        level_holders += placed_is_holder(&assigned->placed, &member->name);
        seq = MIN(seq, report.stream_seq);
    }
    free(members);
    struct error err;
    if (level_holders == assigned->placed.holder_count &&
        store_health(copy->cluster->store, &err) == ST_OK &&
        stream_trim(copy->stream, seq, &err) != ST_OK)
        copy_complain(copy, &err);
}

/* The first holder that could take over, or nobody. */
static const struct node_name *find_successor(struct shard_copy *copy,
                                              const struct shard_assignment *assigned)
{
    const struct placed_shard *placed = &assigned->placed;
    for (size_t at = 0; at < placed->holder_count; at++)
        if (could_take_over(copy, &placed->holders[at]))
            return &placed->holders[at];
    return &nobody;
}

/* With a full disk it can store nothing, and soon cannot keep its catalogue current either. */
static bool is_ailing(struct cluster *cluster)
{
    int64_t ready_until_us = cluster->read_leases.ready_until_us;
    return peers_is_full(cluster->store) || !ready_until_us ||
           ready_until_us <= clock_steady_us() - LEASE_US;
}

static void own(struct shard_copy *copy, const struct shard_assignment *assigned)
{
    const struct node_name *wanted = assigned->placed.holders;
    bool is_ousted = assigned->is_placed && !cluster_is_self(copy->cluster, wanted) &&
                     !assigned->split.shard && could_take_over(copy, wanted);
    struct error err;
    if (is_ousted || store_health(copy->cluster->store, &err) != ST_OK ||
        (is_ailing(copy->cluster) && find_successor(copy, assigned) != &nobody))
        ownership_end(copy, MESSAGE_RELEASE, find_successor(copy, assigned));
    else if (assigned->split.shard)
        ownership_end(copy, MESSAGE_SEAL, &nobody);
    else
        trim_if_due(copy, assigned);
    if (copy->role == COPY_OWNER)
        usleep(OWNER_STEP_US);
}

static enum status split(struct shard_copy *copy, const struct split *split, struct error *err)
{
    if (replica_split(copy->replica, split->cut, split->ids, err) != ST_OK)
        return err->status;
    log_message(LOG_INFO, "split its copy of %s", copy->title);
    copy->has_retired = true;
    ticker_hurry(&copy->cluster->supervisor);
    return ST_OK;
}

/* Asking for the stream of a shard that is gone would make it anew, so that is not followed. */
static enum status follow(struct shard_copy *copy, const struct shard_assignment *assigned,
                          struct error *err)
{
    struct cluster *cluster = copy->cluster;
    struct follower *follower = &copy->follower;
    if (assigned->is_gone)
        return split(copy, &assigned->split, err);
    if (!follower->vault)
        follower_restart(copy);
    enum status st = store_health(cluster->store, err);
    if (st == ST_OK)
        st = follower_step(copy, err);
    bool is_level = st == ST_OK && follower_is_level(follower);
    bool has_copy = follower->state.position.number;
    copy_set_role(copy, is_level ? COPY_STANDBY : has_copy ? COPY_BEHIND : COPY_NONE);
    if (st != ST_OK)
        return st;
    if (is_level && follower->last.kind == MESSAGE_SEAL && assigned->split.shard)
        return split(copy, &assigned->split, err);

    struct node_name owner;
    bool wanted = is_wanted(cluster, copy->replica->name, assigned) || !assigned->is_placed ||
                  !peers_is_ready(cluster->store);
    if (!has_copy && !wanted) {
        copy->has_retired = true;
        return ST_OK;
    }
    /* A claim is known by its heartbeat, perhaps before its message has been heard. */
    if (members_find_owner(&cluster->members, &cluster->membership.node,
                           copy->replica->name.first_home, &owner) &&
        follower->knows_last && follower->last.kind != MESSAGE_SEAL &&
        (!has_copy || !wanted || (!is_level && node_name_equal(&owner, &follower->last.node))))
        return copy_repair(copy, wanted, err);
    if (has_copy)
        follower_retrace(follower);
    return claim_if_due(copy, assigned, err);
}

static void *keep(void *argument)
{
    struct shard_copy *copy = argument;
    struct cluster *cluster = copy->cluster;
    while (!copy->has_retired) {
        struct shard_assignment assigned = cluster_assignment(cluster, copy->replica->name);
        struct error err;
        if (cluster->leaving) {
            ownership_end(copy, MESSAGE_RELEASE, find_successor(copy, &assigned));
            break;
        }
        if (copy->role == COPY_OWNER)
            own(copy, &assigned);
        else if (follow(copy, &assigned, &err) != ST_OK)
            copy_complain(copy, &err);
        if (!copy->has_retired && replica_do_wipe(copy->replica, &cluster->leaving, &err) != ST_OK)
            copy_complain(copy, &err);
    }
    follower_stop(copy);
    copy->has_retired = true;
    ticker_hurry(&cluster->heart);
    return NULL;
}

static struct shard_copy *copy_of(struct cluster *cluster, struct replica *replica)
{
    if (replica->keeper)
        return replica->keeper;
    struct shard_copy *copy = mem_alloc(sizeof *copy);
    *copy = (struct shard_copy){.cluster = cluster,
                                .replica = replica,
                                .stream = stream_of_shard(cluster, replica->name),
                                .has_retired = true,
                                .mutex = PTHREAD_MUTEX_INITIALIZER,
                                .unlocked = PTHREAD_COND_INITIALIZER};
    if (replica->name.first_home < PATIENT_HOMES)
        snprintf(copy->title, sizeof copy->title, "shard %u", replica->name.id);
    else
        snprintf(copy->title, sizeof copy->title, "%s",
                 copy_is_catalogue(copy) ? "the catalogue" : "the audit trail");
    replica->keeper = copy;
    pthread_mutex_lock(&cluster->lock);
    copy->next = cluster->copies;
    cluster->copies = copy;
    pthread_mutex_unlock(&cluster->lock);
    return copy;
}

static void join(struct shard_copy *copy)
{
    if (copy->has_thread)
        pthread_join(copy->thread, NULL);
    copy->has_thread = false;
}

void copies_supervise(struct cluster *cluster)
{
    struct replica *replicas[REPLICAS_MAX];
    size_t count = replicas_list(cluster->store, replicas);
    for (size_t i = 0; i < count && !cluster->leaving; i++) {
        struct shard_copy *copy = copy_of(cluster, replicas[i]);
        if (!copy->has_retired)
            continue;
        join(copy);
        struct shard_assignment assigned = cluster_assignment(cluster, replicas[i]->name);
        struct error err;
        if (replica_of(cluster->store, replicas[i]->name.first_home) != replicas[i] ||
            !(assigned.is_gone || is_wanted(cluster, replicas[i]->name, &assigned) ||
              replica_state(replicas[i]).position.number))
            continue;
        copy->number = replica_state(replicas[i]).position.number;
        copy->has_retired = false;
        copy->has_thread = thread_start(&copy->thread, "copy", keep, copy, &err) == ST_OK;
        if (!copy->has_thread)
            copy->has_retired = true;
    }
}

void copies_stop(struct cluster *cluster)
{
    for (struct shard_copy *copy = cluster_copies(cluster); copy; copy = copy->next)
        join(copy);
}

void copies_free(struct cluster *cluster)
{
    while (cluster->copies) {
        struct shard_copy *copy = cluster->copies;
        cluster->copies = copy->next;
        stream_free(copy->stream);
        free(copy);
    }
}
