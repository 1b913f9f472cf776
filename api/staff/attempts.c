#include "api/staff/attempts.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/map.h"

enum { BY_NETWORK, IN_ALL, BY_KNOWN_DEVICES, WAYS };

/* How many times the policy's number of attempts each way allows. */
static const int64_t multiples[WAYS] = {1, 10, 1};

struct failure_key {
    uint64_t account;
    int64_t source; /* a network, or else a way, which no network's number is as small as */
};

struct failure_count {
    int64_t count, until_us;
};

/* Each failure has cost a password's hash, which limits how many a lock time can hold. */
struct attempts {
    pthread_mutex_t lock;
    struct map counts;
    size_t swept_count;
};

struct attempts *attempts_new(void)
{
    struct attempts *attempts = mem_alloc(sizeof *attempts);
    *attempts = (struct attempts){.lock = PTHREAD_MUTEX_INITIALIZER,
                                  .counts.value_size = sizeof(struct failure_count)};
    return attempts;
}

void attempts_free(struct attempts *attempts)
{
    if (attempts)
        map_free(&attempts->counts);
    free(attempts);
}

static struct failure_key key_of(struct attempt attempt, int way)
{
    return (struct failure_key){attempt.account, way == BY_NETWORK ? attempt.network : way};
}

static int64_t count_of(struct attempts *attempts, struct failure_key key)
{
    const struct failure_count *found = map_find(&attempts->counts, KEY_BYTES(&key));
    return found && clock_steady_us() < found->until_us ? found->count : 0;
}

bool attempts_allow(struct attempts *attempts, const struct policy *policy, struct attempt attempt)
{
    bool has_room[WAYS];
    pthread_mutex_lock(&attempts->lock);
    for (int way = 0; way < WAYS; way++)
        has_room[way] =
            count_of(attempts, key_of(attempt, way)) < policy->attempts * multiples[way];
    pthread_mutex_unlock(&attempts->lock);
    return (attempt.is_from_known_device && has_room[BY_KNOWN_DEVICES]) ||
           (has_room[BY_NETWORK] && has_room[IN_ALL]);
}

static void drop_forgotten(struct attempts *attempts)
{
    struct map kept = {.value_size = sizeof(struct failure_count)};
    for (size_t i = 0; i < attempts->counts.count; i++) {
        const struct map_entry *entry = &attempts->counts.entries[i];
        const struct failure_count *failures = entry->value;
        if (clock_steady_us() < failures->until_us)
            *(struct failure_count *)map_add(&kept, entry->key, NULL) = *failures;
    }
    map_free(&attempts->counts);
    attempts->counts = kept;
    attempts->swept_count = kept.count;
}

/* A count stops at its limit, so that those who go on trying do not prolong a lock. */
void attempts_count_failure(struct attempts *attempts, const struct policy *policy,
                            struct attempt attempt)
{
    pthread_mutex_lock(&attempts->lock);
    if (attempts->counts.count > 2 * attempts->swept_count)
        drop_forgotten(attempts);
    for (int way = 0; way < (attempt.is_from_known_device ? WAYS : BY_KNOWN_DEVICES); way++) {
        struct failure_key key = key_of(attempt, way);
        int64_t count = count_of(attempts, key);
        if (count < policy->attempts * multiples[way])
            *(struct failure_count *)map_add(&attempts->counts, KEY_BYTES(&key), NULL) =
                (struct failure_count){count + 1,
                                       clock_steady_us() + policy->lock_seconds * 1000000};
    }
    pthread_mutex_unlock(&attempts->lock);
}

void attempts_count_success(struct attempts *attempts, struct attempt attempt)
{
    struct failure_key key =
        key_of(attempt, attempt.is_from_known_device ? BY_KNOWN_DEVICES : BY_NETWORK);
    pthread_mutex_lock(&attempts->lock);
    struct failure_count *failures = map_find(&attempts->counts, KEY_BYTES(&key));
    if (failures)
        failures->until_us = 0;
    pthread_mutex_unlock(&attempts->lock);
}
