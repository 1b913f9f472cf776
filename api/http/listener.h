/* listener.h: the sockets that a server listens on. */
#ifndef API_HTTP_LISTENER_H
#define API_HTTP_LISTENER_H
#include <stdbool.h>
#include <sys/un.h>

#include "base/error.h"

struct listener {
    int fd;
    char address[80]; /* as bound, in numbers: HOST:PORT */
};

/* `address` is HOST:PORT, with brackets round an IPv6 host; port 0 takes a free one. One that other
 * machines could reach is ST_FORBIDDEN unless `may_expose`. */
MUST_CHECK enum status listener_open(const char *address, bool may_expose,
                                     struct listener *listener, struct error *err);

/* The Unix socket in a data folder. Its address goes through an open descriptor of the folder,
 * because a socket's address is too short for a deep path. */
struct owner_socket {
    int folder_fd;
    struct sockaddr_un address;
};

MUST_CHECK enum status owner_socket_locate(const char *folder, struct owner_socket *place,
                                           struct error *err);

/* Replaces any socket that a crash left, so the caller must hold the folder's lock. */
MUST_CHECK enum status owner_socket_listen(const struct owner_socket *place, int *fd,
                                           struct error *err);

/* Whether a server is listening there now. */
bool owner_socket_answers(const struct owner_socket *place);
#endif
