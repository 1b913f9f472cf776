#include "api/http/server.h"

#include <stdlib.h>
#include <unistd.h>

#include "api/http/connection.h"
#include "api/http/listener.h"
#include "api/limits.h"
#include "base/clock.h"
#include "base/thread.h"
#include "cluster/cluster.h"

enum { GRACE_US = 5000000, STOP_POLL_US = 2000, OWNER_CONNECTIONS = 64 };

/* Holds the headers. The library clears all of it after each request, so more costs time. */
#define CONNECTION_MEMORY_BYTES (16 * KIB)
#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

struct server {
    struct api *api;
    struct watch *watch;
    struct owner_socket owner_socket;
    struct entrance network, owner;
};

/* This stands in for MHD_quiesce_daemon. That takes the listening socket out of each worker's epoll
 * set with no lock, as the worker itself then does, and whichever comes second aborts the process.
 */
static enum MHD_Result admit(void *entrance, const struct sockaddr *address, socklen_t size)
{
    (void)address;
    (void)size;
    return ((struct entrance *)entrance)->api->stopping ? MHD_NO : MHD_YES;
}

static enum status open_entrance(struct entrance *entrance, const struct server_options *options,
                                 unsigned threads, struct error *err)
{
    unsigned flags = MHD_USE_EPOLL_INTERNAL_THREAD | MHD_ALLOW_SUSPEND_RESUME;
    struct MHD_OptionItem tls[] = {
        {MHD_OPTION_HTTPS_MEM_CERT, 0, (void *)options->tls_certificate},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, (void *)options->tls_key},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES},
        {MHD_OPTION_END, 0, NULL},
    };
    if (options->tls_key)
        flags |= MHD_USE_TLS;
    else
        tls[0].option = MHD_OPTION_END;

    entrance->timeout_us = (int64_t)options->timeout_s * 1000000;
    /* The library's own log is left off, because it quotes requests (invariant 7). */
    /* clang-format off */
    entrance->daemon = MHD_start_daemon(
        flags, 0, admit, entrance, connection_handle, entrance,
        MHD_OPTION_LISTEN_SOCKET, entrance->fd,
        MHD_OPTION_THREAD_POOL_SIZE, threads > 1 ? threads : 0,
        MHD_OPTION_CONNECTION_LIMIT, options->connections,
        MHD_OPTION_CONNECTION_TIMEOUT, options->timeout_s,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY_BYTES,
        MHD_OPTION_NOTIFY_CONNECTION, connection_notify, entrance,
        MHD_OPTION_URI_LOG_CALLBACK, connection_start_request, entrance,
        MHD_OPTION_NOTIFY_COMPLETED, connection_end_request, entrance,
        MHD_OPTION_ARRAY, tls,
        MHD_OPTION_END);
    /* clang-format on */
    if (entrance->daemon)
        return ST_OK;
    error_set(err, ST_IO, "could not start the HTTP server");
    if (options->tls_key)
        error_hint(err, "The TLS certificate and key must be PEM files that belong together, and "
                        "the key must have no passphrase.");
    return ST_IO;
}

static enum status open_entrances(struct server *server, struct server_options options,
                                  struct error *err)
{
    if (options.memory_bytes)
        budget_set_limit(RESOURCE_MEMORY, options.memory_bytes);
    options.connections = limits_allow_connections(options.connections);
    if (watch_start(options.connections, &server->watch, err) != ST_OK ||
        owner_socket_locate(store_folder(server->api->db->store), &server->owner_socket, err) !=
            ST_OK ||
        owner_socket_listen(&server->owner_socket, &server->owner.fd, err) != ST_OK)
        return err->status;
    server->api->serves_tls = options.tls_key;
    server->network.watch = server->owner.watch = server->watch;

    unsigned threads = (unsigned)MIN(thread_workers(), options.connections);
    if (open_entrance(&server->network, &options, threads, err) != ST_OK)
        return err->status;
    struct server_options for_owner = {.connections = OWNER_CONNECTIONS};
    return open_entrance(&server->owner, &for_owner, 1, err);
}

enum status server_start(struct api *api, const struct server_options *options,
                         struct server **started, struct error *err)
{
    struct server *server = mem_alloc(sizeof *server);
    *server = (struct server){.api = api,
                              .owner_socket.folder_fd = -1,
                              .network = {.api = api, .fd = options->listen_fd},
                              .owner = {.api = api, .fd = -1, .for_owner = true}};
    enum status st = open_entrances(server, *options, err);
    if (st == ST_OK)
        *started = server;
    else
        server_stop(server);
    return st;
}

/* A daemon closes its socket. */
static void close_entrance(struct entrance *entrance)
{
    if (entrance->daemon)
        MHD_stop_daemon(entrance->daemon);
    else if (entrance->fd >= 0)
        close(entrance->fd);
}

/* Stopping a daemon that has a suspended connection would abort the process. */
static void wait_for_requests(struct server *server)
{
    int64_t cut_at_us = clock_steady_us() + GRACE_US;
    while (server->network.busy || server->owner.busy) {
        if (clock_steady_us() > cut_at_us) {
            watch_cut_all(server->watch);
            cluster_stop(server->api->cluster); /* or a request could wait on for another node */
        }
        usleep(STOP_POLL_US);
    }
}

void server_stop(struct server *server)
{
    if (!server)
        return;
    server->api->stopping = true;
    if (server->owner_socket.folder_fd >= 0) {
        unlink(server->owner_socket.address.sun_path);
        close(server->owner_socket.folder_fd);
    }
    wait_for_requests(server);
    close_entrance(&server->network);
    close_entrance(&server->owner);
    watch_stop(server->watch);
    free(server);
}
