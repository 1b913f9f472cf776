/* query_hooks.h: what a cluster does for a query whose shards are on other nodes
 * (cluster/scatter/README.md). */
#ifndef QUERY_SCAN_QUERY_HOOKS_H
#define QUERY_SCAN_QUERY_HOOKS_H
#include "query/scan/explain.h"
#include "query/scan/filter.h"
#include "query/scan/fold.h"
#include "store/peers/hooks.h"

struct query_hooks {
    /* NULL if the scan needs no other node. It borrows all but `query` until it is closed, and adds
     * what the nodes read to `explanation`. */
    struct remote_scan *(*open)(const struct scan_query *query, const struct filter *filter,
                                struct explanation *explanation, struct arena *arena);
    void (*close)(struct remote_scan *remote);
    /* Gives the next row after `position`, and moves that on. Failure sticks. */
    enum status (*next)(struct remote_scan *remote, struct buffer *position, struct scan_row *row,
                        bool *found, struct error *err);
    /* As scan_skip. `row` is only room to work in. */
    enum status (*skip)(struct remote_scan *remote, uint64_t count, struct buffer *position,
                        struct scan_row *row, bool *found, struct error *err);
    /* Whether another hospital's record was read on the way to the rows pulled so far. */
    bool (*has_shared)(const struct remote_scan *remote);
    /* Drops the rows that were fetched ahead, so that none is given that has since been hidden. */
    void (*pause)(struct remote_scan *remote);
    void (*restart)(struct remote_scan *remote); /* after a pause, from another position */
    enum status (*fold)(struct remote_scan *remote, const struct fold *fold, struct bytes question,
                        void *context, struct error *err);

    /* Whether no node has any in its shards of the snapshot (index/search_terms.h). */
    enum status (*lacks_lookalikes)(struct store *store, const struct snapshot *snapshot,
                                    bool *lacks, struct error *err);
    /* As check_database. Each problem names the node that found it. */
    enum status (*check)(struct database *db, json_t **report, struct error *err);
};

/* NULL on one machine. */
static inline const struct query_hooks *query_hooks_of(const struct store *store)
{
    return store_is_clustered(store) ? peers_hooks(store)->queries : NULL;
}
#endif
