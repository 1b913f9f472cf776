/* remote.h: the asking side of a scan whose shards are on other nodes. scan.c alone calls it. */
#ifndef QUERY_SCATTER_REMOTE_H
#define QUERY_SCATTER_REMOTE_H
#include "query/scan/explain.h"
#include "query/scan/fold.h"
#include "query/scatter/message.h"

struct remote;

/* NULL if the scan needs no other node. It borrows all but `query` until it is freed, and adds
 * what the nodes read to `explanation`. */
struct remote *remote_new(const struct scan_query *query, const struct filter *filter,
                          struct explanation *explanation, struct arena *arena);
void remote_free(struct remote *remote);

/* Gives the next row after `position`, and moves that on. Failure sticks. */
MUST_CHECK enum status remote_next(struct remote *remote, struct buffer *position,
                                   struct scan_row *row, bool *found, struct error *err);

/* As scan_skip. `row` is only room to work in. */
MUST_CHECK enum status remote_skip(struct remote *remote, uint64_t count, struct buffer *position,
                                   struct scan_row *row, bool *found, struct error *err);

/* Whether another hospital's record was read on the way to the rows pulled so far. */
bool remote_has_shared(const struct remote *remote);

/* Rows that were fetched ahead are dropped, so that none is given that has since been hidden. */
void remote_pause(struct remote *remote);
void remote_restart(struct remote *remote); /* after a pause, to go on from another position */

MUST_CHECK enum status remote_fold(struct remote *remote, const struct fold *fold,
                                   struct bytes question, void *context, struct error *err);

/* Whether no node has any in its shards of the snapshot (index/search_terms.h). */
MUST_CHECK enum status remote_lacks_lookalikes(struct store *store, const struct snapshot *snapshot,
                                               bool *lacks, struct error *err);
#endif
