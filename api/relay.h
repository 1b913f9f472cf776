/* relay.h: having another node of a cluster handle a request, and passing its response on.
 *
 * The request is admitted there afresh, with the same headers and id, and its route's handler runs
 * from the start. It is rate-limited, counted and logged here, and audited there. An upload and a
 * streamed response cross piece by piece.
 *
 * A route that always goes to its patient's owner, or to the leader, says so in its row of
 * routes.c. Any other handler, before it has read an upload or done anything else, ends with
 *
 *     if (relay_is_needed(request, home))
 *         return relay_to_home(request, home, err);
 *
 * Threads: any.
 */
#ifndef API_RELAY_H
#define API_RELAY_H
#include "api/request.h"
#include "store/peers/peers.h"

/* False on one machine, at the owner, and for a request that has been relayed already. That one is
 * handled where it is, even if the shard has moved on, so none goes round in a circle. */
bool relay_is_needed(const struct request *request, uint32_t home);

/* HOME_CATALOGUE is the leader's. An owner that cannot be reached is ST_UNAVAILABLE. */
MUST_CHECK enum status relay_to_home(struct request *request, uint32_t home, struct error *err);

/* For what only that node has; it must be another. A request makes two hops at the most. */
MUST_CHECK enum status relay_to_node(struct request *request, const struct node_name *node,
                                     struct error *err);

/* As request_move, for a step that stays on this node but waits for the owner of `home`. */
MUST_CHECK enum status request_move_to_wait(struct request *request, uint32_t home,
                                            route_handler *then);

/* The rest is for api.c and dispatch.c. */
struct relay;

struct relay *relay_new(struct api *api);
void relay_free(struct relay *relay); /* after the cluster has stopped */

/* For a node that is stopping, and so takes no more relayed requests: waits a moment for those that
 * it has taken, which would fail if it gave up its shards first. Accepts NULL. */
void relay_drain(struct relay *relay);

/* The home whose owner the request's row sends it to, or HOME_END. */
uint32_t relay_home_of_route(struct request *request);
#endif
