/* span.h: a job that this node's writer cannot take, since it uses another node's shard or several
 * shards, or changes the catalogue.
 *
 * It decides here, on views, and each shard's owner takes its changes only if no home that it read
 * or wrote has changed since; otherwise it decides again. A *joint* job has several shards:
 *
 *   1. Each owner stores its changes as an intent, which locks the shard against reads and writes.
 *   2. The leader stores the outcomes (outcomes.h), with the changes to the catalogue. This is the
 *      commit point.
 *   3. Each owner carries its intent out. One that is kept waiting inquires of the leader. An
 *      inquiry changes the catalogue, after which step 2 can no longer succeed.
 *
 *     CALL_PROPOSE  shard | epoch | frame | catalogue number | whether it read the catalogue |
 *                   joint job, or 0 | homes, 4 each, sized | changes
 *     CALL_RESOLVE  joint job 8 | whether it stands 1
 *     CALL_INQUIRE  joint job 8 -> whether it stands 1
 */
#ifndef STORE_PEERS_SPAN_H
#define STORE_PEERS_SPAN_H
#include "store/commit.h"

/* Runs the job on another thread, and calls its `done` there. */
void span_submit(struct store *store, struct commit_job *job);

/* Waits for those that are running. No more are taken. */
void spans_stop(struct store *store);

/* proposals.c: the owners' side. */
void proposals_serve(struct store *store);
MUST_CHECK enum status joint_inquire(struct store *store, uint64_t joint, bool *stands,
                                     struct error *err);
#endif
