#include "base/arena.h"

#include <stdio.h>
#include <stdlib.h>

#define FIRST_CHUNK_BYTES (8 * KIB)

struct arena_chunk {
    struct arena_chunk *older;
    size_t size;
    uint8_t memory[];
};

static void start_chunk(struct arena *arena, struct arena_chunk *chunk)
{
    chunk->older = arena->chunks;
    arena->chunks = chunk;
    arena->next = chunk->memory;
    arena->left = chunk->size;
    arena->held_bytes += chunk->size;
}

void *arena_alloc(struct arena *arena, size_t size)
{
    size = MAX(roundup(size, sizeof(uint64_t)), sizeof(uint64_t));
    if (size > arena->left) {
        size_t usual = MIN(MAX(arena->held_bytes, FIRST_CHUNK_BYTES), MEM_LARGE_BYTES);
        size_t total = MAX(sizeof(struct arena_chunk) + size, usual);
        struct arena_chunk *chunk =
            total == MEM_LARGE_BYTES ? mem_alloc_large(total) : mem_alloc(total);
        chunk->size = total - sizeof *chunk;
        start_chunk(arena, chunk);
    }
    void *memory = arena->next;
    arena->next += size;
    arena->left -= size;
    return memory;
}

void *arena_zeroed(struct arena *arena, size_t count, size_t size)
{
    size_t total = 0;
    if (__builtin_mul_overflow(count, size, &total))
        return mem_checked(NULL);
    return memset(arena_alloc(arena, total), 0, total);
}

void *arena_grow(struct arena *arena, void *array, size_t count, size_t *capacity, size_t size)
{
    if (count < *capacity)
        return array;
    *capacity = MAX(2 * count, 2);
    void *larger = arena_alloc(arena, *capacity * size);
    bytes_put(larger, bytes_at(array, count * size));
    return larger;
}

struct bytes arena_copy(struct arena *arena, struct bytes b)
{
    if (!b.len)
        return BYTES_NONE;
    return bytes_at(memcpy(arena_alloc(arena, b.len), b.data, b.len), b.len);
}

char *arena_text(struct arena *arena, struct bytes b)
{
    uint8_t *text = arena_alloc(arena, b.len + 1);
    *bytes_put(text, b) = '\0';
    return (char *)text;
}

char *arena_vprintf(struct arena *arena, const char *format, va_list args)
{
    va_list again;
    va_copy(again, args);
    size_t size = (size_t)vsnprintf(NULL, 0, format, again) + 1;
    va_end(again);
    char *text = arena_alloc(arena, size);
    vsnprintf(text, size, format, args);
    return text;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = arena_vprintf(arena, format, args);
    va_end(args);
    return text;
}

void arena_reset(struct arena *arena)
{
    struct arena_chunk *newest = arena->chunks;
    if (!newest)
        return;
    arena->chunks = newest->older;
    arena_free(arena);
    start_chunk(arena, newest);
}

void arena_free(struct arena *arena)
{
    while (arena->chunks) {
        struct arena_chunk *chunk = arena->chunks;
        arena->chunks = chunk->older;
        free(chunk);
    }
    *arena = (struct arena){0};
}
