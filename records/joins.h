/* joins.h: which hospitals are one, because they were joined (ingest/join.h).
 *
 * A record is always keyed by the hospital that it was sent as. A join only relates two hospitals
 * in the catalogue, and joined hospitals form a tree. Its root is the hospital that all their
 * records show, and each member's scope, filters and duplicate checks cover every member.
 * Threads: any.
 */
#ifndef RECORDS_JOINS_H
#define RECORDS_JOINS_H
#include "records/scope.h"
#include "store/commit.h"

/* The relation at one moment. NULL stands for a store with no join, and any function takes it. */
struct joins;

/* Follows the catalogue. Free it after the store is closed, even if opening fails. */
struct join_cache;
MUST_CHECK enum status join_cache_open(struct store *store, struct join_cache **cache,
                                       struct error *err);
void join_cache_free(struct join_cache *cache);

/* It never changes, and lasts as long as the cache. */
const struct joins *joins_now(struct join_cache *cache);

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
    return joins ? joins_group(joins, hospital).root : hospital;
}

/* Gives a scope of one hospital all those that are joined with it. */
void joins_widen_scope(const struct joins *joins, struct scope *scope);

/* Whether the records of `hospital` are within the scope of staff at `above`. */
bool joins_covers(const struct joins *joins, const struct hospital_key *above,
                  const struct hospital_key *hospital);

/* Whether `hospital` is `whole`, or was joined into it, directly or through others. */
bool joins_is_part_of(const struct joins *joins, const struct hospital_key *hospital,
                      const struct hospital_key *whole);

/* Replaces the id of a record that a join has folded or re-keyed with that of the record which is
 * shown for it. `view` is of the patient's shard, and damage fails it. */
void joins_follow_id(const struct joins *joins, struct view *view, struct rowkey *id);
#endif
