/* upload.h: a body on its way from a connection's thread to the worker that handles it, in bounded
 * memory. The connection is suspended whenever it is ahead of the worker. */
#ifndef API_HTTP_UPLOAD_H
#define API_HTTP_UPLOAD_H
#include <microhttpd.h>

#include "base/bytes.h"
#include "base/error.h"

struct upload *upload_new(struct MHD_Connection *connection);
void upload_free(struct upload *upload);

/* For the connection's thread. The first two return whether the connection is now suspended. */
bool upload_write(struct upload *upload, struct bytes piece); /* dropped once the worker has left */
bool upload_finish(struct upload *upload);                    /* suspends until the worker leaves */
bool upload_worker_left(struct upload *upload);

/* The connection has ended. True if the worker has left too, so that the caller is the last. */
bool upload_abandon(struct upload *upload);

/* For the worker, as request_read. */
MUST_CHECK enum status upload_read(struct upload *upload, struct bytes *piece, struct error *err);

/* The worker is done. True if the connection has ended, so that the caller is the last. */
bool upload_leave(struct upload *upload);
#endif
