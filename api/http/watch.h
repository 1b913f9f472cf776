/* watch.h: a thread that ends connections which are past their deadline. libmicrohttpd measures
 * only silence, so without this a client that trickles could stay for ever. It also wakes the
 * library for those that it has overlooked. Threads: any. */
#ifndef API_HTTP_WATCH_H
#define API_HTTP_WATCH_H
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#include "base/error.h"

#define NO_DEADLINE INT64_MAX

struct watch;

struct watched {
    _Atomic int64_t deadline_us; /* by clock_steady_us; change it at any time */
    /* Set it if the client may still be sending when the connection closes. What it sends is then
     * read and dropped for a while, since a reset could make it lose the response. */
    bool linger;
    int fd;
    LIST_ENTRY(watched) link;
};

MUST_CHECK enum status watch_start(struct watch **watch, struct error *err);
void watch_stop(struct watch *watch);

/* Remove a connection before its socket is closed. */
struct watched *watch_add(struct watch *watch, int fd, int64_t deadline_us);
void watch_remove(struct watch *watch, struct watched *watched);

/* Ends every connection now, whatever its deadline. */
void watch_cut_all(struct watch *watch);
#endif
