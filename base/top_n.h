/* top_n.h: the pairs with the lowest keys among those offered, in memory that grows only with how
 * many are wanted. Where that could be too much, use store/files/sorter.h, which is built on this.
 * Threads: one at a time. */
#ifndef BASE_TOP_N_H
#define BASE_TOP_N_H
#include "base/buffer.h"
#include "base/decoder.h"

/* A key has at least one byte. Both are stored sized. */
struct pair {
    struct bytes key, value;
};

static inline void pair_encode(struct pair pair, struct buffer *out)
{
    buffer_add_sized(out, pair.key);
    buffer_add_sized(out, pair.value);
}

/* False, and `in` has failed, if it has no whole pair left. */
static inline bool pair_decode(struct decoder *in, struct pair *pair)
{
    pair->key = decode_sized(in);
    pair->value = decode_sized(in);
    return !in->failed;
}

/* Set the first two, and zero the rest. */
struct top_n {
    size_t limit;       /* at least 1; SIZE_MAX keeps all */
    struct bytes after; /* only keys above this are kept; borrowed */

    uint64_t offered;    /* kept or not */
    struct buffer pairs; /* encoded; in order after top_n_sort */
    size_t count, sorted_count;
    struct buffer last_key; /* if it has any bytes, `limit` pairs have had keys no higher */
};

void top_n_free(struct top_n *top);

static inline bool top_n_wants(const struct top_n *top, struct bytes key)
{
    return (!top->last_key.len || bytes_compare(key, buffer_bytes(&top->last_key)) <= 0) &&
           (!top->after.len || bytes_compare(key, top->after) > 0);
}

void top_n_offer(struct top_n *top, struct pair pair);

/* Leaves only the first `limit`, in order, and returns them for pair_decode. */
struct decoder top_n_sort(struct top_n *top);

/* Only where all the pairs are of one size. */
static inline struct bytes top_n_key_at(const struct top_n *top, size_t position)
{
    size_t offset = position * (top->pairs.len / top->count);
    struct decoder in = decoder_of(bytes_skip(buffer_bytes(&top->pairs), offset));
    return decode_sized(&in);
}

/* The memory that it needs while it is being sorted. */
size_t top_n_bytes(const struct top_n *top);

/* For adding up lists that were made on other threads or nodes. Merging is false if `encoded` is
 * malformed, or has a key that is not `key_bytes` long. */
void top_n_encode(struct top_n *top, struct buffer *out);
MUST_CHECK bool top_n_merge(struct top_n *top, struct bytes encoded, size_t key_bytes);
#endif
