/* series.h: rows that follow each other, and whose keys differ only in time and ordinal. A scan
 * takes them in one step, and so decides once what a patient, a hospital and an item decide. */
#ifndef STORE_SERIES_H
#define STORE_SERIES_H
#include "store/keys.h"

enum {
    SERIES_MAX_ROWS = 64,
    SERIES_PREFIX_BYTES = 1 + offsetof(struct rowkey, time), /* of the stored key */
    ROWKEY_END_BYTES = 8,
};

struct series_row {
    uint64_t key_end; /* the last bytes of its key, as a number */
    struct bytes value;
};

struct series {
    size_t count;
    uint8_t flags; /* has every bit that is set in the first byte of any value */
    struct series_row rows[SERIES_MAX_ROWS];
};

static inline uint64_t rowkey_end(const struct rowkey *key)
{
    return be_get((const uint8_t *)(key + 1) - ROWKEY_END_BYTES, ROWKEY_END_BYTES);
}

static inline void rowkey_set_end(struct rowkey *key, uint64_t end)
{
    be_put((uint8_t *)(key + 1) - ROWKEY_END_BYTES, end, ROWKEY_END_BYTES);
}

static inline int64_t series_row_time(const struct series_row *row)
{
    return KEY_TIME_MAX_MS - (int64_t)(row->key_end << 8 >> 16);
}

static inline void series_start(struct series *series, const struct rowkey *key, struct bytes value)
{
    series->count = 1;
    series->flags = value.len ? value.data[0] : 0;
    series->rows[0] = (struct series_row){rowkey_end(key), value};
}
#endif
