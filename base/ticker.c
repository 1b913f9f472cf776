#include "base/ticker.h"

#include "base/clock.h"
#include "base/thread.h"

static void *run(void *argument)
{
    struct ticker *ticker = argument;
    pthread_mutex_lock(&ticker->lock);
    for (int64_t due_ms = 0; !ticker->is_stopping;) {
        int64_t left_ms = due_ms - clock_steady_us() / 1000;
        if (left_ms > 0 && !ticker->is_hurried) {
            thread_wait_ms(&ticker->wake, &ticker->lock, left_ms);
            continue;
        }
        ticker->is_hurried = false;
        pthread_mutex_unlock(&ticker->lock);
        ticker->tick(ticker->context);
        due_ms = clock_steady_us() / 1000 + ticker->period_ms;
        pthread_mutex_lock(&ticker->lock);
    }
    pthread_mutex_unlock(&ticker->lock);
    return NULL;
}

enum status ticker_start(struct ticker *ticker, const char *name, int64_t period_ms,
                         void (*tick)(void *context), void *context, struct error *err)
{
    ticker->tick = tick;
    ticker->context = context;
    ticker->period_ms = period_ms;
    enum status st = thread_start(&ticker->thread, name, run, ticker, err);
    ticker->has_thread = st == ST_OK;
    return st;
}

static void raise_flag(struct ticker *ticker, bool *flag)
{
    pthread_mutex_lock(&ticker->lock);
    *flag = true;
    pthread_cond_signal(&ticker->wake);
    pthread_mutex_unlock(&ticker->lock);
}

void ticker_hurry(struct ticker *ticker)
{
    raise_flag(ticker, &ticker->is_hurried);
}

void ticker_stop(struct ticker *ticker)
{
    raise_flag(ticker, &ticker->is_stopping);
    if (ticker->has_thread)
        pthread_join(ticker->thread, NULL);
    ticker->has_thread = false;
}
