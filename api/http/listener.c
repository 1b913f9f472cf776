#include "api/http/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"

enum { PORT_MAX = 65535, BACKLOG = 4096 };

static enum status resolve(const char *address, struct addrinfo **found, struct error *err)
{
    const char *colon = strrchr(address, ':');
    const char *port = colon ? colon + 1 : "";
    if (colon == address || !*port || port[strspn(port, "0123456789")] ||
        strtol(port, NULL, 10) > PORT_MAX)
        return error_set(err, ST_BAD_REQUEST, "the address to listen on must be HOST:PORT");

    int brackets = *address == '[' && colon[-1] == ']';
    char *host = mem_printf("%.*s", (int)(colon - address) - 2 * brackets, address + brackets);
    struct addrinfo wanted = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    int failure = getaddrinfo(host, port, &wanted, found);
    free(host);
    if (failure)
        return error_set(err, ST_IO, "could not look up %s: %s", address, gai_strerror(failure));
    return ST_OK;
}

static bool is_loopback(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

/* The listening socket, or -1 with errno set. */
static int listen_at(const struct sockaddr *address, socklen_t size)
{
    int fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -1;
    /* A Unix socket's file is made with the mode that the socket has before it is bound. */
    if (!fchmod(fd, 0600) && !setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) &&
        !bind(fd, address, size) && !listen(fd, BACKLOG))
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

static void describe(struct listener *listener)
{
    struct sockaddr_storage bound = {0};
    socklen_t size = sizeof bound;
    char host[64] = "";
    char port[8] = "";
    getsockname(listener->fd, (struct sockaddr *)&bound, &size);
    getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    snprintf(listener->address, sizeof listener->address,
             bound.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
}

enum status listener_open(const char *address, bool may_expose, struct listener *listener,
                          struct error *err)
{
    struct addrinfo *found = NULL;
    enum status st = resolve(address, &found, err);
    if (st != ST_OK || !found)
        return st;
    if (!may_expose && !is_loopback(found->ai_addr)) {
        st = error_set(err, ST_FORBIDDEN, "other machines could reach %s without TLS", address);
    } else {
        listener->fd = listen_at(found->ai_addr, found->ai_addrlen);
        if (listener->fd < 0)
            st = error_from_errno(err, errno, "could not listen on %s", address);
        else
            describe(listener);
    }
    freeaddrinfo(found);
    return st;
}

enum status owner_socket_locate(const char *folder, struct owner_socket *place, struct error *err)
{
    place->folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (place->folder_fd < 0)
        return error_from_errno(err, errno, "could not open the data folder");
    place->address = (struct sockaddr_un){.sun_family = AF_UNIX};
    snprintf(place->address.sun_path, sizeof place->address.sun_path, "/proc/self/fd/%d/socket",
             place->folder_fd);
    return ST_OK;
}

enum status owner_socket_listen(const struct owner_socket *place, int *fd, struct error *err)
{
    unlink(place->address.sun_path);
    *fd = listen_at((const struct sockaddr *)&place->address, sizeof place->address);
    return *fd < 0 ? error_from_errno(err, errno, "could not make the data folder's socket")
                   : ST_OK;
}

bool owner_socket_answers(const struct owner_socket *place)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    bool answers = !connect(fd, (const struct sockaddr *)&place->address, sizeof place->address);
    close(fd);
    return answers;
}
