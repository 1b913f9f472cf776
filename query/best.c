#include "query/best.h"

#include <stdlib.h>

void best_free(struct best *best)
{
    free(best->items);
    arena_free(&best->arena);
    *best = (struct best){0};
}

/* A row is held just before its position. */
const struct found *best_row(const struct sort_item *item)
{
    return (const struct found *)(const void *)item->key - 1;
}

static struct bytes position_of(const struct sort_item *item)
{
    return bytes_at(item->key, item->len);
}

static struct sort_item hold(struct arena *arena, struct bytes position, const struct found *found)
{
    struct found *copy = arena_alloc(arena, sizeof *copy + position.len + found->value.len);
    uint8_t *key = (uint8_t *)(copy + 1);
    *copy = (struct found){found->key, found->index, {key + position.len, found->value.len}};
    bytes_put(bytes_put(key, position), found->value);
    return (struct sort_item){.key = key, .len = (uint32_t)position.len};
}

static void trim(struct best *best)
{
    if (best->count)
        sort_items(best->items, best->count);
    if (best->count <= best->limit)
        return;
    struct arena kept = {0};
    best->count = best->limit;
    for (size_t i = 0; i < best->count; i++)
        best->items[i] = hold(&kept, position_of(&best->items[i]), best_row(&best->items[i]));
    arena_free(&best->arena);
    best->arena = kept;
    best->worst = position_of(&best->items[best->count - 1]);
}

void best_offer(struct best *best, struct bytes position, const struct found *found)
{
    if (best->worst.len && bytes_compare(position, best->worst) > 0)
        return;
    best->items = mem_grow(best->items, best->count, &best->capacity, sizeof *best->items);
    best->items[best->count++] = hold(&best->arena, position, found);
    if (best->count > 2 * best->limit)
        trim(best);
}

void best_merge(struct best *best, const struct best *other)
{
    for (size_t i = 0; i < other->count; i++)
        best_offer(best, position_of(&other->items[i]), best_row(&other->items[i]));
    trim(best);
}
