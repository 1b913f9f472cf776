/* kept.h: the indexes of a database, as this folder's files share them. Nothing else includes it.
 *
 * The catalogue has a document for each, under its number:
 *
 *     number, spec
 *     state     building, ready or dropping
 *     place     "shards", beside the records; or "apart", in the file of HOME_GLOBAL
 *
 * A cluster has no entries apart. So an index that says it has is not used there, but replaced.
 */
#ifndef INDEX_KEPT_H
#define INDEX_KEPT_H
#include <pthread.h>

#include "index/indexes.h"
#include "jobs/jobs.h"

#define INDEX_KIND "index"

enum index_state { INDEX_BUILDING, INDEX_READY, INDEX_DROPPING, INDEX_GONE };
extern const char *const index_state_names[];

/* Queries hold no lock, so even a dropped index stays in memory until the database is closed. */
struct kept {
    struct index index;
    json_t *spec;
    bool says_apart;
    _Atomic enum index_state state; /* only the watcher changes it */
    struct arena arena;
    struct kept *next;

    /* The builder's, so they mean something only on the leader. */
    struct progress *progress; /* of the job that is working on it, for that job's threads */
    atomic_uint homes_done;    /* of PATIENT_HOMES; chunks count presorted ones again */
    atomic_uint setbacks;      /* attempts that a lost node or a busy store has ended */
    _Atomic int64_t retry_us;
    struct error failure; /* under the lock */
};

struct indexes {
    struct database *db;
    struct builder *builder;
    _Atomic(const struct index_set *) now;
    atomic_bool in_use[DATASET_LIMIT];
    _Atomic(const struct index *) built_in[DATASET_LIMIT];

    /* Jobs and the watcher take it, so it is never held while waiting for a job or a node. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct kept *first;
    struct arena arena; /* the sets, and the built-in indexes */
};

static inline bool kept_is_live(const struct kept *kept)
{
    return kept->state <= INDEX_READY;
}

static inline void kept_advance(struct kept *kept, uint32_t homes)
{
    kept->homes_done += homes;
    kept->progress->done += homes;
}

/* Its entries were in a file that the founding of this cluster emptied. */
static inline bool kept_is_stranded(const struct kept *kept)
{
    return kept->says_apart && kept->index.table != TABLE_GLOBAL_INDEX;
}

/* NULL if there is none: no live one of that name, or none that has not gone of that number. */
struct kept *kept_named(struct indexes *indexes, struct bytes name);
struct kept *kept_numbered(struct indexes *indexes, uint32_t number);

/* Each is a transaction, which does nothing if the index has meanwhile been changed otherwise. The
 * first makes a built index ready, or an emptied one gone. The second drops it for a new one like
 * it, and the third only drops it. */
MUST_CHECK enum status kept_finish(struct database *db, const struct kept *kept,
                                   enum index_state done, struct error *err);
MUST_CHECK enum status kept_replace(struct database *db, const struct kept *kept,
                                    struct error *err);
MUST_CHECK enum status kept_drop(struct database *db, const struct kept *kept, struct error *err);

enum status index_not_found(struct bytes name, struct error *err);
#endif
