#include "api/http/watch.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/thread.h"

enum { ROUND_MS = 250, LINGER_ROUND_MS = 2, LINGER_US = 5000000, LINGERING_MAX = 64 };
enum { CROWDED_IDLE_US = 1000000 };

struct lingering {
    int fd;
    int64_t until_us;
};

struct watch {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool stopping;
    LIST_HEAD(, watched) connections;
    size_t count, most_connections;
    struct pollfd *polled;
    size_t polled_capacity;
    struct lingering lingering[LINGERING_MAX];
    size_t lingering_count;
};

/* The connection's own thread then meets the end of its socket, and closes it as usual. */
static void cut_before(struct watch *watch, int64_t now_us)
{
    bool is_crowded = watch->count > watch->most_connections * 7 / 8;
    struct watched *watched = NULL;
    LIST_FOREACH (watched, &watch->connections, link)
        if (watched->deadline_us <= now_us || (is_crowded && watched->deadline_us != NO_DEADLINE &&
                                               watched->idle_since_us < now_us - CROWDED_IDLE_US))
            shutdown(watched->fd, SHUT_RDWR);
}

/* The library takes a short read to mean that nothing is left, and so misses a hang-up that came
 * with the last bytes. Shutting the side that has already ended makes it look again.
 *
 * After exactly 128 events it also waits for another before it serves any. Setting a socket's
 * low-water mark, even to what it was, makes the kernel report its unread bytes anew. */
static void wake_missed_connections(struct watch *watch)
{
    size_t count = 0;
    struct watched *watched = NULL;
    LIST_FOREACH (watched, &watch->connections, link) {
        watch->polled =
            mem_grow(watch->polled, count, &watch->polled_capacity, sizeof *watch->polled);
        watch->polled[count++] = (struct pollfd){.fd = watched->fd, .events = POLLRDHUP | POLLIN};
    }
    if (poll(watch->polled, count, 0) <= 0)
        return;
    const struct pollfd *next = watch->polled;
    LIST_FOREACH (watched, &watch->connections, link) {
        const struct pollfd *polled = next++;
        if (polled->revents & POLLRDHUP && watched->work)
            watched->work->is_abandoned = true;
        if (polled->revents & POLLRDHUP)
            shutdown(polled->fd, SHUT_RD);
        else if (polled->revents & POLLIN)
            setsockopt(polled->fd, SOL_SOCKET, SO_RCVLOWAT, &(int){1}, sizeof(int));
    }
}

static void drain_lingering(struct watch *watch, int64_t now_us)
{
    static uint8_t dropped[MIB];
    for (size_t i = watch->lingering_count; i-- > 0;) {
        struct lingering *socket = &watch->lingering[i];
        ssize_t got = recv(socket->fd, dropped, sizeof dropped, MSG_DONTWAIT | MSG_TRUNC);
        if (now_us < socket->until_us && (got > 0 || (got < 0 && errno == EAGAIN)))
            continue;
        close(socket->fd);
        *socket = watch->lingering[--watch->lingering_count];
    }
}

static void *keep_watch(void *argument)
{
    struct watch *watch = argument;
    int64_t next_round_us = 0;
    pthread_mutex_lock(&watch->lock);
    while (!watch->stopping) {
        int64_t now_us = clock_steady_us();
        if (now_us >= next_round_us) {
            cut_before(watch, now_us);
            wake_missed_connections(watch);
            next_round_us = now_us + (int64_t)ROUND_MS * 1000;
        }
        drain_lingering(watch, now_us);
        thread_wait_ms(&watch->changed, &watch->lock,
                       watch->lingering_count ? LINGER_ROUND_MS : ROUND_MS);
    }
    drain_lingering(watch, NO_DEADLINE);
    pthread_mutex_unlock(&watch->lock);
    return NULL;
}

enum status watch_start(size_t most_connections, struct watch **started, struct error *err)
{
    struct watch *watch = mem_alloc(sizeof *watch);
    *watch = (struct watch){.lock = PTHREAD_MUTEX_INITIALIZER,
                            .changed = PTHREAD_COND_INITIALIZER,
                            .most_connections = most_connections};
    enum status st = thread_start(&watch->thread, "watch", keep_watch, watch, err);
    if (st == ST_OK)
        *started = watch;
    else
        free(watch);
    return st;
}

void watch_stop(struct watch *watch)
{
    if (!watch)
        return;
    pthread_mutex_lock(&watch->lock);
    watch->stopping = true;
    pthread_cond_signal(&watch->changed);
    pthread_mutex_unlock(&watch->lock);
    pthread_join(watch->thread, NULL);
    free(watch->polled);
    free(watch);
}

struct watched *watch_add(struct watch *watch, int fd, int64_t deadline_us)
{
    struct watched *watched = mem_alloc(sizeof *watched);
    *watched =
        (struct watched){.deadline_us = deadline_us, .idle_since_us = clock_steady_us(), .fd = fd};
    pthread_mutex_lock(&watch->lock);
    LIST_INSERT_HEAD(&watch->connections, watched, link);
    watch->count++;
    pthread_mutex_unlock(&watch->lock);
    return watched;
}

static void linger(struct watch *watch, int fd)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return;
    shutdown(copy, SHUT_WR);
    watch->lingering[watch->lingering_count++] =
        (struct lingering){copy, clock_steady_us() + LINGER_US};
    pthread_cond_signal(&watch->changed);
}

void watch_remove(struct watch *watch, struct watched *watched)
{
    pthread_mutex_lock(&watch->lock);
    LIST_REMOVE(watched, link);
    watch->count--;
    if (watched->linger && watch->lingering_count < LINGERING_MAX)
        linger(watch, watched->fd);
    pthread_mutex_unlock(&watch->lock);
    allowance_end(&watched->quota);
    free(watched);
}

void watch_set_work(struct watch *watch, struct watched *watched, struct allowance *work)
{
    if (watched->work == work) /* only the connection's own thread changes it */
        return;
    pthread_mutex_lock(&watch->lock);
    watched->work = work;
    pthread_mutex_unlock(&watch->lock);
}

void watch_cut_all(struct watch *watch)
{
    pthread_mutex_lock(&watch->lock);
    cut_before(watch, NO_DEADLINE);
    pthread_mutex_unlock(&watch->lock);
}
