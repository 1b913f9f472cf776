/* turn.h: conditional creates take turns. A turn lasts from a condition's search until its
 * write is durable, so that of two equal creates the second finds the first. Other writes depend on
 * no search, and need not wait.
 *
 * In a cluster they are relayed to the leader. Since that can change at any time, a document in the
 * catalogue says which process gives the turns, and a write is stored only if it still says so.
 * Threads: any that may wait.
 */
#ifndef API_FHIR_TURN_H
#define API_FHIR_TURN_H
#include "store/commit.h"

/* End it even if this fails. */
MUST_CHECK enum status fhir_turn_begin(struct store *store, struct error *err);
void fhir_turn_end(void);

/* For the turn's job. ST_BUSY if another node has begun a turn since this one began. */
MUST_CHECK enum status fhir_turn_confirm(struct txn *txn, struct error *err);
#endif
