#include "store/memtable.h"

#include <stdlib.h>

#include "store/keys.h"

enum { MAX_HEIGHT = 12 };

/* Nodes are in order of key, then newest first. Key and value follow `next`. */
struct memtable_node {
    uint64_t seq;
    uint32_t value_len;
    uint8_t key_len, flags, height;
    _Atomic(struct memtable_node *) next[];
};

static struct memtable_node *next_at(const struct memtable_node *node, unsigned level)
{
    return atomic_load_explicit(&node->next[level], memory_order_acquire);
}

static struct bytes key_of(const struct memtable_node *node)
{
    return bytes_at(&node->next[node->height], node->key_len);
}

static struct change change_of(const struct memtable_node *node)
{
    struct bytes key = key_of(node);
    return (struct change){key, {key.data + key.len, node->value_len}, node->flags};
}

static struct memtable_node *node_new(struct memtable *table, const struct change *change,
                                      uint64_t seq, unsigned height)
{
    size_t links_len = height * sizeof(struct memtable_node *);
    struct memtable_node *node =
        arena_alloc(&table->arena, sizeof *node + links_len + change->key.len + change->value.len);
    *node = (struct memtable_node){seq, (uint32_t)change->value.len, (uint8_t)change->key.len,
                                   change->flags, (uint8_t)height};
    for (unsigned level = 0; level < height; level++)
        atomic_init(&node->next[level], NULL);
    bytes_put(bytes_put((uint8_t *)&node->next[height], change->key), change->value);
    return node;
}

struct memtable *memtable_new(void)
{
    struct memtable *table = mem_zeroed(1, sizeof *table);
    table->references = 1;
    table->height = 1;
    table->random = 1;
    table->head = node_new(table, &(struct change){0}, 0, MAX_HEIGHT);
    return table;
}

struct memtable *memtable_hold(struct memtable *table)
{
    if (table)
        table->references++;
    return table;
}

void memtable_release(struct memtable *table)
{
    if (!table || --table->references)
        return;
    arena_free(&table->arena);
    free(table);
}

/* The last node below `key`, or the head. `*after` is the node that followed it when it was
 * found, and `path`, if given, gets the last below `key` on each level in use. */
static struct memtable_node *find_before(const struct memtable *table, struct bytes key,
                                         struct memtable_node **path,
                                         const struct memtable_node **after)
{
    struct memtable_node *node = table->head;
    *after = NULL;
    for (unsigned level = atomic_load_explicit(&table->height, memory_order_relaxed); level--;) {
        struct memtable_node *next = next_at(node, level);
        while (next && next != *after && bytes_compare(key_of(next), key) < 0) {
            node = next;
            next = next_at(node, level);
        }
        *after = next;
        if (path)
            path[level] = node;
    }
    return node;
}

/* Each level holds about a quarter of the one below. */
static unsigned draw_height(struct memtable *table)
{
    table->random = table->random * 6364136223846793005U + 1442695040888963407U;
    unsigned height = 1 + (unsigned)__builtin_clzll(table->random | 1) / 2;
    return MIN(height, MAX_HEIGHT);
}

void memtable_add(struct memtable *table, const struct change *change, uint64_t seq)
{
    struct memtable_node *node = node_new(table, change, seq, draw_height(table));
    if (node->height > table->height)
        table->height = node->height;
    struct memtable_node *path[MAX_HEIGHT];
    for (unsigned level = 0; level < node->height; level++)
        path[level] = table->head;
    const struct memtable_node *after = NULL;
    find_before(table, change->key, path, &after);
    for (unsigned level = 0; level < node->height; level++) {
        atomic_init(&node->next[level], next_at(path[level], level));
        atomic_store_explicit(&path[level]->next[level], node, memory_order_release);
    }
    table->records += change_records(change);
}

bool memtable_is_empty(const struct memtable *table)
{
    return !next_at(table->head, 0);
}

static void settle(struct memtable_cursor *cursor, const struct memtable_node *node)
{
    while (node && node->seq > cursor->seq)
        node = next_at(node, 0);
    cursor->node = node;
    if (node)
        cursor->change = change_of(node);
}

void memtable_seek(struct memtable_cursor *cursor, struct bytes key)
{
    const struct memtable_node *after = NULL;
    find_before(cursor->table, key, NULL, &after);
    settle(cursor, after);
}

void memtable_next(struct memtable_cursor *cursor)
{
    const struct memtable_node *node = next_at(cursor->node, 0);
    while (node && bytes_equal(key_of(node), cursor->change.key))
        node = next_at(node, 0);
    settle(cursor, node);
}

void memtable_copy(const struct memtable *from, uint64_t after_seq, uint64_t last_seq,
                   uint32_t first_home, uint32_t last_home, struct memtable *to)
{
    struct bytes copied = BYTES_NONE;
    for (const struct memtable_node *node = from->head; (node = next_at(node, 0));) {
        struct change change = change_of(node);
        if (node->seq <= after_seq || node->seq > last_seq || key_home(change.key) < first_home ||
            key_home(change.key) > last_home)
            continue;
        if (bytes_equal(change.key, copied))
            to->records += change_records(&change); /* all that is left of an older change */
        else
            memtable_add(to, &change, node->seq);
        copied = change.key;
    }
}

struct bytes memtable_key_before(const struct memtable *table, struct bytes key)
{
    const struct memtable_node *after = NULL;
    return key_of(find_before(table, key, NULL, &after));
}
