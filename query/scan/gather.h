/* gather.h: the rows or patients that a plan's indexes point to, collected and put in key order. */
#ifndef QUERY_SCAN_GATHER_H
#define QUERY_SCAN_GATHER_H
#include "base/sort.h"
#include "query/scan/loader.h"
#include "query/scan/plan.h"
#include "query/scan/shards.h"

/* A zeroed one is empty. Each item's key is a rowkey or a patient's key. */
struct gathered_keys {
    struct sort_item *items;
    size_t count, capacity;
    struct arena arena;
};

void gathered_keys_free(struct gathered_keys *gathering);

/* These are false, and leave the gathering of no use, if it would hold over `limit` entries. */

/* Collects from the plan's global indexes, once for all shards. */
bool gather_global(struct gathered_keys *global, const struct plan *plan, struct loader *loader,
                   struct view *view, size_t limit);

/* Collects one shard's rows, from its own indexes and from `global`. */
bool gather_rows(struct gathered_keys *rows, const struct plan *plan, struct loader *loader,
                 struct iter *iter, const struct gathered_keys *global, size_t limit);

/* The row that one of those items stands for, borrowed from the gatherings. */
const struct found *gathered_row(const struct sort_item *item);

/* Hints that every shard's patients will soon be gathered, and that one shard's are next. */
void gather_prefetch_patients(const struct plan *plan, const struct shards *shards);
void gather_expect_patients(const struct plan *plan, const struct view *view);

/* Collects one shard's patients, each once. False if they are so many that a scan is quicker. */
bool gather_patients(struct gathered_keys *patients, const struct plan *plan, struct loader *loader,
                     struct iter *iter);
#endif
