/* thread.h: starting threads, and sharing a loop among the cores. */
#ifndef BASE_THREAD_H
#define BASE_THREAD_H
#include <pthread.h>
#include <stdint.h>

#include "base/error.h"

enum { THREAD_WORKERS_MAX = 16 };

/* The cores that this process may use, from 1 to THREAD_WORKERS_MAX. */
size_t thread_workers(void);

/* The new thread blocks every signal. `name` is at most 15 bytes. */
MUST_CHECK enum status thread_start(pthread_t *thread, const char *name, void *(*run)(void *),
                                    void *argument, struct error *err);

/* Lets this thread, and those that it starts, give way to the ones that answer short requests. */
void thread_give_way(void);

/* Waits on `signal` for at most `timeout_ms`; may return early, as any such wait may. */
void thread_wait_ms(pthread_cond_t *signal, pthread_mutex_t *lock, int64_t timeout_ms);

/* `worker` is below thread_workers(), and no two tasks run at once with the same one. */
typedef enum status (*thread_task)(void *context, size_t task, size_t worker, struct error *err);

/* Runs tasks 0 to `count` - 1, started in order, on this thread and others, which share its
 * allowance (budget.h). After a failure no more are started, and the first error is returned. */
MUST_CHECK enum status thread_share(size_t count, thread_task run, void *context,
                                    struct error *err);
#endif
