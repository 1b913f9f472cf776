/* memory.h: heap allocation that does not return failure. Release with free().
 *
 * It is counted against the current request (budget.h), which is refused long before the machine
 * runs out. Should that happen all the same, the process stops with a message. That is as safe as
 * kill -9, which every acknowledged write survives, and it leaves no half-built state to misread.
 */
#ifndef BASE_MEMORY_H
#define BASE_MEMORY_H
#include "base/macros.h"

#define NEVER_NULL __attribute__((returns_nonnull, warn_unused_result))

NEVER_NULL void *mem_alloc(size_t size);
NEVER_NULL void *mem_zeroed(size_t count, size_t size);
NEVER_NULL void *mem_resize(void *memory, size_t count, size_t size);
NEVER_NULL PRINTF_LIKE(1, 2) char *mem_printf(const char *format, ...);

/* Returns `array` with room for one more than `count` items, doubling `*capacity` if needed. */
NEVER_NULL void *mem_grow(void *array, size_t count, size_t *capacity, size_t size);

/* In huge pages where the system has them, which are cheaper to fill and to read at random. */
#define MEM_LARGE_BYTES (2 * MIB)
NEVER_NULL void *mem_alloc_large(size_t size);

/* Returns freed memory to the system, if the allocator is keeping `spare_bytes` or more. */
void mem_give_back(size_t spare_bytes);

/* For a library's constructor that returns NULL only when memory runs out. */
NEVER_NULL void *mem_checked(void *memory);
#endif
