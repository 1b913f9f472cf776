/* map.h: a hash table from bytes to a fixed-size value, kept in the order of insertion.
 * Threads: any number may find, or one may add. */
#ifndef BASE_MAP_H
#define BASE_MAP_H
#include "base/arena.h"

struct map_entry {
    struct bytes key;
    void *value; /* stays where it is until map_free */
};

/* Start with `(struct map){.value_size = sizeof(T)}`. */
struct map {
    size_t value_size;
    struct map_entry *entries;
    size_t count;

    size_t capacity;
    uint64_t *slots; /* a hash's upper half, and one more than its entry's position */
    size_t slot_mask;
    struct arena arena;
};

void *map_find(const struct map *map, struct bytes key); /* NULL if absent */

/* Finds the key's value, or copies the key in with a zeroed one. `added` may be NULL. */
__attribute__((returns_nonnull)) void *map_add(struct map *map, struct bytes key, bool *added);

/* The same, with the map's own copy of the key. */
struct map_entry map_add_entry(struct map *map, struct bytes key, bool *added);

void map_free(struct map *map); /* leaves it empty and usable */
#endif
