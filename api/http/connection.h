/* connection.h: libmicrohttpd's callbacks, which carry each request through dispatch.h. */
#ifndef API_HTTP_CONNECTION_H
#define API_HTTP_CONNECTION_H
#include <microhttpd.h>

#include "api/api.h"
#include "api/http/watch.h"

/* One listening socket. It is the closure of every callback. */
struct entrance {
    struct api *api;
    struct watch *watch;
    int64_t timeout_us;
    bool for_owner;     /* the data folder's socket, which needs no token and has no timeout */
    atomic_size_t busy; /* not zero while a connection is suspended, or one might be */
    struct MHD_Daemon *daemon;
    int fd;
};

void connection_notify(void *entrance, struct MHD_Connection *connection, void **socket_context,
                       enum MHD_ConnectionNotificationCode event);

void *connection_start_request(void *closure, const char *target,
                               struct MHD_Connection *connection);

enum MHD_Result connection_handle(void *entrance, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *data, size_t *data_size, void **request_context);

void connection_end_request(void *entrance, struct MHD_Connection *connection,
                            void **request_context, enum MHD_RequestTerminationCode how);
#endif
