/* owners.h: in a cluster, deciding entries on the nodes that own their shards.
 *
 *     CALL_DECIDE  dry run 1 | write options | the packers' assumptions, sized | entries, sorted
 *              ->  for each entry: whether the audit trail has it 1 | outcome
 *
 * Threads: any that may wait.
 */
#ifndef INGEST_WRITE_OWNERS_H
#define INGEST_WRITE_OWNERS_H
#include "ingest/write/entry.h"

void owners_serve(struct database *db);

struct consignment {
    const struct write_options *options;
    struct bytes
        assumptions; /* from packer_write_assumptions; new hospitals must have been entered */
    const struct sort_item *items; /* sorted */
    size_t count;
    bool dry_run;
};

/* As decide_entries, but it runs the jobs itself: one for each shard, with one message to each
 * node. After a failure some shards may have stored their entries, and a repeat is harmless. */
MUST_CHECK enum status owners_decide(struct database *db, const struct consignment *consignment,
                                     struct outcome *outcomes, struct error *err);
#endif
