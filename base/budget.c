#include "base/budget.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/memory.h"

/* A thread reports its use of the heap in steps, so that most allocations touch nothing shared. */
#define REPORT_BYTES ((ptrdiff_t)SMALL_REQUEST_BYTES)

/* What one caller holds. It exists while any of the caller's allowances has drawn on it. */
struct caller_share {
    uint32_t caller;
    size_t allowances;
    size_t held[RESOURCE_COUNT];
    const struct allowance *spared; /* see is_spared */
    LIST_ENTRY(caller_share) link;
};

/* The lock also guards every allowance's `share` and `held`. */
static struct {
    pthread_mutex_t lock;
    LIST_HEAD(, caller_share) shares;
    size_t limits[RESOURCE_COUNT], held[RESOURCE_COUNT];
} budget = {.lock = PTHREAD_MUTEX_INITIALIZER, .limits = {SIZE_MAX, SIZE_MAX, SIZE_MAX, SIZE_MAX}};

static _Thread_local struct {
    struct allowance *allowance;
    ptrdiff_t unreported_bytes;
    bool has_grown; /* since a check last found the allowance within its share */
} current;

void budget_set_limit(enum resource resource, size_t limit)
{
    pthread_mutex_lock(&budget.lock);
    budget.limits[resource] = limit;
    pthread_mutex_unlock(&budget.lock);
}

static size_t read_locked(const size_t *number)
{
    pthread_mutex_lock(&budget.lock);
    size_t value = *number;
    pthread_mutex_unlock(&budget.lock);
    return value;
}

size_t budget_limit(enum resource resource)
{
    return read_locked(&budget.limits[resource]);
}

size_t budget_held(enum resource resource)
{
    return read_locked(&budget.held[resource]);
}

void budget_follow_disk(const char *folder)
{
    struct statvfs disk;
    if (statvfs(folder, &disk) == 0)
        budget_set_limit(RESOURCE_DISK, disk.f_bavail * disk.f_frsize + budget_held(RESOURCE_DISK));
}

static struct caller_share *share_of(struct allowance *allowance)
{
    if (allowance->share)
        return allowance->share;
    struct caller_share *share = LIST_FIRST(&budget.shares);
    while (share && share->caller != allowance->caller)
        share = LIST_NEXT(share, link);
    if (!share) {
        share = mem_checked(calloc(1, sizeof *share)); /* mem_zeroed would come back here */
        share->caller = allowance->caller;
        LIST_INSERT_HEAD(&budget.shares, share, link);
    }
    share->allowances++;
    return allowance->share = share;
}

static void set_held(struct allowance *allowance, enum resource resource, size_t held)
{
    size_t change = held - allowance->held[resource]; /* wraps round when it falls */
    allowance->held[resource] = held;
    share_of(allowance)->held[resource] += change;
    budget.held[resource] += change;
}

/* Requests that outgrow their share together would all be refused, and again at each retry. So the
 * first to meet the limit may go on, within three quarters of the budget, while the others stop. */
static bool is_spared(const struct allowance *allowance, size_t more_bytes)
{
    struct caller_share *share = allowance->share;
    if (allowance->held[RESOURCE_MEMORY] <= SMALL_REQUEST_BYTES ||
        budget.held[RESOURCE_MEMORY] + more_bytes > budget.limits[RESOURCE_MEMORY] / 4 * 3)
        return false;
    share->spared = share->spared ? share->spared : allowance;
    return share->spared == allowance;
}

/* Under the lock. */
static enum status check_share(struct allowance *allowance, enum resource resource, size_t more,
                               struct error *err)
{
    static const char *const names[] = {[RESOURCE_MEMORY] = "memory",
                                        [RESOURCE_DESCRIPTORS] = "open files",
                                        [RESOURCE_CONNECTIONS] = "connections"};
    size_t limit = budget.limits[resource];
    if (is_fair_share(share_of(allowance)->held[resource] + more, budget.held[resource] + more,
                      limit))
        return ST_OK;
    if (resource == RESOURCE_DISK) {
        error_set(err, ST_STORAGE_FULL,
                  "this caller's files would take over half of the free disk");
        return error_hint(err, "Free some space, or let go of imports that are held.");
    }
    if (resource == RESOURCE_MEMORY && allowance->held[resource] + more > limit / 2) {
        error_set(err, ST_TOO_LARGE, "the request needs more than the %zu MiB that one may have",
                  limit / 2 / MIB);
        return error_hint(err, "Send or ask for less at a time, or give the server more memory.");
    }
    if (resource == RESOURCE_MEMORY && (allowance->is_background || is_spared(allowance, more)))
        return ST_OK;
    error_set(err, ST_BUSY, "this caller has its share of the server's %s in use", names[resource]);
    return error_hint(err, "Send fewer requests at once.");
}

enum status allowance_take(struct allowance *allowance, enum resource resource, size_t amount,
                           struct error *err)
{
    if (!allowance)
        return ST_OK;
    pthread_mutex_lock(&budget.lock);
    enum status st = check_share(allowance, resource, amount, err);
    if (st == ST_OK)
        set_held(allowance, resource, allowance->held[resource] + amount);
    pthread_mutex_unlock(&budget.lock);
    return st;
}

void allowance_hand_over(struct allowance *from, struct allowance *to, enum resource resource)
{
    if (!from)
        return;
    pthread_mutex_lock(&budget.lock);
    set_held(to, resource, to->held[resource] + from->held[resource]);
    set_held(from, resource, 0);
    pthread_mutex_unlock(&budget.lock);
}

/* Work may free what it never took, such as a cache that it finds out of date. */
void allowance_give_back(struct allowance *allowance, enum resource resource, size_t amount)
{
    if (!allowance)
        return;
    pthread_mutex_lock(&budget.lock);
    size_t held = allowance->held[resource];
    set_held(allowance, resource, held - MIN(held, amount));
    pthread_mutex_unlock(&budget.lock);
}

OUT_OF_LINE static void report_heap(void)
{
    struct allowance *allowance = current.allowance;
    ptrdiff_t bytes = current.unreported_bytes;
    current.unreported_bytes = 0;
    if (bytes < 0) {
        allowance_give_back(allowance, RESOURCE_MEMORY, (size_t)-bytes);
        return;
    }
    current.has_grown = true;
    allowance->is_counted = true;
    pthread_mutex_lock(&budget.lock);
    set_held(allowance, RESOURCE_MEMORY, allowance->held[RESOURCE_MEMORY] + (size_t)bytes);
    pthread_mutex_unlock(&budget.lock);
}

void allowance_count_heap(ptrdiff_t bytes)
{
    if (!current.allowance)
        return;
    current.unreported_bytes += bytes;
    if (labs(current.unreported_bytes) >= REPORT_BYTES)
        report_heap();
}

struct allowance *allowance_switch(struct allowance *allowance)
{
    struct allowance *before = current.allowance;
    /* A request that has never grown by a whole step is too small to count. */
    if (before && current.unreported_bytes && before->is_counted)
        report_heap();
    current.allowance = allowance;
    current.unreported_bytes = 0;
    current.has_grown = allowance && allowance->is_counted;
    return before;
}

struct allowance *allowance_current(void)
{
    return current.allowance;
}

void allowance_end(struct allowance *allowance)
{
    if (!allowance->share)
        return;
    pthread_mutex_lock(&budget.lock);
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++)
        set_held(allowance, resource, 0);
    if (allowance->share->spared == allowance)
        allowance->share->spared = NULL;
    struct caller_share *unused = --allowance->share->allowances ? NULL : allowance->share;
    if (unused)
        LIST_REMOVE(unused, link);
    allowance->share = NULL;
    pthread_mutex_unlock(&budget.lock);
    free(unused);
}

static enum status check_memory(struct allowance *allowance, size_t more_bytes, struct error *err)
{
    pthread_mutex_lock(&budget.lock);
    bool is_small = allowance->held[RESOURCE_MEMORY] + more_bytes <= SMALL_REQUEST_BYTES;
    enum status st = is_small ? ST_OK : check_share(allowance, RESOURCE_MEMORY, more_bytes, err);
    pthread_mutex_unlock(&budget.lock);
    current.has_grown = st != ST_OK;
    return st;
}

OUT_OF_LINE enum status allowance_check_room(size_t bytes, struct error *err)
{
    struct allowance *allowance = current.allowance;
    if (!allowance)
        return ST_OK;
    if (allowance->is_abandoned)
        return error_set(err, ST_BUSY, "the client has gone");
    if (allowance->stopping && *allowance->stopping)
        return error_set(err, ST_BUSY, "the server is stopping");
    int64_t deadline_us = allowance->deadline_us;
    if (deadline_us && clock_steady_us() > deadline_us) {
        error_set(err, ST_DEADLINE, "the query ran past its deadline");
        return error_hint(err, "Narrow it, or add an index.");
    }
    bool is_growing = current.has_grown || bytes >= (size_t)REPORT_BYTES;
    return is_growing ? check_memory(allowance, bytes, err) : ST_OK;
}

enum status allowance_check(struct error *err)
{
    return allowance_check_room(0, err);
}

size_t allowance_room(void)
{
    if (!current.allowance)
        return budget_limit(RESOURCE_MEMORY) / 2;
    pthread_mutex_lock(&budget.lock);
    size_t counted =
        share_of(current.allowance)->held[RESOURCE_MEMORY] + budget.held[RESOURCE_MEMORY];
    size_t limit = budget.limits[RESOURCE_MEMORY];
    pthread_mutex_unlock(&budget.lock);
    return (limit - MIN(limit, counted)) / 2;
}

void allowance_shorten(int64_t deadline_us)
{
    struct allowance *allowance = current.allowance;
    if (allowance && (!allowance->deadline_us || deadline_us < allowance->deadline_us))
        allowance->deadline_us = deadline_us;
}
