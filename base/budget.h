/* budget.h: the one budget that requests draw on, and when their work must stop (invariant 13).
 *
 * A request has an allowance, which is current on every thread that works for it. Whatever those
 * threads take from the heap is counted against it, so code that needs memory does nothing special.
 * Code that may run long, or take much, calls allowance_check as it goes.
 *
 * One rule shares out every resource: a caller may hold no more than it leaves free. So one caller
 * alone gets half, and there is always some left for the next.
 *
 * Threads: any. With no allowance current, nothing is counted and every check passes.
 */
#ifndef BASE_BUDGET_H
#define BASE_BUDGET_H
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

enum resource {
    RESOURCE_MEMORY,      /* in bytes */
    RESOURCE_DESCRIPTORS, /* open files */
    RESOURCE_CONNECTIONS,
    RESOURCE_DISK, /* bytes of uploads and scratch files */
    RESOURCE_COUNT,
};

/* A request that holds no more memory than this is never refused for want of it. */
#define SMALL_REQUEST_BYTES (64 * KIB)

static inline bool is_fair_share(size_t own, size_t everyones, size_t limit)
{
    return everyones <= limit && own <= limit - everyones;
}

/* Until it is set, a resource has no limit. */
void budget_set_limit(enum resource resource, size_t limit);
size_t budget_limit(enum resource resource);
size_t budget_held(enum resource resource);

/* The disk's limit moves as the store grows, so call this before drawing on it. */
void budget_follow_disk(const char *folder);

/* Zero it, and set `caller` before it is first made current. */
struct allowance {
    uint32_t caller;             /* allowances with the same number have one share between them */
    _Atomic int64_t deadline_us; /* by clock_steady_us, or 0 for none */
    atomic_bool is_abandoned;    /* nobody is waiting for the answer any more */
    bool is_background; /* it has no client to try again, so others' use of memory never stops it */
    const atomic_bool *stopping; /* if not NULL, it is abandoned once that is set */

    atomic_bool is_counted;
    struct caller_share *share;
    size_t held[RESOURCE_COUNT];
};

/* Makes `allowance`, which may be NULL, this thread's, and returns the one that was. */
struct allowance *allowance_switch(struct allowance *allowance);
struct allowance *allowance_current(void);

/* Gives back all that it holds. It must be current on no thread. */
void allowance_end(struct allowance *allowance);

/* Whether the current work may go on. It costs about as much as reading the clock.
 *   ST_DEADLINE   its time is up
 *   ST_TOO_LARGE  it holds more memory than any one request may
 *   ST_BUSY       it was abandoned, or its caller holds more than a fair share just now */
MUST_CHECK enum status allowance_check(struct error *err);

/* The same, as if the work held `bytes` more. Call it before a large allocation. */
MUST_CHECK enum status allowance_check_room(size_t bytes, struct error *err);

/* How many more bytes the current work could take now, for work that can make do with less. */
size_t allowance_room(void);

/* Brings the current deadline forward to `deadline_us`, if that is sooner. */
void allowance_shorten(int64_t deadline_us);

/* For what is not counted by itself, such as a library's own heap. If it would be more than a fair
 * share: ST_TOO_LARGE or ST_BUSY as above, or ST_STORAGE_FULL for the disk. */
MUST_CHECK enum status allowance_take(struct allowance *allowance, enum resource resource,
                                      size_t amount, struct error *err);
void allowance_give_back(struct allowance *allowance, enum resource resource, size_t amount);

/* Makes `to` the holder of all that `from` holds of a resource. */
void allowance_hand_over(struct allowance *from, struct allowance *to, enum resource resource);

/* For memory.c: this thread has taken `bytes` from the heap, or returned them if negative. */
void allowance_count_heap(ptrdiff_t bytes);
#endif
