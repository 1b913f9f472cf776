#include "cluster/replication/set_aside.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "cluster/cluster.h"
#include "store/backup/backup.h"
#include "store/peers/node.h"

#define PLACE "set-aside"
#define COMMIT_BYTES (16 * MIB)

/* Some of a view's entries, on their way to the other store. */
struct copied_range {
    struct view *source;
    struct key first, next; /* `next` is empty after the last */
};

/* A replica's own keys are left out, since its stream key would outlive an erasure there. */
static enum status decide_transfer(void *context, struct txn *txn, struct error *err)
{
    struct copied_range *transfer = context;
    struct iter *iter = iter_new(transfer->source);
    for (iter_seek(iter, key_bytes(&transfer->first));
         iter->valid && txn->changes.len < COMMIT_BYTES; iter_next(iter)) {
        if (key_table_of(iter->key) == TABLE_REPLICA)
            continue;
        txn_put(txn, iter->key, iter->value);
        txn_count_record(txn, entry_is_record(iter->key, iter->value));
    }
    transfer->next.len = 0;
    if (iter->valid)
        key_add(&transfer->next, iter->key);
    iter_free(iter);
    return view_status(transfer->source, err);
}

static enum status copy_view(struct view *source, struct store *target, const atomic_bool *abandon,
                             struct error *err)
{
    struct copied_range transfer = {.source = source};
    do {
        transfer.first = transfer.next;
        if (*abandon)
            return error_set(err, ST_BUSY, "the server is stopping");
        if (commit_bulk(target, source->first_home, decide_transfer, &transfer, err) != ST_OK)
            return err->status;
    } while (transfer.next.len);
    return ST_OK;
}

static enum status make_store_like(struct store *store, const char *folder, struct store **made,
                                   struct error *err)
{
    struct shard_name names[STORE_MAX_SHARDS];
    struct store_seed seed = {.secret = vault_secret(store->vault).data,
                              .manifest = {.utc_offset_minutes = store->utc_offset_minutes,
                                           .shard_count = store_list_shards(store, names)}};
    for (size_t i = 0; i < seed.manifest.shard_count; i++) {
        seed.manifest.shards[i].id = names[i].id;
        seed.manifest.shards[i].first_home = names[i].first_home;
    }
    for (unsigned item = 0; item < STORE_MAX_ITEMS; item++)
        seed.compression[item] = (uint8_t)store_compression(store, item);
    struct store_options options = {.folder = folder, .key_file = store->key_file};
    return store_open_seeded(&options, &seed, made, err);
}

/* They are all viewed first, so that the catalogue is not replaced before its turn comes. */
static enum status fill(struct store *target, struct replica *const *replicas, size_t count,
                        const atomic_bool *abandon, struct error *err)
{
    struct view *views[REPLICAS_MAX];
    for (size_t i = 0; i < count; i++)
        views[i] = replica_view(replicas[i]);
    enum status st = ST_OK;
    for (size_t i = 0; i < count; i++) {
        if (st == ST_OK)
            st = copy_view(views[i], target, abandon, err);
        view_close(views[i]);
    }
    return st == ST_OK ? backup_finish_restore(target, err) : st;
}

enum status set_aside_replicas(struct store *store, struct replica *const *replicas, size_t count,
                               const atomic_bool *abandon, struct error *err)
{
    char *draft = mem_printf("%s/" PLACE "/.draft", store->folder);
    char *path = mem_printf("%s/" PLACE "/%" PRId64, store->folder, clock_now_ms());
    struct store *target = NULL;
    file_remove_tree(draft);
    enum status st = make_store_like(store, draft, &target, err);
    if (st == ST_OK)
        st = fill(target, replicas, count, abandon, err);
    store_close(target);
    if (st == ST_OK)
        st = rename(draft, path) == 0 ? file_sync_parent(path, err)
                                      : error_from_errno(err, errno, "could not make %s", path);
    if (st == ST_OK)
        log_message(LOG_ERROR, "NATS has lost writes; run suifang recover %s", path);
    else
        file_remove_tree(draft);
    free(path);
    free(draft);
    return st;
}

glob_t cluster_list_set_aside(const struct store *store)
{
    struct buffer pattern = {0};
    for (const char *at = store->folder; *at; at++)
        buffer_printf(&pattern, strchr("*?[\\", *at) ? "\\%c" : "%c", *at);
    buffer_add_text(&pattern, "/" PLACE "/[0-9]*");
    glob_t found = {0};
    glob(buffer_text(&pattern), 0, NULL, &found);
    buffer_free(&pattern);
    return found;
}
