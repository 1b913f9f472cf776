/* sort.h: a stable radix sort of byte strings, in the order of bytes_compare. */
#ifndef BASE_SORT_H
#define BASE_SORT_H
#include "base/bytes.h"

struct sort_item {
    const uint8_t *key; /* borrowed */
    uint32_t len;
    uint32_t tag;  /* the caller's */
    uint64_t word; /* the sort's own */
};

void sort_items(struct sort_item *items, size_t count);
#endif
