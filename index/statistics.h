/* statistics.h: a random sample of the records, on which the planner tries a query's conditions.
 * It is held in memory, takes a millisecond or so to draw, and is drawn again once it is stale.
 * In a cluster each node has its own, of the shards that it owns.
 * Threads: any. */
#ifndef INDEX_STATISTICS_H
#define INDEX_STATISTICS_H
#include "schema/dataset.h"
#include "store/view.h"

struct sample_row {
    struct hospital_key hospital;
    unsigned item;
    uint64_t time; /* as a key holds it */
    struct bytes body;
    double weight; /* how many records it stands for */
};

struct sample {
    struct sample_row *rows; /* in the order of their hospitals */
    size_t count, of_item[DATASET_LIMIT];
    uint64_t records; /* in the shards that it was drawn from */
};

struct statistics *statistics_new(void);
void statistics_free(struct statistics *statistics);
void statistics_serve(struct statistics *statistics, struct store *store);

/* Draws from `snapshot` first if it must. Give the sample back before borrowing it again. */
const struct sample *statistics_borrow(struct statistics *statistics,
                                       const struct snapshot *snapshot);
void statistics_give_back(struct statistics *statistics);

void statistics_note_changes(struct statistics *statistics, uint64_t rows);

/* Makes every node forget its sample, so that its next query draws a new one. */
MUST_CHECK enum status statistics_update(struct statistics *statistics, struct store *store,
                                         struct error *err);
#endif
