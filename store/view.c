#include "store/view.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "store/engine/directory.h"
#include "store/engine/state.h"
#include "store/peers/node.h"
#include "store/peers/remote_view.h"

static struct memtable *hold_unless_empty(struct memtable *table)
{
    return table && !memtable_is_empty(table) ? memtable_hold(table) : NULL;
}

static struct view *blank_view(struct shard *shard)
{
    struct view *view = mem_alloc(sizeof *view);
    memset(view, 0, offsetof(struct view, failure.message));
    view->shard = shard_hold(shard);
    view->first_home = shard->first_home;
    view->last_home = shard->last_home;
    return view;
}

struct view *view_of_nothing(struct store *store, uint32_t home)
{
    pthread_mutex_lock(&store->view_lock);
    struct view *view = blank_view(store->shards[store_shard_at(store, home)]);
    pthread_mutex_unlock(&store->view_lock);
    return view;
}

struct view *view_of_file(struct shard *shard)
{
    struct view *view = blank_view(shard);
    shard_error(shard, readers_begin(&shard->readers, shard->env, &view->file), &view->failure);
    return view;
}

/* Under view_lock. The file holds nothing that the memtables held here could contradict, since
 * only a frozen table is ever written to it, and that is let go under the same lock. */
static struct view *view_of(struct store *store, struct shard *shard, bool unsynced)
{
    struct view *view = view_of_file(shard);
    view->active = unsynced ? memtable_hold(shard->active) : hold_unless_empty(shard->active);
    view->frozen = hold_unless_empty(shard->frozen);
    view->active_records = shard->active->synced_records;
    view->seq = unsynced ? UINT64_MAX : store->synced_seq;
    if (shard->replica) {
        view->epoch = shard->replica->epoch;
        view->was_locked = shard->replica->locked_by || shard->replica->lateness == LATE_AND_HIDDEN;
    }
    return view;
}

struct view *view_new(struct store *store, uint32_t home, bool unsynced)
{
    pthread_mutex_lock(&store->view_lock);
    struct view *view = view_of(store, store->shards[store_shard_at(store, home)], unsynced);
    pthread_mutex_unlock(&store->view_lock);
    return view;
}

void view_start_counting(struct store *store, struct view *view, uint32_t home)
{
    view->opened_us = clock_steady_us();
    store_count_home(store, home);
}

OUT_OF_LINE enum status view_open(struct store *store, uint32_t home, struct view **view,
                                  struct error *err)
{
    *view = store->is_clustered ? view_reach(store, home) : view_new(store, home, false);
    if (!store->is_clustered)
        view_start_counting(store, *view, home);
    enum status st = view_status(*view, err);
    if (st != ST_OK) {
        view_close(*view);
        *view = NULL;
    }
    return st;
}

static void close_at(struct view *view, int64_t now_us)
{
    if (!view)
        return;
    if (view->opened_us && view->read_bytes) {
        view->shard->counts[COUNT_READS]++;
        view->shard->counts[COUNT_READ_BYTES] += view->read_bytes;
        int64_t elapsed_us = now_us - view->opened_us;
        view->shard->counts[COUNT_READ_US] += (uint64_t)elapsed_us;
        view->shard->counts[COUNT_READ_BUCKETS + latency_bucket(elapsed_us)]++;
    }
    remote_view_free(view->remote);
    readers_end(&view->shard->readers, view->shard->table, &view->file);
    memtable_release(view->active);
    memtable_release(view->frozen);
    shard_release(view->shard);
    free(view);
}

OUT_OF_LINE void view_close(struct view *view)
{
    close_at(view, view && view->opened_us ? clock_steady_us() : 0);
}

enum status view_status(const struct view *view, struct error *err)
{
    if (view->failure.status != ST_OK)
        *err = view->failure;
    return view->failure.status;
}

enum status iter_open(struct store *store, uint32_t home, struct iter **iter, struct error *err)
{
    struct view *view = NULL;
    enum status st = view_open(store, home, &view, err);
    *iter = view ? iter_new(view) : NULL;
    return st;
}

enum status iter_close(struct iter *iter, struct error *err)
{
    struct view *view = iter->view;
    iter_free(iter);
    enum status st = view_status(view, err);
    view_close(view);
    return st;
}

bool view_has_home(const struct view *view, uint32_t home)
{
    return view->first_home <= home && home <= view->last_home;
}

bool view_is_remote(const struct view *view)
{
    return view->remote;
}

void view_prefetch(const struct view_seek *seeks, size_t count)
{
    struct memtable_search in_memory[2 * VIEW_PREFETCH_MAX];
    struct directory_search in_files[VIEW_PREFETCH_MAX];
    _Static_assert(COUNT_OF(in_memory) <= MEMTABLE_SEARCHES_MAX &&
                       COUNT_OF(in_files) <= DIRECTORY_SEARCHES_MAX,
                   "they are made at once");
    size_t memory_count = 0;
    size_t file_count = 0;
    for (const struct view_seek *seek = seeks; seek < seeks + count; seek++) {
        const struct view *view = seek->view;
        struct bytes key = key_bytes(&seek->key);
        if (view->active)
            in_memory[memory_count++] = (struct memtable_search){view->active, key};
        if (view->frozen)
            in_memory[memory_count++] = (struct memtable_search){view->frozen, key};
        if (view->file.directory)
            in_files[file_count++] = (struct directory_search){view->file.directory, key};
    }
    directory_prefetch(in_files, file_count);
    memtable_prefetch(in_memory, memory_count);
}

void view_expect(const struct view *view, struct bytes key)
{
    if (view->file.directory)
        directory_find(view->file.directory, key);
}

static bool table_lacks(const struct view *view, const struct memtable *table, struct bytes prefix)
{
    if (!table)
        return true;
    struct memtable_cursor cursor = {.table = table, .seq = view->seq};
    memtable_seek(&cursor, prefix);
    return !cursor.node || !bytes_starts_with(cursor.change.key, prefix);
}

bool view_lacks(const struct view *view, struct bytes prefix)
{
    return view->file.directory &&
           directory_lacks(view->file.directory, view->shard->dictionary, prefix) &&
           table_lacks(view, view->active, prefix) && table_lacks(view, view->frozen, prefix);
}

void view_insist_on_file(struct view *view)
{
    view->file.directory = NULL;
    if (view->file.txn && view->failure.status == ST_OK)
        pages_verify(view->shard, PAGES_TO_CHECK, &view->failure);
}

bool view_damaged(struct view *view, const char *what)
{
    if (view->failure.status == ST_OK)
        shard_damaged(view->shard, what, &view->failure);
    return false;
}

struct shard_facts view_facts(struct view *view)
{
    if (view->remote)
        return view->remote->facts;
    const struct shard *shard = view->shard;
    struct shard_facts facts = {shard->id, shard->first_home, shard->last_home, 0, 0};
    struct shard_mark mark;
    if (view->failure.status != ST_OK ||
        (shard->pages == PAGES_UNREADABLE &&
         pages_verify(view->shard, PAGES_TO_OPEN, &view->failure) != ST_OK) ||
        shard_read_mark(shard, view->file.txn, &mark, &view->failure) != ST_OK)
        return facts;
    if (view->frozen && mark.seq < view->frozen->frozen_seq)
        mark.records += view->frozen->records;
    facts.records = (uint64_t)(mark.records + view->active_records);
    int fd = -1;
    struct stat file;
    if (mdb_env_get_fd(shard->env, &fd) == 0 && fstat(fd, &file) == 0)
        facts.bytes = (uint64_t)file.st_size;
    return facts;
}

size_t store_list_shards(struct store *store, struct shard_name names[STORE_MAX_SHARDS])
{
    pthread_mutex_lock(&store->view_lock);
    size_t count = store->shard_count - SPECIAL_SHARDS;
    for (size_t i = 0; i < count; i++) {
        const struct shard *shard = store->shards[i];
        names[i] = (struct shard_name){shard->id, shard->first_home, shard->last_home};
    }
    pthread_mutex_unlock(&store->view_lock);
    return count;
}

void snapshot_open_all(struct store *store, struct snapshot *snapshot)
{
    int64_t now_us = clock_steady_us();
    pthread_mutex_lock(&store->view_lock);
    size_t total = store->shard_count;
    *snapshot = (struct snapshot){.count = total - SPECIAL_SHARDS};
    snapshot->views = mem_resize(NULL, total, sizeof(struct view *));
    for (size_t i = 0; i < total; i++)
        snapshot->views[i] = view_of(store, store->shards[i], false);
    pthread_mutex_unlock(&store->view_lock);
    for (size_t i = 0; i < total; i++)
        snapshot->views[i]->opened_us = now_us;
}

enum status snapshot_open(struct store *store, struct snapshot *snapshot, struct error *err)
{
    if (store->is_clustered)
        return store->peers->hooks->open_snapshot(store, snapshot, err);
    snapshot_open_all(store, snapshot);
    enum status st = ST_OK;
    for (size_t i = 0; i < snapshot->count + SPECIAL_SHARDS && st == ST_OK; i++)
        st = view_status(snapshot->views[i], err);
    if (st != ST_OK)
        snapshot_close(snapshot);
    return st;
}

void snapshot_close(struct snapshot *snapshot)
{
    if (!snapshot->views)
        return;
    int64_t now_us = clock_steady_us();
    for (size_t i = 0; i < snapshot->count + SPECIAL_SHARDS; i++)
        close_at(snapshot->views[i], now_us);
    free(snapshot->views);
    gathered_free(snapshot->gathered);
    *snapshot = (struct snapshot){0};
}

struct view *snapshot_view(const struct snapshot *snapshot, uint32_t home)
{
    size_t at = home < PATIENT_HOMES ? 0 : snapshot->count;
    while (snapshot->views[at]->last_home < home)
        at++;
    return snapshot->views[at];
}
