/* local.h: a request carried by a thread that waits for it. Threads: any. */
#ifndef API_LOCAL_H
#define API_LOCAL_H
#include <semaphore.h>

#include "api/dispatch.h"

struct local_call {
    enum method method;
    struct bytes target; /* the path and query, percent-encoded */
    const struct http_header *headers;
    size_t header_count;
    struct bytes body;
    int body_fd; /* read in place of `body`, unless it is -1 */

    /* Takes the response's body piece by piece, once `*status` is set. */
    enum status (*receive)(void *context, struct bytes piece, struct error *err);
    void *context;
    unsigned *status;
};

/* As the owner of the data folder. A problem in response is no error here; a stream that is cut
 * short is. */
MUST_CHECK enum status local_send(struct api *api, const struct local_call *call,
                                  struct error *err);

/* The same in steps, for a carrier that builds on this one. */
struct local_exchange {
    struct exchange exchange;
    sem_t woken;
    struct bytes unread; /* of a body in memory */
    struct buffer piece; /* of any other */
};

/* Fill in the rest of the exchange after this. */
void local_start(struct local_exchange *local, struct api *api);
void local_answer(struct local_exchange *local);
void local_pull(struct local_exchange *local);
void local_end(struct local_exchange *local);
void local_wake(struct exchange *exchange);
#endif
