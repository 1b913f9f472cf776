/* watch.h: a thread that ends connections which are past their deadline. libmicrohttpd measures
 * only silence, so without this a client that trickles could stay for ever. It also tells a
 * request's work when its client has gone, and wakes the library for connections that it has
 * overlooked. Threads: any. */
#ifndef API_HTTP_WATCH_H
#define API_HTTP_WATCH_H
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#include "base/budget.h"

#define NO_DEADLINE INT64_MAX

struct watch;

struct watched {
    _Atomic int64_t deadline_us; /* by clock_steady_us; change it at any time */
    /* Set it if the client may still be sending when the connection closes. What it sends is then
     * read and dropped for a while, since a reset could make it lose the response. */
    bool linger;
    /* Since when it has had no request in progress, or NO_DEADLINE. When connections run short,
     * idle ones are ended early. */
    _Atomic int64_t idle_since_us;
    struct allowance quota; /* counts the connection against the last caller to use it */
    struct allowance *work;
    int fd;
    LIST_ENTRY(watched) link;
};

MUST_CHECK enum status watch_start(size_t most_connections, struct watch **watch,
                                   struct error *err);
void watch_stop(struct watch *watch);

/* Remove a connection before its socket is closed. */
struct watched *watch_add(struct watch *watch, int fd, int64_t deadline_us);
void watch_remove(struct watch *watch, struct watched *watched);

/* `work` is abandoned if the connection ends. Give NULL before it is freed. */
void watch_set_work(struct watch *watch, struct watched *watched, struct allowance *work);

/* Ends every connection now, whatever its deadline. */
void watch_cut_all(struct watch *watch);
#endif
