/* heap.h: a binary heap of pointers with the first on top, for merging runs that are each sorted.
 * It is inline so that the comparison is too. */
#ifndef BASE_HEAP_H
#define BASE_HEAP_H
#include <stdbool.h>
#include <stddef.h>

typedef bool (*heap_order)(const void *context, const void *earlier, const void *later);

/* Moves the item at `start` down to its place. One that moves at all usually belongs near the
 * bottom, so its place is sought from there, which halves the comparisons. */
static inline void heap_sift(void **heap, size_t count, size_t start, heap_order precedes,
                             const void *context)
{
    void *item = heap[start];
    size_t at = start;
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && precedes(context, heap[child + 1], heap[child]);
        if (at == start && !precedes(context, heap[child], item))
            return;
        heap[at] = heap[child];
    }
    for (; at > start && precedes(context, item, heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = item;
}

static inline void heap_make(void **heap, size_t count, heap_order precedes, const void *context)
{
    for (size_t i = count / 2; i--;)
        heap_sift(heap, count, i, precedes, context);
}
#endif
