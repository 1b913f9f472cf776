/* local.h: a request made within this process, by the owner of the data folder. Threads: any. */
#ifndef API_LOCAL_H
#define API_LOCAL_H
#include "api/api.h"

struct local_call {
    enum method method;
    struct bytes target; /* the path and query, percent-encoded */
    const struct header *headers;
    size_t header_count;
    struct bytes body;
    int body_fd; /* read in place of `body`, unless it is -1 */

    /* Takes the response's body piece by piece, once `*status` is set. */
    enum status (*receive)(void *context, struct bytes piece, struct error *err);
    void *context;
    unsigned *status;
};

/* A problem in response is no error here; a stream that is cut short is. */
MUST_CHECK enum status local_send(struct api *api, const struct local_call *call,
                                  struct error *err);
#endif
