#include "base/map.h"

#include <stdlib.h>

#define TAG_MASK 0xffffffff00000000U

/* The slot that holds `key`, or the empty one where it belongs. */
static uint64_t *slot_of(const struct map *map, struct bytes key, uint64_t hash)
{
    for (size_t at = hash >> 32;; at++) {
        uint64_t *slot = &map->slots[at & map->slot_mask];
        if (!*slot || (!((*slot ^ hash) & TAG_MASK) &&
                       bytes_equal(map->entries[(uint32_t)*slot - 1].key, key)))
            return slot;
    }
}

static void double_slots(struct map *map)
{
    size_t old_count = map->slots ? map->slot_mask + 1 : 0;
    size_t mask = MAX(2 * old_count, 16) - 1;
    uint64_t *slots = mem_zeroed(mask + 1, sizeof *slots);
    for (size_t i = 0; i < old_count; i++) {
        size_t at = map->slots[i] >> 32;
        while (map->slots[i] && slots[at & mask])
            at++;
        slots[at & mask] |= map->slots[i];
    }
    free(map->slots);
    map->slots = slots;
    map->slot_mask = mask;
}

void *map_find(const struct map *map, struct bytes key)
{
    uint64_t slot = map->count ? *slot_of(map, key, bytes_hash(key, 0)) : 0;
    return slot ? map->entries[(uint32_t)slot - 1].value : NULL;
}

struct map_entry map_add_entry(struct map *map, struct bytes key, bool *added)
{
    if (2 * map->count >= map->slot_mask)
        double_slots(map);
    uint64_t hash = bytes_hash(key, 0);
    uint64_t *slot = slot_of(map, key, hash);
    if (added)
        *added = !*slot;
    if (!*slot) {
        map->entries = mem_grow(map->entries, map->count, &map->capacity, sizeof *map->entries);
        map->entries[map->count++] = (struct map_entry){
            arena_copy(&map->arena, key), arena_zeroed(&map->arena, 1, map->value_size)};
        *slot = (hash & TAG_MASK) | map->count;
    }
    return map->entries[(uint32_t)*slot - 1];
}

void *map_add(struct map *map, struct bytes key, bool *added)
{
    return map_add_entry(map, key, added).value;
}

void map_free(struct map *map)
{
    free(map->entries);
    free(map->slots);
    arena_free(&map->arena);
    *map = (struct map){.value_size = map->value_size};
}
