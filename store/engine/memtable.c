#include "store/engine/memtable.h"

#include <stdlib.h>

#include "store/keys.h"

enum { MAX_HEIGHT = 10, CACHE_LINE_BYTES = 64 };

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

struct memtable *memtable_new(uint32_t first_home, uint32_t last_home)
{
    struct memtable *table = mem_zeroed(1, sizeof *table);
    table->references = 1;
    table->random = 1;
    table->first_home = first_home;
    while ((last_home - first_home) >> table->home_shift >= MEMTABLE_ROW_LISTS - 2)
        table->home_shift++;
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

/* Lists are in key order: what is below the shard's patients, then their rows by home, then the
 * built-in indexes by item and the first byte of the hospital. A key that falls between or beyond
 * those shares the nearest list below it. */
static size_t list_of(const struct memtable *table, struct bytes key)
{
    uint8_t start[6] = {0};
    bytes_put(start, bytes_at(key.data, MIN(key.len, sizeof start)));
    if (start[0] >= TABLE_HOSPITAL_INDEX) {
        start[0] -= TABLE_HOSPITAL_INDEX;
        return MIN(MEMTABLE_ROW_LISTS + be_get(start, sizeof start), MEMTABLE_LISTS - 1);
    }
    int64_t home = (int64_t)be_get(start, 3) - TABLE_RECORDS * PATIENT_HOMES;
    if (home < table->first_home)
        return 0;
    return MIN(1 + ((size_t)(home - table->first_home) >> table->home_shift),
               MEMTABLE_ROW_LISTS - 1);
}

static struct memtable_node *head_of(const struct memtable *table, size_t list)
{
    return atomic_load_explicit(&table->heads[list], memory_order_acquire);
}

/* The first node of the first list from `*list` that has any, which `*list` becomes. */
static const struct memtable_node *first_from(const struct memtable *table, size_t *list)
{
    for (; *list < MEMTABLE_LISTS; ++*list) {
        uint64_t later =
            atomic_load_explicit(&table->in_use[*list / 64], memory_order_acquire) >> *list % 64;
        if (later)
            return next_at(head_of(table, *list += (size_t)__builtin_ctzll(later)), 0);
        *list |= 63;
    }
    return NULL;
}

/* The list's last node below `key`, or its `head`. `*after` is the node that followed it when it
 * was found, and `path`, if given, gets the last below `key` on each level. */
static struct memtable_node *find_before(struct memtable_node *head, struct bytes key,
                                         struct memtable_node **path,
                                         const struct memtable_node **after)
{
    struct memtable_node *node = head;
    *after = NULL;
    for (unsigned level = head->height; level--;) {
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

/* A search as find_before makes it, paused until its next node has been fetched. */
struct paused_search {
    struct bytes key;
    const struct memtable_node *node, *next;
    unsigned level;
};

static void prefetch_node(const struct memtable_node *node)
{
    __builtin_prefetch(node);
    __builtin_prefetch((const char *)node + CACHE_LINE_BYTES);
}

/* Goes on as far as the next node that has not been read, and asks for it. False at the end. */
static bool search_step(struct paused_search *search)
{
    const struct memtable_node *passed = search->next;
    if (passed && bytes_compare(key_of(passed), search->key) < 0)
        search->node = passed;
    while (!(search->next = next_at(search->node, search->level)) || search->next == passed)
        if (!search->level--)
            return false;
    prefetch_node(search->next);
    return true;
}

void memtable_prefetch(const struct memtable_search *searches, size_t count)
{
    struct paused_search paused[MEMTABLE_SEARCHES_MAX];
    size_t lists[MEMTABLE_SEARCHES_MAX];
    size_t active = 0;
    for (size_t i = 0; i < count; i++) {
        lists[i] = list_of(searches[i].table, searches[i].key);
        __builtin_prefetch(&searches[i].table->heads[lists[i]]);
    }
    for (size_t i = 0; i < count; i++) {
        const struct memtable_node *head = head_of(searches[i].table, lists[i]);
        if (!head)
            continue;
        prefetch_node(head);
        paused[active++] = (struct paused_search){searches[i].key, head, NULL, MAX_HEIGHT - 1};
    }
    while (active)
        for (size_t i = active; i--;)
            if (!search_step(&paused[i]))
                paused[i] = paused[--active];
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
    size_t list = list_of(table, change->key);
    struct memtable_node *head = head_of(table, list);
    bool is_first = !head;
    if (is_first) {
        head = node_new(table, &(struct change){0}, 0, MAX_HEIGHT);
        atomic_store_explicit(&table->heads[list], head, memory_order_release);
    }
    struct memtable_node *node = node_new(table, change, seq, draw_height(table));
    struct memtable_node *path[MAX_HEIGHT] = {0};
    const struct memtable_node *after = NULL;
    find_before(head, change->key, path, &after);
    for (unsigned level = 0; level < node->height; level++) {
        atomic_init(&node->next[level], next_at(path[level], level));
        atomic_store_explicit(&path[level]->next[level], node, memory_order_release);
    }
    if (is_first) {
        table->in_use[list / 64] |= (uint64_t)1 << list % 64;
        table->has_changes = true;
    }
    table->records += change_records(change);
}

bool memtable_is_empty(const struct memtable *table)
{
    return !table->has_changes;
}

/* Stands at the first change that the cursor may see from `node`, which is in its list or NULL. */
static void skip_to_visible(struct memtable_cursor *cursor, const struct memtable_node *node)
{
    while (node ? node->seq > cursor->seq : ++cursor->list < MEMTABLE_LISTS)
        node = node ? next_at(node, 0) : first_from(cursor->table, &cursor->list);
    cursor->node = node;
    if (node)
        cursor->change = change_of(node);
}

void memtable_seek(struct memtable_cursor *cursor, struct bytes key)
{
    cursor->list = list_of(cursor->table, key);
    struct memtable_node *head = head_of(cursor->table, cursor->list);
    const struct memtable_node *after = NULL;
    if (head)
        find_before(head, key, NULL, &after);
    skip_to_visible(cursor, after);
}

void memtable_next(struct memtable_cursor *cursor)
{
    const struct memtable_node *node = next_at(cursor->node, 0);
    while (node && bytes_equal(key_of(node), cursor->change.key))
        node = next_at(node, 0);
    skip_to_visible(cursor, node);
}

void memtable_copy(const struct memtable *from, uint64_t after_seq, uint64_t last_seq,
                   uint32_t first_home, uint32_t last_home, struct memtable *to)
{
    struct bytes copied = BYTES_NONE;
    struct memtable_cursor cursor = {.table = from, .seq = last_seq};
    for (memtable_seek(&cursor, BYTES_NONE); cursor.node;
         skip_to_visible(&cursor, next_at(cursor.node, 0))) {
        const struct change *change = &cursor.change;
        if (cursor.node->seq <= after_seq || key_home(change->key) < first_home ||
            key_home(change->key) > last_home)
            continue;
        if (bytes_equal(change->key, copied))
            to->records += change_records(change); /* all that is left of an older change */
        else
            memtable_add(to, change, cursor.node->seq);
        copied = change->key;
    }
}

struct bytes memtable_key_before(const struct memtable *table, struct bytes key)
{
    for (size_t list = list_of(table, key) + 1; list--;) {
        if (!table->in_use[list / 64]) {
            list -= list % 64;
            continue;
        }
        struct memtable_node *head = head_of(table, list);
        const struct memtable_node *after = NULL;
        const struct memtable_node *before = head ? find_before(head, key, NULL, &after) : NULL;
        if (before != head)
            return key_of(before);
    }
    return BYTES_NONE;
}
