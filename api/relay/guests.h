/* guests.h: the carrier of requests that other nodes have relayed to this one. Threads: any. */
#ifndef API_RELAY_GUESTS_H
#define API_RELAY_GUESTS_H
#include "api/api.h"

struct guests;

MUST_CHECK enum status guests_open(struct api *api, struct guests **guests, struct error *err);

void guests_drain(struct guests *guests); /* as relay_drain */

/* After the cluster has stopped. Ends the streams that are left. */
void guests_close(struct guests *guests);
#endif
