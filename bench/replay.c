/* replay.c: a load client that sends prepared HTTP requests to a port on loopback.
 *
 *     replay FILE PORT CONNECTIONS MILLISECONDS FIRST_REQUEST FIRST_STAMP
 *
 * FILE holds requests, each after a line with the status that it must get and its length. They are
 * sent in turn, round and round, one at a time on each connection. Each `stamp_mark` in a request
 * becomes the next odd millisecond of a day, which makes a repeated write a new record.
 * An unexpected status ends the run with an error. The result is one line of JSON.
 */
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"

enum { CONNECTIONS_MAX = 1024, SILENCE_MAX_MS = 120000, DAY_MS = 86400000 };
static const char stamp_mark[] = "@@:@@:@@.@@@";

struct request {
    struct bytes text;
    long status;
    bool stamped;
};

struct connection {
    int fd;
    const struct request *request;
    int64_t sent_us;
    struct buffer reply;
};

struct run {
    struct request *requests;
    size_t request_count, first, sent;
    long stamp;
    struct buffer stamped, arrived;
    int64_t *latencies_us;
    size_t answered, latency_capacity;
};

static long number_of(const char *text)
{
    return strtol(text, NULL, 10);
}

static void load_requests(struct run *run, struct buffer *file)
{
    size_t capacity = 0;
    const char *next = buffer_text(file), *end = next + file->len;
    while (next < end) {
        char *text;
        long status = strtol(next, &text, 10);
        size_t len = strtoul(text, &text, 10);
        if (*text++ != '\n' || len > (size_t)(end - text))
            errx(1, "the file of requests is malformed");
        run->requests =
            mem_grow(run->requests, run->request_count, &capacity, sizeof *run->requests);
        run->requests[run->request_count++] = (struct request){
            bytes_at(text, len), status, memmem(text, len, stamp_mark, strlen(stamp_mark))};
        next = text + len;
    }
    if (!run->request_count)
        errx(1, "the file holds no request");
}

static void put_digits(char *out, long number, int width)
{
    for (; width--; number /= 10)
        out[width] = (char)('0' + number % 10);
}

static struct bytes stamp_request(struct run *run, struct bytes text)
{
    run->stamped.len = 0;
    buffer_add(&run->stamped, text);
    char *at = (char *)buffer_text(&run->stamped);
    while ((at = strstr(at, stamp_mark))) {
        long ms = 2 * run->stamp++ + 1;
        if (ms >= DAY_MS)
            errx(1, "the day has no unused time left");
        put_digits(at, ms / 3600000, 2);
        put_digits(at + 3, ms / 60000 % 60, 2);
        put_digits(at + 6, ms / 1000 % 60, 2);
        put_digits(at + 9, ms % 1000, 3);
    }
    return buffer_bytes(&run->stamped);
}

static void send_next(struct run *run, struct connection *connection)
{
    const struct request *request = &run->requests[(run->first + run->sent++) % run->request_count];
    struct bytes text = request->stamped ? stamp_request(run, request->text) : request->text;
    struct error error;
    connection->request = request;
    connection->reply.len = 0;
    connection->sent_us = clock_steady_us();
    if (file_write(connection->fd, text, "a request", &error) != ST_OK)
        errx(1, "%s", error.message);
}

static bool is_whole(struct buffer *reply, long status)
{
    static const char length_header[] = "\r\nContent-Length:";
    const char *text = buffer_text(reply), *blank_line = strstr(text, "\r\n\r\n");
    if (!blank_line)
        return false;
    const char *length = strstr(text, length_header);
    if (!length || length > blank_line)
        errx(1, "a reply states no length");
    if (text + reply->len < blank_line + 4 + number_of(length + strlen(length_header)))
        return false;
    if (number_of(text + strlen("HTTP/1.1")) != status)
        errx(1, "expected status %ld, but got:\n%.1000s", status, text);
    return true;
}

/* Reads what has arrived, and tells whether the reply is now whole. Replies that come in one piece
 * share a buffer, so as to take less of the cache from a server on the same core. */
static bool receive(struct run *run, struct connection *connection)
{
    run->arrived.len = 0;
    struct buffer *reply = connection->reply.len ? &connection->reply : &run->arrived;
    ssize_t got = read(connection->fd, buffer_reserve(reply, 64 * KIB), 64 * KIB);
    if (got <= 0)
        errx(1, "the server closed a connection");
    reply->len += (size_t)got;
    if (is_whole(reply, connection->request->status))
        return true;
    buffer_add(&connection->reply, buffer_bytes(&run->arrived));
    return false;
}

static void open_connection(struct connection *connection, int poller, uint16_t port)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = connection};
    int on = 1, fd = connection->fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
        connect(fd, (struct sockaddr *)&address, sizeof address) != 0 ||
        epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event) != 0)
        err(1, "could not connect");
}

/* Sends until the deadline, then waits for the replies that are still due. */
static void drive(struct run *run, int poller, int64_t deadline_us)
{
    while (run->answered < run->sent) {
        struct epoll_event events[CONNECTIONS_MAX];
        int ready = epoll_wait(poller, events, CONNECTIONS_MAX, SILENCE_MAX_MS);
        if (ready <= 0)
            errx(1, "the server stopped answering");
        for (int i = 0; i < ready; i++) {
            struct connection *connection = events[i].data.ptr;
            if (!receive(run, connection))
                continue;
            int64_t now_us = clock_steady_us();
            run->latencies_us =
                mem_grow(run->latencies_us, run->answered, &run->latency_capacity, sizeof now_us);
            run->latencies_us[run->answered++] = now_us - connection->sent_us;
            if (now_us < deadline_us)
                send_next(run, connection);
        }
    }
}

static int compare_latencies(const void *a, const void *b)
{
    int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

int main(int argc, char **argv)
{
    static struct connection connections[CONNECTIONS_MAX];
    static struct buffer file;
    static struct run run;
    struct error error;

    long count = argc == 7 ? number_of(argv[3]) : 0;
    if (count < 1 || count > CONNECTIONS_MAX)
        errx(2, "usage: replay FILE PORT CONNECTIONS MILLISECONDS FIRST_REQUEST FIRST_STAMP");
    if (file_load(argv[1], GIB, &file, &error) != ST_OK)
        errx(1, "%s", error.message);
    load_requests(&run, &file);
    run.first = (size_t)number_of(argv[5]);
    run.stamp = number_of(argv[6]);

    int poller = epoll_create1(0);
    for (long i = 0; i < count; i++)
        open_connection(&connections[i], poller, (uint16_t)number_of(argv[2]));
    int64_t start_us = clock_steady_us();
    for (long i = 0; i < count; i++)
        send_next(&run, &connections[i]);
    drive(&run, poller, start_us + 1000 * number_of(argv[4]));
    int64_t elapsed_us = clock_steady_us() - start_us;

    qsort(run.latencies_us, run.answered, sizeof *run.latencies_us, compare_latencies);
    int64_t p99_us = run.latencies_us[run.answered * 99 / 100];
    printf("{\"requests\": %zu, \"seconds\": %f, \"p99_ms\": %f, \"longest_ms\": %f, "
           "\"next_stamp\": %ld}\n",
           run.answered, (double)elapsed_us / 1e6, (double)p99_us / 1e3,
           (double)run.latencies_us[run.answered - 1] / 1e3, run.stamp);
    return 0;
}
