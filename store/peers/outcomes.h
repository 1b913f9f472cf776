/* outcomes.h: the last joint job (span.h) that was committed on each shard, as the catalogue has
 * it.
 *
 *     the catalogue's KEY_OUTCOME | first home 4 | last home 4    job 8 | its intent's position 16
 *
 * A stream may lose an intent, but the catalogue is on every ready node. So no copy that is short
 * of that position may serve, and one that has reached it has the intent or has carried it out. The
 * next job on the shard then replaces the outcome. A split leaves it to hold for both halves.
 */
#ifndef STORE_PEERS_OUTCOMES_H
#define STORE_PEERS_OUTCOMES_H
#include "store/peers/replica.h"

/* Appends the change that commits `joint` on that view's shard. */
void outcome_encode(const struct view *view, uint64_t joint, struct position intent,
                    struct buffer *changes);

/* False too once every one of its shards has gone on to a later job. */
bool outcomes_include(struct view *catalogue, uint64_t joint);

/* Whether the copy has reached every intent that was committed on it. For a node that is ready. */
MUST_CHECK enum status outcomes_are_met(struct replica *replica, bool *are_met, struct error *err);

/* Lets the copy serve without those that it lacks, for when no other copy is left. */
MUST_CHECK enum status outcomes_waive(struct replica *replica, struct error *err);
#endif
