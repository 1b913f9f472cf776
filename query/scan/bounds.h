/* bounds.h: the keys of an index, or of one patient's rows, that a filter could accept.
 *
 * Such keys are a prefix, some columns of fixed width, and the time. Each of those has ranges that
 * it must lie in, and an iterator leaps over whatever lies between them.
 */
#ifndef QUERY_SCAN_BOUNDS_H
#define QUERY_SCAN_BOUNDS_H
#include "index/entry.h"
#include "query/scan/filter.h"

struct key_range {
    uint8_t low[ENTRY_COLUMN_MAX_BYTES], high[ENTRY_COLUMN_MAX_BYTES]; /* both included */
};

struct column_bounds {
    size_t offset, width;
    struct key_range *ranges; /* rising; NULL for any value */
    size_t count;
    double values; /* roughly how many different ones lie within them */
};

struct bounds {
    const struct index *index;         /* NULL for a patient's rows */
    const struct selection *selection; /* the index's */
    struct key start;                  /* no key within the bounds is lower */
    size_t prefix_bytes, key_bytes;
    struct column_bounds columns[INDEX_MAX_COLUMNS + 1]; /* the last is the time */
    size_t count;

    /* A bit for each of the selection's criteria, or of those on the identity, that narrows them.
     */
    uint32_t criteria, on_identity;
    bool by_hospital;
    uint32_t carried; /* the same, for criteria that an entry's value can decide */
};

/* Their parts are held by `arena`. */
void bounds_of_index(const struct filter *filter, const struct selection *selection,
                     const struct index *index, struct arena *arena, struct bounds *bounds);
void bounds_of_patient(const struct filter *filter, struct arena *arena, struct bounds *bounds);

/* Moves `iter` on, unless it is there, to the first key within the bounds that starts with
 * `within`, which must not be the iterator's own. False if there is none. */
bool bounds_settle(const struct bounds *bounds, struct iter *iter, struct bytes within);

static inline struct bytes bounds_prefix(const struct bounds *bounds)
{
    return bytes_at(bounds->start.data, bounds->prefix_bytes);
}

/* Whether no key within the bounds has higher values in its first `columns` than `key` has. */
bool bounds_end_at(const struct bounds *bounds, size_t columns, const uint8_t *key);

/* Of a key within the bounds. */
struct rowkey bounds_rowkey(const struct bounds *bounds, const uint8_t *key);
#endif
