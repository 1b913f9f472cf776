/* owners.h: in a cluster, deciding entries on the nodes that own their shards.
 * Threads: any that may wait. */
#ifndef INGEST_WRITE_OWNERS_H
#define INGEST_WRITE_OWNERS_H
#include "ingest/write/entry.h"
#include "store/peers/hooks.h"

struct forwarded_write {
    const struct write_options *options;
    struct bytes assumptions;      /* from packer_write_assumptions, with no new hospital */
    const struct sort_item *items; /* sorted */
    size_t count;
    bool dry_run;
};

struct write_hooks {
    enum status (*decide)(struct database *db, const struct forwarded_write *write,
                          struct outcome *outcomes, struct error *err);
};

/* As decide_entries, but it runs the transactions itself: one for each shard, with one message to
 * each node. After a failure some shards may have stored their entries, and a repeat is harmless.
 */
MUST_CHECK static inline enum status owners_decide(struct database *db,
                                                   const struct forwarded_write *write,
                                                   struct outcome *outcomes, struct error *err)
{
    return peers_hooks(db->store)->writes->decide(db, write, outcomes, err);
}
#endif
