/* view.h: reading shards as they stood at one moment.
 *
 * A view holds every write acknowledged before it was opened, and none that could still be lost
 * (invariant 2). Opening one never waits for a write. Close it soon: while it is open the shard's
 * file cannot reuse its free pages, so never hold one while waiting for a client.
 *
 * Failure sticks. When an iterator meets damage it reports no more entries, which looks like the
 * end: check view_status before acting on an end or an absence (invariants 8 and 9).
 *
 * In a cluster a view may be of another node's shard. Opening and reading it then wait for that
 * node, and a snapshot's views are of about one moment, though each transaction is in all or none
 * of them.
 *
 * Threads: a view and its iterators are used by one thread at a time, which may change.
 */
#ifndef STORE_VIEW_H
#define STORE_VIEW_H
#include "base/error.h"
#include "store/series.h"
#include "store/store.h"

struct view;

/* Views the shard that owns `home` (keys.h). */
MUST_CHECK enum status view_open(struct store *store, uint32_t home, struct view **view,
                                 struct error *err);
void view_close(struct view *view);
MUST_CHECK enum status view_status(const struct view *view, struct error *err);

bool view_has_home(const struct view *view, uint32_t home);
bool view_is_remote(const struct view *view); /* its shard is another node's */

/* A hint that `key` will soon be sought, so that memory can be fetched while other work is done. */
void view_expect(const struct view *view, struct bytes key);

enum { VIEW_PREFETCH_MAX = 16 };

struct view_seek {
    const struct view *view;
    struct key key;
};

/* The same for several seeks, all but their blocks, which is quicker done together. */
void view_prefetch(const struct view_seek *seeks, size_t count);

/* True only if no key starts with `prefix`. False says nothing: it only spares some seeks. */
bool view_lacks(const struct view *view, struct bytes prefix);

/* For a check of the file: fails the view unless LMDB's own pages are sound, and iterators made
 * from now on use nothing that memory remembers of them. */
void view_insist_on_file(struct view *view);

/* For a caller that finds an entry malformed or missing. Fails the view; returns false. */
bool view_damaged(struct view *view, const char *what);

struct shard_name {
    uint32_t id, first_home, last_home;
};

/* The patients' shards in key order, as this node last heard. Returns how many. It never waits. */
size_t store_list_shards(struct store *store, struct shard_name names[STORE_MAX_SHARDS]);

struct shard_facts {
    uint32_t id;
    uint32_t first_home, last_home;
    uint64_t records; /* not voided */
    uint64_t bytes;   /* of its file */
};

struct shard_facts view_facts(struct view *view);

/* Every shard at the same moment. `views` starts with the patients' `count` shards, in key order;
 * use snapshot_view for the others. Different threads may use different views. */
struct snapshot {
    struct view **views;
    size_t count;
    struct gathered *gathered; /* in a cluster, which node each view is on */
};

MUST_CHECK enum status snapshot_open(struct store *store, struct snapshot *snapshot,
                                     struct error *err);
void snapshot_close(struct snapshot *snapshot);
struct view *snapshot_view(const struct snapshot *snapshot, uint32_t home);

/* Walks a view's entries in key order, across its tables. */
struct iter {
    bool valid;              /* it is at an entry */
    struct bytes key, value; /* borrowed until it moves */
    struct view *view;
};

struct iter *iter_new(struct view *view); /* free it before the view is closed */
void iter_free(struct iter *iter);

/* An iterator with a view of its own. Closing it returns that view's status. */
MUST_CHECK enum status iter_open(struct store *store, uint32_t home, struct iter **iter,
                                 struct error *err);
MUST_CHECK enum status iter_close(struct iter *iter, struct error *err);

/* Each returns `valid`. A seek near the last one is cheap. Going back costs a seek for each step.
 * The key sought may be the iterator's own. */
bool iter_seek(struct iter *iter, struct bytes key);         /* the first at or after `key` */
bool iter_seek_before(struct iter *iter, struct bytes key);  /* the last before `key` */
bool iter_seek_past(struct iter *iter, struct bytes prefix); /* the first after all with `prefix` */
bool iter_next(struct iter *iter);

/* `iter` is at a row. Gives it with those after it in its series that are in the same block, which
 * may not be all, and stands at the last. Their values are borrowed until it moves. */
void iter_series(struct iter *iter, struct series *series);

static inline bool iter_find(struct iter *iter, struct bytes key)
{
    return iter_seek(iter, key) && bytes_equal(iter->key, key);
}

static inline bool iter_within(const struct iter *iter, struct bytes prefix)
{
    return iter->valid && bytes_starts_with(iter->key, prefix);
}
#endif
