/* joins.h: how hospitals relate: which are one, because they were joined (ingest/join.h), and which
 * are below which, as a village is below its township.
 *
 * A record is always keyed by the hospital that it was sent as, so neither relation moves one.
 * Joined hospitals have a root, which all their records show. They stand where the root stands in
 * the tree, and whatever is below one of them is below all.
 * Threads: any. A reader takes no lock.
 */
#ifndef RECORDS_JOINS_H
#define RECORDS_JOINS_H
#include "base/arena.h"
#include "store/commit.h"

#define HOSPITAL_NEVER_CLOSED INT32_MAX

/* The catalogue's hospitals at one moment. NULL stands for a store with none. */
struct joins {
    struct join_cache *cache;
    struct store *store;
    uint64_t version;
    size_t key_count;         /* which no chain of hospitals can pass, unless it is a cycle */
    bool has_joins, has_tree; /* or once had */
};

/* Follows the catalogue. Free it after the store is closed, even if opening fails. */
MUST_CHECK enum status join_cache_open(struct store *store, struct join_cache **cache,
                                       struct error *err);
void join_cache_free(struct join_cache *cache);

/* A copy of `text` that lasts as long as the cache. */
struct bytes join_cache_keep(struct join_cache *cache, struct bytes text);

/* It never changes, and lasts as long as the cache, as does all that it lends. */
const struct joins *joins_now(struct join_cache *cache);

static inline bool joins_any(const struct joins *joins)
{
    return joins && joins->has_joins;
}

/* An entry of the catalogue (records/hospitals.h). What it lacks is empty. */
struct hospital_entry {
    struct hospital_key key;
    struct bytes text, same_as, code, name, closed, join_into, join_state;
    const struct bytes *former_names;
    size_t former_name_count;
    int32_t last_open_day; /* `closed`, or HOSPITAL_NEVER_CLOSED */
    bool is_alias;
};

/* Never NULL: one that is not in the catalogue has no text. */
const struct hospital_entry *joins_entry(const struct joins *joins, const struct hospital_key *key);

bool hospital_entry_has_name(const struct hospital_entry *entry, struct bytes name);

struct join_group {
    const struct hospital_key *root;
    const struct hospital_key *members; /* in order, the root among them */
    size_t count;
};

/* A hospital that is in no join is a group of its own, which borrows `hospital`. */
struct join_group joins_group(const struct joins *joins, const struct hospital_key *hospital);

static inline const struct hospital_key *joins_root(const struct joins *joins,
                                                    const struct hospital_key *hospital)
{
    return joins_any(joins) ? joins_group(joins, hospital).root : hospital;
}

/* Whether `hospital` is `whole`, or was joined into it, directly or through others. */
bool joins_is_part_of(const struct joins *joins, const struct hospital_key *hospital,
                      const struct hospital_key *whole);

/* Whether `hospital` is `above`, is joined with it, or is below it at any depth. */
bool joins_covers(const struct joins *joins, const struct hospital_key *above,
                  const struct hospital_key *hospital);

/* The root of the hospital that it is directly below; NULL at the top. */
const struct hospital_key *joins_parent(const struct joins *joins,
                                        const struct hospital_key *hospital);

/* The root of that child of `top` which covers `hospital`, or of `top` for `top` itself. If `top`
 * does not cover it, as a key of zeros never does, it is the one at the top of the whole tree. */
const struct hospital_key *joins_branch(const struct joins *joins, const struct hospital_key *top,
                                        const struct hospital_key *hospital);

/* In no order, and held by the arena that was given. */
struct hospital_keys {
    struct hospital_key *items;
    size_t count, capacity;
};

/* These add to `keys`: all that a hospital covers; its own entry, and those of its aliases and of
 * all that are joined with it; those that have or had a name; and every root. */
void joins_add_covered(const struct joins *joins, const struct hospital_key *hospital,
                       struct arena *arena, struct hospital_keys *keys);
void joins_add_synonyms(const struct joins *joins, const struct hospital_key *hospital,
                        struct arena *arena, struct hospital_keys *keys);
void joins_add_named(const struct joins *joins, struct bytes name, struct arena *arena,
                     struct hospital_keys *keys);
void joins_add_roots(const struct joins *joins, struct arena *arena, struct hospital_keys *keys);
void hospital_keys_add(struct hospital_keys *keys, const struct hospital_key *key,
                       struct arena *arena);

/* Gives the scope of one hospital, or of an alias of one, all that the hospital covers. */
struct scope;
void joins_widen_scope(const struct joins *joins, struct scope *scope);

/* Replaces the id of a record that a join has folded or re-keyed with that of the record which is
 * shown for it. `view` is of the patient's shard, and damage fails it. */
void joins_follow_id(const struct joins *joins, struct view *view, struct rowkey *id);
#endif
