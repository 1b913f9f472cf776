/* groups.h: GROUP BY: for each key, a row of counts and of summaries of numbers. Aggregates and
 * reports are both kept so. Each thread or node fills its own, and they are then merged.
 * Threads: one at a time. */
#ifndef QUERY_STATS_GROUPS_H
#define QUERY_STATS_GROUPS_H
#include "base/buffer.h"
#include "base/error.h"
#include "base/map.h"

/* How often one value has been seen; a free slot has no count. */
struct value_tally {
    int64_t value;
    uint64_t count;
};

/* Arenas align to 8 bytes. */
typedef __int128 wide_sum __attribute__((aligned(8)));

struct running_summary {
    uint64_t count;
    int64_t min, max;
    wide_sum sum;
    struct value_tally *tallies; /* a hash table */
    uint32_t tally_count, tally_slots;
};

struct groups {
    size_t key_words; /* a key is that many words of 8 bytes, and then perhaps some text */
    size_t width, summary_count;
    uint32_t tallied; /* a bit for each summary that keeps its values, for percentiles */

    /* A row is `width` counts, one word that is the caller's and is not merged, and the summaries.
     */
    struct map rows;
    size_t tally_count;
    struct map_entry *recent; /* by a quick hash of their keys */
};

struct groups groups_of(size_t key_words, size_t width, size_t summary_count);
void groups_free(struct groups *groups);

/* The key's row, which starts as zeros and is borrowed until the groups are freed. */
uint64_t *groups_row(struct groups *groups, struct bytes key);

static inline struct running_summary *groups_summaries(const struct groups *groups, uint64_t *row)
{
    return (struct running_summary *)(row + groups->width + 1);
}

void groups_summarise(struct groups *groups, uint64_t *row, size_t summary, int64_t number);

/* The bytes hold the keys, which may be sealed values (invariant 7). */
void groups_encode(const struct groups *groups, struct buffer *out);

/* Adds encoded groups of the same shape. */
MUST_CHECK enum status groups_merge(struct groups *groups, struct bytes encoded, struct error *err);
#endif
