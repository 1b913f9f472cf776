#include "base/memory.h"

#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/budget.h"
#include "base/thread.h"

void *mem_checked(void *memory)
{
    if (!memory) {
        fputs("suifang: out of memory; stopping. Every acknowledged write is kept.\n", stderr);
        _exit(EXIT_FAILURE);
    }
    return memory;
}

static ptrdiff_t size_of(void *memory)
{
    return (ptrdiff_t)malloc_usable_size(memory);
}

static void *counted(void *memory)
{
    allowance_count_heap(size_of(mem_checked(memory)));
    return memory;
}

/* The linker sends this program's own calls of free() here, and no library's (--wrap). */
void free_uncounted(void *memory) __asm__("__real_free");
void free_counted(void *memory) __asm__("__wrap_free");

__attribute__((used)) OUT_OF_LINE void free_counted(void *memory)
{
    allowance_count_heap(-size_of(memory));
    free_uncounted(memory);
}

OUT_OF_LINE void *mem_alloc(size_t size)
{
    return counted(malloc(MAX(size, 1)));
}

OUT_OF_LINE void *mem_zeroed(size_t count, size_t size)
{
    return counted(calloc(MAX(count, 1), MAX(size, 1)));
}

OUT_OF_LINE void *mem_resize(void *memory, size_t count, size_t size)
{
    allowance_count_heap(-size_of(memory));
    return counted(reallocarray(memory, MAX(count, 1), MAX(size, 1)));
}

void *mem_grow(void *array, size_t count, size_t *capacity, size_t size)
{
    if (count < *capacity)
        return array;
    *capacity = MAX(2 * count, 8);
    return mem_resize(array, *capacity, size);
}

OUT_OF_LINE void *mem_alloc_large(size_t size)
{
    size = roundup(size, MEM_LARGE_BYTES);
    void *memory = counted(aligned_alloc(MEM_LARGE_BYTES, size));
    madvise(memory, size, MADV_HUGEPAGE);
    return memory;
}

/* glibc sets its allocator up at the first call, without a lock. Where a sanitizer has replaced
 * malloc, that would be mem_give_back's, on several threads at once.
 *
 * What a request frees must serve the next, or the process outgrows any budget. But glibc never
 * fits an aligned block into the hole that another left, and each of its heaps keeps its own holes.
 * So large blocks are mapped apart, and the heaps are few. */
__attribute__((constructor)) static void set_up_allocator(void)
{
    enum { HEAPS = 4, KEPT_BYTES = 32 * MIB };
    (void)mallinfo2();
    mallopt(M_MMAP_THRESHOLD, 2 * MEM_LARGE_BYTES);
    mallopt(M_TRIM_THRESHOLD, KEPT_BYTES);
    mallopt(M_ARENA_MAX, (int)MAX(HEAPS, thread_workers()));
}

void mem_give_back(size_t spare_bytes)
{
    if (mallinfo2().fordblks >= spare_bytes)
        malloc_trim(0);
}

char *mem_printf(const char *format, ...)
{
    char *text = NULL;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    return counted(length < 0 ? NULL : text);
}
