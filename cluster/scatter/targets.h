/* targets.h: the nodes that a scan is sent to: all that have shards in its snapshot, or only its
 * patient's owner. */
#ifndef CLUSTER_SCATTER_TARGETS_H
#define CLUSTER_SCATTER_TARGETS_H
#include "query/scan/filter.h"
#include "store/peers/peers.h"

/* A zeroed one is closed. */
struct targets {
    struct peer_calls calls;         /* which lack only their bodies */
    const struct snapshot *snapshot; /* these two are NULL if the filter has a patient */
    const struct index_set *indexes;
    struct snapshot own;
};

/* False if this node can read by itself all that the filter may pass. */
bool targets_are_needed(const struct filter *filter);

MUST_CHECK enum status targets_open(struct targets *targets, const struct filter *filter,
                                    enum procedure procedure, struct error *err);
void targets_close(struct targets *targets);

/* Whether that one of its calls goes to the node that has the patient. */
bool targets_hold(const struct targets *targets, const struct peer_call *call,
                  const struct patient_key *patient);

/* Sends each the same body, side by side. */
MUST_CHECK enum status targets_call(struct targets *targets, struct store *store, struct bytes body,
                                    struct error *err);

/* Copies `call` for each node of the snapshot. */
void targets_of_snapshot(struct targets *targets, struct store *store,
                         const struct snapshot *snapshot, const struct peer_call *call);
#endif
