/* counts.h: a row of counts for each hospital. Parts that count different patients add up, whether
 * they come from threads or from nodes. Threads: one at a time. */
#ifndef CARE_COUNTS_H
#define CARE_COUNTS_H
#include "base/buffer.h"
#include "base/map.h"
#include "store/keys.h"

struct hospital_counts {
    size_t width;
    struct map rows; /* hospital key -> uint64_t[width] */
    struct recent_row {
        uint64_t key;
        uint64_t *counts;
    } recent[256]; /* by a key's last byte, which is far quicker than the map */
};

struct hospital_counts counts_of_width(size_t width);
void counts_free(struct hospital_counts *tally);

/* Starts as zeros, and is borrowed until the tally is freed. */
uint64_t *counts_row(struct hospital_counts *tally, const struct hospital_key *hospital);

void counts_encode(const struct hospital_counts *tally, struct buffer *out);

/* Adds an encoded tally of the same width. False if it is malformed. */
MUST_CHECK bool counts_merge(struct hospital_counts *tally, struct bytes encoded);
#endif
