/* rekeyed.h: undoing a join that release 1.0 made.
 *
 * Such a join moved each record to the other hospital's key (write/move.h). The void that it left
 * is all that says whose the record was, so these start from there. Both hospitals are apart
 * already. A record that was first sent during such a join left no void, and stays.
 */
#ifndef INGEST_REKEYED_H
#define INGEST_REKEYED_H
#include "ingest/sweep.h"

struct rekeying {
    struct hospital_key from, into;
};

/* Whether the row is the void of a record that the join took, and that has not come back. */
bool rekeyed_is_away(const struct rekeying *join, const struct rowkey *key, const struct row *row);

/* A sweep's change, which brings back the slot's records. One that has since been corrected or
 * merged to another key may be in another shard, so it is only named in the tally. */
MUST_CHECK enum status rekeyed_return_slot(const struct rekeying *join, struct slot *slot,
                                           struct slot *spare, struct sweep_tally *tally,
                                           struct error *err);

/* Brings back one that was named, from every key that it has had since. */
MUST_CHECK enum status rekeyed_return_named(const struct rekeying *join, const struct sweep *sweep,
                                            const struct rowkey *named, struct error *err);
#endif
