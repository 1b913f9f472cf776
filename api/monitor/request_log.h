/* request_log.h: which requests are logged, and as what. A line names the route's pattern, never
 * the target, and never the words of a refusal, which may repeat what was sent (invariant 7).
 * Threads: any. */
#ifndef API_MONITOR_REQUEST_LOG_H
#define API_MONITOR_REQUEST_LOG_H
#include "api/dispatch.h"

enum { REQUEST_LOG_SLOW_MS = 1000 };

struct request_log_options {
    int64_t slow_ms;
    bool everything; /* otherwise errors, refusals and slow requests, up to a rate */
};

/* Until this is called, which must be before any request, none is logged. */
void request_log_start(struct request_log_options options);

void request_log_answer(const struct exchange *exchange, int64_t elapsed_us);
void request_log_cut_short(const struct exchange *exchange);
#endif
