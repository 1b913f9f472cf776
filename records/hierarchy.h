/* hierarchy.h: how hospitals relate: which are one, because they were joined (ingest/join.h), and
 * which are below which, as a village is below its township.
 *
 * A record is always keyed by the hospital that it was sent as, so neither relation moves one.
 * Joined hospitals have a root, which all their records show. They stand where the root stands in
 * the tree, and whatever is below one of them is below all.
 * Threads: any. A reader takes no lock.
 */
#ifndef RECORDS_HIERARCHY_H
#define RECORDS_HIERARCHY_H
#include "base/arena.h"
#include "store/commit.h"

#define HOSPITAL_NEVER_CLOSED INT32_MAX

/* The catalogue's hospitals at one moment. NULL stands for a store with none. */
struct hierarchy {
    struct hierarchy_cache *cache;
    struct store *store;
    uint64_t version;
    size_t key_count;         /* which no chain of hospitals can pass, unless it is a cycle */
    bool has_joins, has_tree; /* or once had */
};

/* Follows the catalogue. Free it after the store is closed, even if opening fails. */
MUST_CHECK enum status hierarchy_cache_open(struct store *store, struct hierarchy_cache **cache,
                                            struct error *err);
void hierarchy_cache_free(struct hierarchy_cache *cache);

/* A copy of `text` that lasts as long as the cache. */
struct bytes hierarchy_cache_keep(struct hierarchy_cache *cache, struct bytes text);

/* It never changes, and lasts as long as the cache, as does all that it lends. */
const struct hierarchy *hierarchy_now(struct hierarchy_cache *cache);

static inline bool hierarchy_has_joins(const struct hierarchy *hierarchy)
{
    return hierarchy && hierarchy->has_joins;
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
const struct hospital_entry *hierarchy_entry(const struct hierarchy *hierarchy,
                                             const struct hospital_key *key);

bool hospital_entry_has_name(const struct hospital_entry *entry, struct bytes name);

struct join_group {
    const struct hospital_key *root;
    const struct hospital_key *members; /* in order, the root among them */
    size_t count;
};

/* A hospital that is in no join is a group of its own, which borrows `hospital`. */
struct join_group hierarchy_join_group(const struct hierarchy *hierarchy,
                                       const struct hospital_key *hospital);

static inline const struct hospital_key *hierarchy_join_root(const struct hierarchy *hierarchy,
                                                             const struct hospital_key *hospital)
{
    return hierarchy_has_joins(hierarchy) ? hierarchy_join_group(hierarchy, hospital).root
                                          : hospital;
}

/* Whether `hospital` is `whole`, or was joined into it, directly or through others. */
bool hierarchy_is_part_of(const struct hierarchy *hierarchy, const struct hospital_key *hospital,
                          const struct hospital_key *whole);

/* Whether `hospital` is `above`, is joined with it, or is below it at any depth. */
bool hierarchy_covers(const struct hierarchy *hierarchy, const struct hospital_key *above,
                      const struct hospital_key *hospital);

/* The root of the hospital that it is directly below; NULL at the top. */
const struct hospital_key *hierarchy_parent(const struct hierarchy *hierarchy,
                                            const struct hospital_key *hospital);

/* The root of that child of `top` which covers `hospital`, or of `top` for `top` itself. If `top`
 * does not cover it, as a key of zeros never does, it is the one at the top of the whole tree. */
const struct hospital_key *hierarchy_branch(const struct hierarchy *hierarchy,
                                            const struct hospital_key *top,
                                            const struct hospital_key *hospital);

/* In no order, and held by the arena that was given. */
struct hospital_keys {
    struct hospital_key *items;
    size_t count, capacity;
};

/* These add to `keys`: all that a hospital covers; its own entry, and those of its aliases and of
 * all that are joined with it; those that have or had a name; and every root. */
void hierarchy_add_covered(const struct hierarchy *hierarchy, const struct hospital_key *hospital,
                           struct arena *arena, struct hospital_keys *keys);
void hierarchy_add_synonyms(const struct hierarchy *hierarchy, const struct hospital_key *hospital,
                            struct arena *arena, struct hospital_keys *keys);
void hierarchy_add_named(const struct hierarchy *hierarchy, struct bytes name, struct arena *arena,
                         struct hospital_keys *keys);
void hierarchy_add_join_roots(const struct hierarchy *hierarchy, struct arena *arena,
                              struct hospital_keys *keys);
void hospital_keys_add(struct hospital_keys *keys, const struct hospital_key *key,
                       struct arena *arena);

/* Gives the scope of one hospital, or of an alias of one, all that the hospital covers. */
struct scope;
void hierarchy_widen_scope(const struct hierarchy *hierarchy, struct scope *scope);

/* Replaces the id of a record that a join has folded or re-keyed with that of the record which is
 * shown for it. `view` is of the patient's shard, and damage fails it. */
void hierarchy_follow_id(const struct hierarchy *hierarchy, struct view *view, struct rowkey *id);
#endif
