/* interleave.h: the rows of several nodes, in order of position. Each node is asked for a run of
 * rows, and for another when that is used up. A node keeps nothing between runs but its views. */
#ifndef CLUSTER_SCATTER_INTERLEAVE_H
#define CLUSTER_SCATTER_INTERLEAVE_H
#include "cluster/scatter/scan_wire.h"
#include "cluster/scatter/targets.h"
#include "query/scan/explain.h"

/* What all the calls for one scan share. It is the scan's. */
struct origin {
    const struct filter *filter;
    struct buffer query; /* from query_write */
    struct explanation *explanation;
    struct arena *arena;
};

/* Set the first group, and zero the rest. */
struct merger {
    const struct origin *origin;
    struct targets *targets;
    enum row_form form;
    uint64_t rows_expected; /* 0 for all */
    bool was_paused;
    struct bytes among; /* as a run request's; borrowed */

    struct node_run *runs; /* it is open once it has them */
    uint64_t rows_pulled;
    bool shared; /* another hospital's record was read on the way to the last row, or to the end */
};

/* Gives the next row after `position`, and moves that on. In FORM_PLACE only the row's key is set.
 * Its texts are borrowed until the next call. */
MUST_CHECK enum status merger_next(struct merger *merger, struct buffer *position,
                                   struct scan_row *row, bool *found, struct error *err);
void merger_close(struct merger *merger);
#endif
