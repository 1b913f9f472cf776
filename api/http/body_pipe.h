/* body_pipe.h: a body on its way from a connection's thread to the worker that handles it, in
 * bounded memory. The connection is suspended whenever it is ahead of the worker. */
#ifndef API_HTTP_BODY_PIPE_H
#define API_HTTP_BODY_PIPE_H
#include <microhttpd.h>

#include "base/bytes.h"
#include "base/error.h"

struct body_pipe *body_pipe_new(struct MHD_Connection *connection);
void body_pipe_free(struct body_pipe *upload);

/* For the connection's thread. The first two return whether the connection is now suspended. */
bool body_pipe_write(struct body_pipe *upload,
                     struct bytes piece);        /* dropped once the worker has left */
bool body_pipe_finish(struct body_pipe *upload); /* suspends until the worker leaves */
bool body_pipe_worker_left(struct body_pipe *upload);

/* The connection has ended. True if the worker has left too, so that the caller is the last. */
bool body_pipe_abandon(struct body_pipe *upload);

/* For the worker, as request_read. */
MUST_CHECK enum status body_pipe_read(struct body_pipe *upload, struct bytes *piece,
                                      struct error *err);

/* The worker is done. True if the connection has ended, so that the caller is the last. */
bool body_pipe_leave(struct body_pipe *upload);
#endif
