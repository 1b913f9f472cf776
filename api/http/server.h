/* server.h: the routes over HTTP, on a TCP socket and on the data folder's own. */
#ifndef API_HTTP_SERVER_H
#define API_HTTP_SERVER_H
#include "api/api.h"

enum { SERVER_DEFAULT_TIMEOUT_S = 60, SERVER_DEFAULT_CONNECTIONS = 8192 };

struct server;

struct server_options {
    int listen_fd;                         /* the server's to close, even if it fails to start */
    const char *tls_certificate, *tls_key; /* PEM text, borrowed until it stops; or NULL */
    unsigned timeout_s;
    unsigned connections;
    size_t memory_bytes; /* for requests; 0 to go by the machine's */
};

MUST_CHECK enum status server_start(struct api *api, const struct server_options *options,
                                    struct server **server, struct error *err);

/* Refuses new requests, gives those in hand a few seconds, and then cuts their connections. A write
 * that has been queued is always finished. */
void server_stop(struct server *server);
#endif
