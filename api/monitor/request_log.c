#include "api/monitor/request_log.h"

#include <inttypes.h>
#include <pthread.h>

#include "api/monitor/traffic.h"
#include "api/routes.h"
#include "api/tokens.h"
#include "base/clock.h"
#include "base/json_text.h"
#include "base/log.h"
#include "base/text.h"

enum { LINE_INTERVAL_US = 1000000, BURST_LINES = 30 };

/* Each has an allowance of its own, so that a flood of one cannot hide another. */
struct line_kind {
    const char *message;
    enum log_level level;
    int64_t paid_until_us;
    uint64_t skipped;
};

static struct line_kind kinds[] = {
    [TRAFFIC_OK] = {.message = "slow request", .level = LOG_WARNING},
    [TRAFFIC_REFUSED] = {.message = "request refused", .level = LOG_INFO},
    [TRAFFIC_BUSY] = {.message = "request turned away", .level = LOG_WARNING},
    [TRAFFIC_FAILED] = {.message = "request failed", .level = LOG_ERROR},
};
static struct request_log_options chosen;

void request_log_start(struct request_log_options options)
{
    chosen = options;
}

/* `skipped` is how many lines of the kind have been left out since the last. */
static bool allow(struct line_kind *kind, uint64_t *skipped)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    int64_t now_us = clock_steady_us();
    pthread_mutex_lock(&lock);
    bool allowed = kind->paid_until_us < now_us + (int64_t)(BURST_LINES - 1) * LINE_INTERVAL_US;
    if (allowed)
        kind->paid_until_us = MAX(kind->paid_until_us, now_us) + LINE_INTERVAL_US;
    *skipped = kind->skipped;
    kind->skipped = allowed ? 0 : kind->skipped + 1;
    pthread_mutex_unlock(&lock);
    return allowed;
}

static void write_line(const struct exchange *exchange, enum log_level level, const char *message,
                       int64_t elapsed_us, uint64_t skipped)
{
    const struct request *request = &exchange->request;
    struct buffer more = {0};
    buffer_printf(&more, ",\"request_id\":\"%s\"", exchange->id);
    if (request->route)
        buffer_printf(&more, ",\"method\":\"%s\",\"route\":\"%s\"", method_name(request->method),
                      request->route->pattern);
    buffer_printf(&more, ",\"status\":%u,\"ms\":", request->response.status);
    json_text_decimal(&more, elapsed_us, 3);
    if (request->role != ROLE_NONE)
        buffer_printf(&more, ",\"role\":\"%s\"", role_name(request->role));
    if (request->scope.author != AUTHOR_LOCAL)
        buffer_printf(&more, ",\"token\":%" PRIu32, request->scope.author);
    if (exchange->status != ST_OK)
        buffer_printf(&more, ",\"code\":\"%s\"", status_code(exchange->status));
    if (traffic_outcome(exchange) >= TRAFFIC_BUSY) {
        buffer_add_text(&more, ",\"error\":");
        json_text_string(&more, text_valid_start(bytes_of(exchange->error.message)));
    }
    if (skipped)
        buffer_printf(&more, ",\"skipped\":%" PRIu64, skipped);
    log_event(level, message, buffer_bytes(&more));
    buffer_free(&more);
}

static bool is_slow(const struct route *route, int64_t elapsed_us)
{
    return elapsed_us >= 1000 * chosen.slow_ms && route->run != RUN_TASK &&
           route->run != RUN_UPLOAD;
}

void request_log_answer(const struct exchange *exchange, int64_t elapsed_us)
{
    if (!chosen.slow_ms)
        return;
    enum traffic_count outcome = traffic_outcome(exchange);
    uint64_t skipped = 0;
    if (outcome == TRAFFIC_OK && !is_slow(exchange->request.route, elapsed_us)) {
        if (chosen.everything)
            write_line(exchange, LOG_INFO, "request", elapsed_us, 0);
    } else if (chosen.everything || allow(&kinds[outcome], &skipped)) {
        write_line(exchange, kinds[outcome].level, kinds[outcome].message, elapsed_us, skipped);
    }
}

void request_log_cut_short(const struct exchange *exchange)
{
    if (chosen.slow_ms)
        write_line(exchange, LOG_ERROR, "response cut short",
                   clock_steady_us() - exchange->begun_us, 0);
}
