/* ticker.h: a thread that does something now and then, until it is stopped. Threads: any. */
#ifndef BASE_TICKER_H
#define BASE_TICKER_H
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* A zeroed one is stopped, and may be hurried or stopped again. */
struct ticker {
    void (*tick)(void *context);
    void *context;
    int64_t period_ms;
    pthread_t thread;
    bool has_thread;

    pthread_mutex_t lock;
    pthread_cond_t wake;
    bool is_hurried, is_stopping;
};

/* `tick` is called at once, and again `period_ms` after each call has returned. */
MUST_CHECK enum status ticker_start(struct ticker *ticker, const char *name, int64_t period_ms,
                                    void (*tick)(void *context), void *context, struct error *err);

/* Has a call begin as soon as it can. It never waits for one. */
void ticker_hurry(struct ticker *ticker);

/* Waits for the call in hand. */
void ticker_stop(struct ticker *ticker);
#endif
