/* shards.h: the views that one execution has open: every shard's, or only its patient's. */
#ifndef QUERY_SCAN_SHARDS_H
#define QUERY_SCAN_SHARDS_H
#include "query/scan/filter.h"

/* A zeroed one is closed. */
struct shards {
    struct view **views;
    size_t count;
    const struct scan_snapshot *snapshot; /* may be NULL if the filter has a patient */

    struct scan_snapshot own;
    struct view *only;
    struct iter **records;
};

MUST_CHECK enum status shards_open(struct shards *shards, const struct filter *filter,
                                   struct error *err);
void shards_close(struct shards *shards);

/* The first failure of any view, which an end or an absence may have hidden (invariant 9). */
MUST_CHECK enum status shards_status(const struct shards *shards, struct error *err);

/* A hint that keys with `prefix` will soon be sought in every shard. */
void shards_prefetch(const struct shards *shards, struct bytes prefix);

/* The position of the patient's shard among the views. Where those are only one node's, it may be
 * that of the next shard after the patient, or `count`. */
size_t shards_find(const struct shards *shards, const struct patient_key *patient);

/* Whether no shard has any (index/search_terms.h). It reads them all, so they should be here. */
MUST_CHECK enum status shards_lack_lookalikes(const struct snapshot *snapshot, bool *lacks,
                                              struct error *err);

/* Where the global indexes are. */
static inline struct view *shards_global(const struct shards *shards)
{
    return snapshot_view(&shards->snapshot->shards, HOME_GLOBAL);
}

/* An iterator on that shard for fetching rows, borrowed until shards_close. */
struct iter *shards_records(struct shards *shards, size_t shard);
#endif
