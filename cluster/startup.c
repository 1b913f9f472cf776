#include "cluster/startup.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/pool.h"
#include "cluster/calls/transaction.h"
#include "cluster/placement/placer.h"
#include "cluster/read_leases.h"
#include "cluster/replication/copy.h"
#include "cluster/scatter/scatter.h"
#include "store/catalogue.h"
#include "store/keyfile.h"

enum { RETRY_US = 100000, POLL_US = 10000, REMINDER_US = 10000000 };
enum { RENEWER_MS = 100, SUPERVISOR_MS = 1000, READ_LEASE_MS = 50, PLACER_MS = 500 };
enum { COORDINATORS_MAX = 128, TRANSACTIONS_WAITING_MAX = 8192 };

bool cluster_name_is_sound(const char *name, bool is_node)
{
    static const char letters[] =
        ".-_0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    size_t len = strlen(name);
    return len && len < NODE_NAME_SIZE && strspn(name, letters + !is_node) == len;
}

static bool find_owner(struct store *store, uint32_t home, struct node_name *owner)
{
    return members_find_owner(&peers_cluster(store)->members, peers_own_name(store), home, owner);
}

static size_t list_others(struct store *store, struct node_name nodes[NODES_MAX])
{
    return members_others(&peers_cluster(store)->members, peers_own_name(store), false, nodes);
}

static void close_store(struct store *store)
{
    struct cluster *cluster = peers_cluster(store);
    pthread_mutex_lock(&cluster->lock);
    struct pool *coordinators = cluster->coordinators;
    cluster->coordinators = NULL;
    pthread_mutex_unlock(&cluster->lock);
    pool_free(coordinators);
    pool_free(cluster->resolvers);
    cluster->resolvers = NULL;
    handles_expire(cluster, INT64_MAX);
}

static const struct cluster_hooks hooks = {.call = rpc_call,
                                           .release = rpc_release,
                                           .find_owner = find_owner,
                                           .list_others = list_others,
                                           .await_ready = rpc_await_ready,
                                           .open_view = remote_view_open,
                                           .open_snapshot = remote_snapshot_open,
                                           .append = ownership_append,
                                           .await_late = ownership_await_late,
                                           .end_late = ownership_end_late,
                                           .coordinate = coordinator_submit,
                                           .close = close_store,
                                           .queries = &scattered_queries,
                                           .writes = &forwarded_writes};

/* Says now and then why it waits. False if it was told to stop. */
static bool keep_waiting(struct cluster *cluster, int64_t *reminded_us, useconds_t pause_us,
                         struct error *err)
{
    if (cluster->options.should_stop()) {
        error_set(err, ST_BUSY, "stopped while waiting for the cluster");
        return false;
    }
    if (clock_steady_us() - *reminded_us >= REMINDER_US) {
        log_message(LOG_WARNING, "%s; waiting", err->message);
        *reminded_us = clock_steady_us();
    }
    usleep(pause_us);
    return true;
}

/* Before any founding record is written, since one sealed under the wrong key would use up the
 * name. */
static enum status check_key_fits(struct vault *vault, const struct store_options *store,
                                  struct error *err)
{
    struct manifest manifest = {0};
    uint8_t key_check[KEY_CHECK_BYTES];
    enum status st = manifest_read(store->folder, &manifest, err);
    free(manifest.key_file);
    vault_hash(vault, HASH_KEY_CHECK, BYTES_NONE, key_check, sizeof key_check);
    if (st != ST_OK || !memcmp(key_check, manifest.key_check, sizeof key_check))
        return st == ST_NOT_FOUND ? ST_OK : st;
    error_set(err, ST_FORBIDDEN, "%s holds the wrong key for the store in %s", store->key_file,
              store->folder);
    return error_hint(err, "A store keeps its key for life. Name the file that it was made or "
                           "restored with: by default, store.key in its folder.");
}

static enum status read_key(struct cluster *cluster, const struct store_options *store,
                            struct error *err)
{
    uint8_t secret[VAULT_SECRET_BYTES];
    enum status st = keyfile_read(store->key_file, secret, err);
    if (st == ST_NOT_FOUND)
        return error_hint(err, "Copy it from another node, or from the store that founds the "
                               "cluster. For an empty cluster, make one with suifang key new.");
    if (st != ST_OK)
        return st;
    struct vault *own = vault_new(secret);
    cluster->vault = vault_derive(own, HASH_NODES_KEY, BYTES_NONE);
    st = check_key_fits(own, store, err);
    vault_free(own);
    explicit_bzero(secret, sizeof secret);
    return st;
}

/* Whatever it makes of an empty call, a node of that name answers it. */
static enum status check_name_is_free(struct cluster *cluster, struct error *err)
{
    struct buffer reply = {0};
    const struct node_name *name = &cluster->membership.node;
    enum status st = bus_receive(bus_send(cluster->bus, name, BYTES_NONE), &reply, err);
    buffer_free(&reply);
    if (st != ST_OK)
        return ST_OK;
    error_set(err, ST_CONFLICT, "cannot join the cluster: a node named %s is running", name->text);
    return error_hint(err, "Give each node a name of its own with --node.");
}

enum status cluster_join(const struct cluster_options *options, struct store_options *store,
                         struct cluster **joined, struct error *err)
{
    struct cluster *cluster = *joined = mem_alloc(sizeof *cluster);
    *cluster = (struct cluster){
        .options = *options,
        .membership = {&hooks, cluster, .node = node_name_of(bytes_of(options->node))},
        .members.lock = PTHREAD_MUTEX_INITIALIZER,
        .read_leases = {cluster, .lock = PTHREAD_MUTEX_INITIALIZER,
                        .until_us.value_size = sizeof(int64_t)},
        .placer.cluster = cluster,
        .handles_lock = PTHREAD_MUTEX_INITIALIZER,
        .handle_returned = PTHREAD_COND_INITIALIZER,
        .set_aside_lock = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .coordinators = pool_new("coordinator", COORDINATORS_MAX, TRANSACTIONS_WAITING_MAX)};
    if (read_key(cluster, store, err) != ST_OK)
        return err->status;
    int64_t reminded_us = clock_steady_us() - REMINDER_US + RENEWAL_US;
    enum status st = ST_OK;
    do {
        st = cluster->bus ? ST_OK
                          : bus_open(&cluster->options.bus, cluster->vault, &cluster->bus, err);
        if (st == ST_OK)
            st = founding_settle(cluster, store, err);
    } while (st == ST_UNAVAILABLE && keep_waiting(cluster, &reminded_us, RETRY_US, err));
    store->membership = &cluster->membership;
    return st == ST_OK ? check_name_is_free(cluster, err) : err->status;
}

struct shard_copy *cluster_copies(struct cluster *cluster)
{
    pthread_mutex_lock(&cluster->lock);
    struct shard_copy *first = cluster->copies;
    pthread_mutex_unlock(&cluster->lock);
    return first;
}

void cluster_placement(struct cluster *cluster, struct placement *placement)
{
    pthread_mutex_lock(&cluster->lock);
    *placement = cluster->placement;
    pthread_mutex_unlock(&cluster->lock);
}

struct shard_assignment cluster_assignment(struct cluster *cluster, struct shard_name shard)
{
    pthread_mutex_lock(&cluster->lock);
    struct shard_assignment assigned = placement_assignment(&cluster->placement, shard);
    pthread_mutex_unlock(&cluster->lock);
    return assigned;
}

static enum status note_placement(void *context, struct bytes name, const json_t *document,
                                  struct error *err)
{
    struct cluster *cluster = context;
    (void)name;
    pthread_mutex_lock(&cluster->lock);
    cluster->placement.node_count = cluster->placement.shard_count = 0;
    bool is_sound = !document || placement_read(document, &cluster->placement);
    pthread_mutex_unlock(&cluster->lock);
    ticker_hurry(&cluster->supervisor);
    return is_sound ? ST_OK : error_set(err, ST_DAMAGED, "the cluster's placement is malformed");
}

static void announce(struct cluster *cluster, bool has_left)
{
    struct node_report self = {.name = cluster->membership.node,
                               .process = cluster->process,
                               .started_ms = cluster->started_ms,
                               .is_ready = peers_is_ready(cluster->store) &&
                                           !peers_is_full(cluster->store) && !cluster->leaving,
                               .has_left = has_left};
    for (struct shard_copy *copy = cluster_copies(cluster); copy && self.copy_count < REPLICAS_MAX;
         copy = copy->next)
        if (!copy->has_retired || has_left)
            self.copies[self.copy_count++] = (struct copy_report){copy->replica->name, copy->role,
                                                                  copy->number, copy->needed_seq};
    struct buffer news = {0};
    member_write(&self, &news);
    if (members_note(&cluster->members, &self))
        ticker_hurry(&cluster->placer.ticker);
    bus_announce(cluster->bus, buffer_bytes(&news));
    buffer_free(&news);
}

static void beat(void *context)
{
    struct cluster *cluster = context;
    if (peers_is_stuck(cluster->store)) /* so that the others treat it as dead */
        return;
    announce(cluster, false);
    bus_reassure(cluster->bus);
    participant_resolve_overdue(cluster);
}

static void hear(void *context, struct bytes news)
{
    struct cluster *cluster = context;
    if (news.len && news.data[0] != PEERS_PROTOCOL &&
        clock_steady_us() >= cluster->next_version_warning_us) {
        log_message(LOG_ERROR, "ignoring a node that runs another version of suifang; stop it");
        cluster->next_version_warning_us = clock_steady_us() + REMINDER_US;
    }
    struct node_report member = {0};
    if (!member_read(news, &member) || member.process == cluster->process)
        return;
    if (!cluster_is_self(cluster, &member.name)) {
        if (members_note(&cluster->members, &member)) {
            ticker_hurry(&cluster->placer.ticker);
            if (!member.is_ready) /* it may have just started, and know nobody */
                ticker_hurry(&cluster->heart);
        }
    } else if (member.started_ms < cluster->started_ms && !member.has_left) {
        log_message(LOG_ERROR, "another node is named %s too; stopping", member.name.text);
        _Exit(EXIT_FAILURE);
    }
}

static void supervise(void *cluster)
{
    copies_supervise(cluster);
    handles_expire(cluster, clock_steady_us());
}

enum status cluster_start(struct cluster *cluster, struct database *db,
                          const struct fold *const *folds, const atomic_bool *give_up,
                          struct error *err)
{
    cluster->db = db;
    cluster->store = db->store;
    cluster->folds = folds;
    cluster->give_up = give_up;
    cluster->resolvers = pool_new("resolver", REPLICAS_MAX, 0);
    cluster->process = vault_random_id();
    cluster->started_ms = clock_now_ms();
    cluster->placer.watched_since_us = clock_steady_us();
    read_leases_serve(&cluster->read_leases);
    repairs_serve(cluster);
    views_serve(cluster);
    participant_serve(cluster);
    writes_serve(cluster);
    scans_serve(cluster);
    checks_serve(cluster);
    if (catalogue_watch(db->store, PLACEMENT_KIND, note_placement, cluster, err) != ST_OK)
        return err->status;
    bus_listen(cluster->bus, &cluster->membership.node,
               (struct bus_listener){rpc_answer, hear, cluster});
    copies_supervise(cluster); /* so that its first heartbeat tells of every copy (C4) */
    if (ticker_start(&cluster->heart, "heart", HEARTBEAT_MS, beat, cluster, err) != ST_OK ||
        ticker_start(&cluster->renewer, "renewer", RENEWER_MS, ownership_renew_all, cluster, err) !=
            ST_OK ||
        ticker_start(&cluster->supervisor, "supervisor", SUPERVISOR_MS, supervise, cluster, err) !=
            ST_OK ||
        ticker_start(&cluster->read_leases.ticker, "leaser", READ_LEASE_MS, read_leases_renew,
                     &cluster->read_leases, err) != ST_OK)
        return err->status;
    return ticker_start(&cluster->placer.ticker, "placer", PLACER_MS, placer_tick, cluster, err);
}

enum status cluster_await_ready(struct cluster *cluster, struct error *err)
{
    int64_t reminded_us = clock_steady_us();
    while (!peers_is_ready(cluster->store)) {
        error_set(err, ST_UNAVAILABLE, "could not reach a leader among the cluster's other nodes");
        if (!keep_waiting(cluster, &reminded_us, POLL_US, err))
            return err->status;
    }
    return ST_OK;
}

bool cluster_was_founded_here(const struct cluster *cluster)
{
    return cluster->membership.founds;
}

void cluster_stop(struct cluster *cluster)
{
    if (!cluster || !cluster->store || cluster->leaving)
        return;
    /* What is left in its outbox would wait for this node's return. */
    struct node_name owner;
    if (peers_is_ready(cluster->store) && peers_find_owner(cluster->store, HOME_AUDIT, &owner)) {
        struct peer_call call = {.procedure = CALL_COLLECT_AUDIT, .node = owner, .is_bare = true};
        (void)!peers_call(cluster->store, &call, 1, &(struct error){0});
        buffer_free(&call.reply);
    }
    cluster->leaving = true;
    ticker_stop(&cluster->supervisor);
    copies_stop(cluster);
    ticker_stop(&cluster->renewer);
    cluster->stopping = true;
    bus_stop(cluster->bus);
    handles_expire(cluster, INT64_MAX);
    ticker_stop(&cluster->placer.ticker);
    ticker_stop(&cluster->read_leases.ticker);
    peers_set_ready(cluster->store, 0);
    ticker_stop(&cluster->heart);
    announce(cluster, true);
    catalogue_unwatch(cluster->store, cluster);
}

void cluster_free(struct cluster *cluster)
{
    if (!cluster)
        return;
    pool_free(cluster->coordinators); /* if no store was opened */
    map_free(&cluster->routes);
    copies_free(cluster);
    bus_close(cluster->bus);
    free(cluster->placer.survey);
    map_free(&cluster->read_leases.until_us);
    free(cluster->members.all);
    vault_free(cluster->vault);
    free(cluster);
}
