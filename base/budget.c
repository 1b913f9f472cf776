#include "base/budget.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/memory.h"

/* A thread reports its use of the heap in steps, so that most allocations touch nothing shared. */
#define REPORT_BYTES ((ptrdiff_t)(64 * KIB))

/* What one caller holds. It exists while any of the caller's allowances has drawn on it. */
struct share {
    uint32_t caller;
    size_t allowances;
    size_t held[RESOURCE_COUNT];
    LIST_ENTRY(share) link;
};

/* The lock also guards every allowance's `share` and `held`. */
static struct {
    pthread_mutex_t lock;
    LIST_HEAD(, share) shares;
    size_t limits[RESOURCE_COUNT], held[RESOURCE_COUNT];
} budget = {.lock = PTHREAD_MUTEX_INITIALIZER, .limits = {SIZE_MAX, SIZE_MAX}};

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

static struct share *share_of(struct allowance *allowance)
{
    if (allowance->share)
        return allowance->share;
    struct share *share = LIST_FIRST(&budget.shares);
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

static bool may_take(struct allowance *allowance, enum resource resource, size_t amount)
{
    return is_fair_share(share_of(allowance)->held[resource] + amount,
                         budget.held[resource] + amount, budget.limits[resource]);
}

static enum status refuse_share(enum resource resource, struct error *err)
{
    error_set(err, ST_BUSY, "this caller has its share of the server's %s in use",
              resource == RESOURCE_MEMORY ? "memory" : "connections and files");
    return error_hint(err, "Send fewer requests at once.");
}

enum status allowance_take(struct allowance *allowance, enum resource resource, size_t amount,
                           struct error *err)
{
    if (!allowance)
        return ST_OK;
    pthread_mutex_lock(&budget.lock);
    bool may = may_take(allowance, resource, amount);
    if (may)
        set_held(allowance, resource, allowance->held[resource] + amount);
    pthread_mutex_unlock(&budget.lock);
    return may ? ST_OK : refuse_share(resource, err);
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

static void report_heap(void)
{
    struct allowance *allowance = current.allowance;
    ptrdiff_t bytes = current.unreported_bytes;
    current.unreported_bytes = 0;
    if (bytes < 0) {
        allowance_give_back(allowance, RESOURCE_MEMORY, (size_t)-bytes);
        return;
    }
    current.has_grown = allowance->is_counted = true;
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
    struct share *unused = --allowance->share->allowances ? NULL : allowance->share;
    if (unused)
        LIST_REMOVE(unused, link);
    allowance->share = NULL;
    pthread_mutex_unlock(&budget.lock);
    free(unused);
}

static enum status check_memory(struct allowance *allowance, size_t more_bytes, struct error *err)
{
    pthread_mutex_lock(&budget.lock);
    size_t wanted = allowance->held[RESOURCE_MEMORY] + more_bytes;
    size_t most = budget.limits[RESOURCE_MEMORY] / 2;
    bool may = wanted <= SMALL_REQUEST_BYTES || may_take(allowance, RESOURCE_MEMORY, more_bytes);
    pthread_mutex_unlock(&budget.lock);
    current.has_grown = !may;
    if (may)
        return ST_OK;
    if (wanted > most) {
        error_set(err, ST_TOO_LARGE, "the request needs more than the %zu MiB that one may have",
                  most / MIB);
        return error_hint(err, "Send or ask for less at a time, or raise the server's --memory.");
    }
    return refuse_share(RESOURCE_MEMORY, err);
}

enum status allowance_check_room(size_t bytes, struct error *err)
{
    struct allowance *allowance = current.allowance;
    if (!allowance)
        return ST_OK;
    if (allowance->is_abandoned)
        return error_set(err, ST_BUSY, "the client has gone, or the server is stopping");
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
