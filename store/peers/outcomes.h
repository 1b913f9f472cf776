/* outcomes.h: the last joint job (span.h) that was committed on each shard, as the catalogue has
 * it.
 *
 *     the catalogue's KEY_OUTCOME | first home 4 | last home 4    job 8
 *
 * A shard takes no other job until it has carried out its intent, so the next may replace the
 * outcome. A split leaves it to hold for both halves.
 */
#ifndef STORE_PEERS_OUTCOMES_H
#define STORE_PEERS_OUTCOMES_H
#include "base/buffer.h"
#include "store/view.h"

/* Appends the change that commits `joint` on that view's shard. */
void outcome_encode(const struct view *view, uint64_t joint, struct buffer *changes);

/* False too once every one of its shards has gone on to a later job. */
bool outcomes_include(struct view *catalogue, uint64_t joint);
#endif
