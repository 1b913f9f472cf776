/* latency.h: the buckets that every latency histogram uses. */
#ifndef BASE_LATENCY_H
#define BASE_LATENCY_H
#include <stddef.h>
#include <stdint.h>

enum { LATENCY_BUCKETS = 16 };

/* The longest time that falls in a bucket. The last has no bound. */
static inline int64_t latency_bound_us(size_t bucket)
{
    static const int64_t bounds[LATENCY_BUCKETS] = {
        25,    100,    250,    500,     1000,    2500,     5000,     10000,
        25000, 100000, 250000, 1000000, 2500000, 10000000, 60000000, INT64_MAX};
    return bounds[bucket];
}

static inline size_t latency_bucket(int64_t us)
{
    size_t bucket = 0;
    while (us > latency_bound_us(bucket))
        bucket++;
    return bucket;
}
#endif
