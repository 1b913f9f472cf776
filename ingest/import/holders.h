/* holders.h: which node of a cluster has an import in memory.
 *
 * Its *holder* is the node that took its upload. The catalogue names it under a kind that backups
 * leave out.
 *
 * On one machine nothing is stored, and this process holds them all. Threads: any.
 */
#ifndef INGEST_IMPORT_HOLDERS_H
#define INGEST_IMPORT_HOLDERS_H
#include "store/commit.h"
#include "store/peers/peers.h"

void holder_claim(struct txn *txn, uint32_t import);

/* `*node` is empty unless another holds the import and is up. It never waits. */
MUST_CHECK enum status holder_find_other(struct store *store, uint32_t import,
                                         struct node_name *node, struct error *err);
#endif
