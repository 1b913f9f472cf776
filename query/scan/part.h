/* part.h: one shard's rows for a query, in rowkey order. It needs nothing from another shard but
 * what a global index holds, so it can run wherever the shard is. */
#ifndef QUERY_SCAN_PART_H
#define QUERY_SCAN_PART_H
#include "query/scan/gather.h"

/* What the parts of one reading share, and only read. */
struct scan_work {
    const struct plan *plan;
    const struct gathered_keys *global;
    size_t gather_limit; /* past this many entries in a shard, it is scanned instead */
};

struct scan_part {
    const struct scan_work *work;
    struct loader *loader;
    enum plan_access access; /* that it took */

    struct iter *iter;
    struct gathered_keys gathered;
    size_t next;
    bool has_after;
    struct rowkey after;
    const struct selection *selection; /* of the row reached; NULL once its patient is done with */
    bool in_patient, is_whole;
    bool owes_card, at_card; /* the card is tried last, if no row of the patient has passed */
    struct rowkey card;
    bool moved_on; /* the iterator has already left the row reached */
    uint64_t rows_passed;
};

/* With `after`, it starts after that row; for a list of patients, after that row's patient. */
void part_open(struct scan_part *part, const struct scan_work *work, struct loader *loader,
               struct view *view, const struct rowkey *after);

/* Goes to the next row that may pass, and gives its key, borrowed until the next call. NULL at the
 * end, or on a failure that part_close gives. */
const struct rowkey *part_next_key(struct scan_part *part);

/* Loads that row into the loader. False if it does not pass after all. */
bool part_load(struct scan_part *part, enum stage stage);

/* Both, until a row passes. */
static inline bool part_next(struct scan_part *part, enum stage stage)
{
    while (part_next_key(part))
        if (part_load(part, stage))
            return true;
    return false;
}

/* Gives all its rows to `visitor`, as that worker. */
MUST_CHECK enum status part_visit(struct scan_part *part, const struct scan_visitor *visitor,
                                  size_t worker, struct error *err);

MUST_CHECK enum status part_close(struct scan_part *part, struct error *err);
#endif
