#include "query/scan/best.h"

#include <stdlib.h>

#include "base/sort.h"
#include "base/thread.h"
#include "store/files/sorter.h"
#include "store/files/spill.h"

enum { MOST_HELD_BYTES = 8 * MIB, ROWS_PER_SAMPLE = 256, ROWS_PER_READ = 256 };

/* Rows in memory, of which only the first `limit` matter. */
struct pile {
    size_t limit;
    struct sort_item *items; /* each key is a position */
    size_t count, capacity, next;
    struct buffer worst; /* if it has any bytes, no later position can be among them */
    struct arena arena;
};

struct worker {
    struct pile rows;
    /* One in ROWS_PER_SAMPLE of each run that was spilled. Each stands for that many rows no later
     * than itself, so the first few show which rows can no longer be within the limit. */
    struct pile samples;
    char gap[64]; /* no two workers share a cache line */
};

struct best {
    size_t limit, given, bytes_per_worker;
    struct sorter *sorter;
    atomic_bool has_spilled;
    bool is_in_order; /* and the first worker's pile holds the rows that come next */
    size_t worker_count;
    struct worker workers[];
};

/* A row is held just before its position. */
static const struct found *row_of(const struct sort_item *item)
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

static void pile_empty(struct pile *pile)
{
    arena_free(&pile->arena);
    pile->count = pile->next = 0;
}

static void pile_free(struct pile *pile)
{
    pile_empty(pile);
    free(pile->items);
    buffer_free(&pile->worst);
    *pile = (struct pile){0};
}

static bool may_matter(const struct pile *pile, struct bytes position)
{
    return !pile->worst.len || bytes_compare(position, buffer_bytes(&pile->worst)) <= 0;
}

static void pile_add(struct pile *pile, struct bytes position, const struct found *found)
{
    pile->items = mem_grow(pile->items, pile->count, &pile->capacity, sizeof *pile->items);
    pile->items[pile->count++] = hold(&pile->arena, position, found);
}

/* Leaves it in order and within its limit. */
static void pile_trim(struct pile *pile)
{
    if (pile->count)
        sort_items(pile->items, pile->count);
    if (pile->count <= pile->limit)
        return;
    struct arena kept = {0};
    pile->count = pile->limit;
    for (size_t i = 0; i < pile->count; i++)
        pile->items[i] = hold(&kept, position_of(&pile->items[i]), row_of(&pile->items[i]));
    arena_free(&pile->arena);
    pile->arena = kept;
    pile->worst.len = 0;
    buffer_add(&pile->worst, position_of(&pile->items[pile->count - 1]));
}

/* A change_source. */
static bool pile_next(void *context, struct change *change)
{
    struct pile *pile = context;
    if (pile->next == pile->count)
        return false;
    const struct sort_item *item = &pile->items[pile->next++];
    *change = (struct change){position_of(item), KEY_BYTES(&row_of(item)->key), 0};
    return true;
}

struct best *best_new(struct store *store, size_t limit)
{
    size_t count = thread_workers();
    struct best *best = mem_zeroed(1, sizeof *best + count * sizeof *best->workers);
    best->limit = limit;
    best->bytes_per_worker = spill_threshold(MOST_HELD_BYTES) / count;
    best->sorter = sorter_new(store);
    best->worker_count = count;
    for (size_t i = 0; i < count; i++) {
        best->workers[i].rows.limit = limit;
        best->workers[i].samples.limit = limit / ROWS_PER_SAMPLE + 1;
    }
    return best;
}

void best_free(struct best *best)
{
    if (!best)
        return;
    for (size_t i = 0; i < best->worker_count; i++) {
        pile_free(&best->workers[i].rows);
        pile_free(&best->workers[i].samples);
    }
    sorter_free(best->sorter);
    free(best);
}

/* The worker's rows must be in order. */
static enum status spill_rows(struct best *best, struct worker *worker, struct error *err)
{
    struct pile *rows = &worker->rows;
    if (best->limit != SIZE_MAX) {
        for (size_t end = ROWS_PER_SAMPLE; end <= rows->count; end += ROWS_PER_SAMPLE)
            pile_add(&worker->samples, position_of(&rows->items[end - 1]), &(struct found){0});
        pile_trim(&worker->samples);
    }
    best->has_spilled = true;
    enum status st = sorter_add_run(best->sorter, pile_next, rows, err);
    pile_empty(rows);
    return st;
}

enum status best_offer(struct best *best, size_t worker, struct bytes position,
                       const struct found *found, struct error *err)
{
    struct worker *own = &best->workers[worker];
    struct pile *rows = &own->rows;
    if (!may_matter(rows, position) || !may_matter(&own->samples, position))
        return ST_OK;
    pile_add(rows, position, best->has_spilled ? &(struct found){.key = found->key} : found);
    if (rows->count / 2 <= rows->limit && rows->arena.held_bytes <= best->bytes_per_worker)
        return ST_OK;
    pile_trim(rows);
    return rows->arena.held_bytes > best->bytes_per_worker / 4 * 3 ? spill_rows(best, own, err)
                                                                   : ST_OK;
}

static enum status put_in_order(struct best *best, struct error *err)
{
    struct pile *first = &best->workers[0].rows;
    best->is_in_order = true;
    for (size_t i = 1; i < best->worker_count; i++) {
        struct pile *other = &best->workers[i].rows;
        for (const struct sort_item *item = other->items; other->count; other->count--, item++)
            pile_add(first, position_of(item), row_of(item));
        pile_free(other);
    }
    pile_trim(first);
    return best->has_spilled ? spill_rows(best, &best->workers[0], err) : ST_OK;
}

static void take_spilled(void *pile, struct bytes position, struct bytes key)
{
    struct found found = {0};
    memcpy(&found.key, key.data, sizeof found.key);
    pile_add(pile, position, &found);
}

enum status best_next(struct best *best, struct bytes *position, const struct found **found,
                      struct error *err)
{
    struct pile *rows = &best->workers[0].rows;
    *found = NULL;
    if (!best->is_in_order && put_in_order(best, err) != ST_OK)
        return err->status;
    if (best->has_spilled && rows->next == rows->count) {
        pile_empty(rows);
        if (sorter_take(best->sorter, ROWS_PER_READ, take_spilled, rows, err) != ST_OK)
            return err->status;
    }
    if (rows->next < rows->count && !best_is_at_limit(best)) {
        *position = position_of(&rows->items[rows->next]);
        *found = row_of(&rows->items[rows->next++]);
        best->given++;
    }
    return ST_OK;
}

bool best_has_spilled(const struct best *best)
{
    return best->has_spilled;
}

bool best_is_at_limit(const struct best *best)
{
    return best->given == best->limit;
}
