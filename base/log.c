#include "base/log.h"

#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/json_text.h"
#include "base/text.h"

static const char *const level_names[] = {"info", "warning", "error"};
static atomic_bool as_json;

static void print_plainly(const char *level, const char *message)
{
    fprintf(stderr, "suifang: %s: %s\n", level, message);
}

static void (*print_line)(const char *level, const char *message) = print_plainly;

void log_print_with(void (*print)(const char *level, const char *message))
{
    print_line = print;
}

void log_as_json(void)
{
    as_json = true;
}

static void finish_line(struct buffer *line)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static uint64_t dropped;
    struct pollfd log = {.fd = STDERR_FILENO, .events = POLLOUT};
    pthread_mutex_lock(&lock);
    if (dropped)
        json_put_number(line, "dropped", dropped);
    buffer_add_text(line, "}\n");
    bool written = poll(&log, 1, 0) == 1 && write(log.fd, line->data, line->len) > 0;
    dropped = written ? 0 : dropped + 1;
    pthread_mutex_unlock(&lock);
}

void log_event(enum log_level level, const char *message, struct bytes members)
{
    if (!as_json) {
        print_line(level_names[level], message);
        return;
    }
    struct buffer line = {0};
    json_put_object(&line, NULL);
    json_put_time(&line, "time", clock_now_ms(), 0);
    json_put_text(&line, "level", level_names[level]);
    json_put_string(&line, "message", text_valid_start(bytes_of(message)));
    buffer_add(&line, members);
    finish_line(&line);
    buffer_free(&line);
}

void log_message(enum log_level level, const char *format, ...)
{
    char message[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    log_event(level, message, BYTES_NONE);
}
