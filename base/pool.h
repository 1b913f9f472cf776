/* pool.h: worker threads behind a bounded queue. A thread is started only when a job needs one.
 * Callers take turns, and each gets a fair share (budget.h) of the threads and of the queue.
 * Threads: any. */
#ifndef BASE_POOL_H
#define BASE_POOL_H
#include <stdint.h>

#include "base/error.h"

enum { POOL_NO_CALLER = -1 }; /* the server's own work, which may use the whole pool */

/* Marks a caller that anyone can be. However many there are, they leave a quarter of the queue. */
#define POOL_STRANGER (INT64_C(1) << 62)

/* `name` is static, and at most 15 bytes. */
struct pool *pool_new(const char *name, size_t most_threads, size_t most_waiting);

/* Before the first job. Lets up to `spares` more threads stand in for those that stand aside. */
void pool_allow_spares(struct pool *pool, size_t spares);

/* Before the first job. Its threads then yield the cores to others (thread_give_way). */
void pool_give_way(struct pool *pool);

/* These go round a wait that uses nothing of this machine's. They do nothing on a thread that is
 * not of a pool with spares, and the second never waits. */
void pool_stand_aside(void);
void pool_step_back(void);

/* Waits for every job that was accepted. */
void pool_free(struct pool *pool);

const char *pool_name(const struct pool *pool);
size_t pool_unfinished(struct pool *pool); /* jobs waiting or running */

/* ST_BUSY if the caller has its share of the threads and the queue already. */
MUST_CHECK enum status pool_submit_for(struct pool *pool, int64_t caller, void (*run)(void *),
                                       void *context, struct error *err);
MUST_CHECK enum status pool_submit(struct pool *pool, void (*run)(void *), void *context,
                                   struct error *err);
#endif
