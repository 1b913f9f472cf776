/* holders.h: which node of a cluster has an import in memory.
 *
 * Its *holder* is the node that took its upload or, later, that was asked to undo it. Only the
 * holder writes its summary. The catalogue names it under a kind that backups leave out.
 *
 *     CALL_LIST_IMPORTS  nothing -> JSON: the progress of each that is being worked on, by number
 *
 * On one machine nothing is stored, and this process holds them all. Threads: any.
 */
#ifndef INGEST_IMPORT_HOLDERS_H
#define INGEST_IMPORT_HOLDERS_H
#include <jansson.h>

#include "store/commit.h"
#include "store/peers/peers.h"

void holder_claim(struct txn *txn, uint32_t import);

/* ST_CONFLICT if another node has taken the import over. */
MUST_CHECK enum status holder_confirm(struct txn *txn, uint32_t import, struct error *err);

/* `*node` is empty if that is this one, or if none is named. It never waits. */
MUST_CHECK enum status holder_find_other(struct store *store, uint32_t import,
                                         struct node_name *node, struct error *err);

bool holder_is_up(struct store *store, const struct node_name *node);

/* Asks every node; one that does not answer is down, and works on none. The caller owns `*working`.
 */
MUST_CHECK enum status holders_list_working(struct store *store, json_t **working,
                                            struct error *err);

void working_add(json_t *working, uint32_t import, json_t *progress); /* takes over `progress` */
json_t *working_progress(const json_t *working, uint32_t import);     /* borrowed, or NULL */
#endif
