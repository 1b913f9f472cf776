/* indexes.h: the indexes of a database, and their lives: defined, built, ready, dropped.
 *
 * An index is kept up from the moment that it is defined, and used only once it is built
 * (invariant 5). Builds and removals run in the background, and go on after a restart or
 * a failover.
 * Threads: any. Whatever is returned by pointer, but for JSON, lasts as long as the database.
 */
#ifndef INDEX_INDEXES_H
#define INDEX_INDEXES_H
#include <stdatomic.h>

#include "index/database.h"
#include "index/definition.h"
#include "store/view.h"

enum { INDEXES_MAX = 32 };

/* The indexes that users have defined, at one moment. It never changes. */
struct index_set {
    size_t count;
    const struct index *all[INDEXES_MAX];
    bool ready[INDEXES_MAX];
};

const struct index_set *indexes_now(struct database *db);
const struct index *indexes_built_in(struct database *db, const struct dataset *dataset);

/* Opens a snapshot in which every ready index of `set` is complete. */
MUST_CHECK enum status indexes_snapshot(struct database *db, struct snapshot *snapshot,
                                        const struct index_set **set, struct error *err);

/* False only if no view opened so far holds a record of that item. Upkeep notes each that may.
 * In a cluster that may be another node's upkeep, so note a snapshot's items before asking. */
bool indexes_item_in_use(struct database *db, unsigned item);
bool indexes_item_may_be_stored(struct database *db, unsigned item); /* on any node */
void indexes_note_item(struct database *db, unsigned item);
void indexes_note_items(struct database *db, const struct snapshot *snapshot);

/* A field of the dataset, `age`, or an expression that one of its indexes names. */
MUST_CHECK bool indexes_find_column(struct database *db, const struct dataset *dataset,
                                    struct bytes name, struct column *column);

/* The dataset's named expressions, each once, held by `arena`. Returns how many. */
size_t indexes_expressions(struct database *db, const struct dataset *dataset, struct arena *arena,
                           const struct column **columns);

/* These three return once the change is durable. `spec` is index_define's. ST_CONFLICT if the name
 * is taken, or ST_NOT_FOUND if it is not. */
MUST_CHECK enum status indexes_create(struct database *db, const json_t *spec, struct error *err);
MUST_CHECK enum status indexes_rebuild(struct database *db, struct bytes name, struct error *err);
MUST_CHECK enum status indexes_drop(struct database *db, struct bytes name, struct error *err);

/* Waits until the index is ready on every node, or its build has failed. ST_BUSY once `*give_up` is
 * set. */
MUST_CHECK enum status indexes_wait(struct database *db, struct bytes name,
                                    const atomic_bool *give_up, struct error *err);

/* Each index's spec with its `state` and `progress`. The caller owns the array, or the object.
 * Of one that is being built they ask the leader, so they may wait. */
json_t *indexes_list(struct database *db);
MUST_CHECK enum status indexes_describe(struct database *db, struct bytes name,
                                        json_t **description, struct error *err);

/* For database.c. */
MUST_CHECK enum status indexes_open(struct database *db, struct error *err);
void indexes_free(struct indexes *indexes);
#endif
