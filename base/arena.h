/* arena.h: memory with one lifetime, freed whole. A zeroed arena is empty.
 * Threads: use an arena from one thread at a time. */
#ifndef BASE_ARENA_H
#define BASE_ARENA_H
#include <stdarg.h>

#include "base/bytes.h"
#include "base/memory.h"

struct arena {
    struct arena_chunk *chunks; /* newest first */
    uint8_t *next;
    size_t left;
    size_t held_bytes; /* taken from the heap */
};

/* Aligned for pointers and 64-bit numbers. */
NEVER_NULL void *arena_alloc(struct arena *arena, size_t size);
NEVER_NULL void *arena_zeroed(struct arena *arena, size_t count, size_t size);

/* As mem_grow. An array that moves leaves its old copy in the arena. */
NEVER_NULL void *arena_grow(struct arena *arena, void *array, size_t count, size_t *capacity,
                            size_t size);

struct bytes arena_copy(struct arena *arena, struct bytes b);
NEVER_NULL char *arena_text(struct arena *arena, struct bytes b); /* a copy, NUL-terminated */
NEVER_NULL PRINTF_LIKE(2, 3) char *arena_printf(struct arena *arena, const char *format, ...);
NEVER_NULL PRINTF_LIKE(2, 0) char *arena_vprintf(struct arena *arena, const char *format,
                                                 va_list args);

/* Frees what was allocated but keeps the newest chunk, so a loop can reuse it for nothing. */
void arena_reset(struct arena *arena);
void arena_free(struct arena *arena); /* leaves it empty and usable */
#endif
