/* shards.h: splits and compactions as jobs. */
#ifndef API_ROUTES_SHARDS_H
#define API_ROUTES_SHARDS_H
#include "api/api.h"

void rewrites_serve(struct api *api);
#endif
