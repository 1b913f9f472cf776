/* transfers.h: reassignments as jobs. */
#ifndef API_ROUTES_TRANSFERS_H
#define API_ROUTES_TRANSFERS_H
#include "api/api.h"

void reassignments_serve(struct api *api);
#endif
