#include "query/sql/groups.h"

#include <stdlib.h>

#include "base/map.h"
#include "base/sort.h"
#include "query/sql/sandbox.h"

enum { LARGEST_CHUNK_BYTES = 64 * KIB };

/* What a group takes outside the arena: its places in the map, which grows by doubling, and in the
 * sort. */
enum { GROUP_BYTES = 2 * (sizeof(struct map_entry) + sizeof(struct sort_item) + sizeof(uint64_t)) };

/* Whole rows. A group's first chunk starts with its own cells. */
struct chunk {
    struct chunk *next;
    uint32_t len, capacity;
    uint8_t data[];
};

struct group {
    struct chunk *first, *last;
};

struct column_list {
    size_t *positions;
    size_t count;
};

struct sql_groups {
    const struct sql_access *access;
    struct map by_key; /* bytes that sort as SQLite sorts the group -> struct group */
    struct column_list shared, own;
    struct buffer key, row, scratch;
    size_t charged_bytes;

    struct sort_item *sorted; /* `tag` is a position in the map */
    size_t next_group;
    const struct chunk *chunk;
    struct decoder unread;  /* of `chunk` */
    struct sql_cell *cells; /* for each of the table's columns */
};

static bool is_grouped_by(const struct sql_access *access, size_t column)
{
    for (size_t i = 0; i < access->group_count; i++)
        if (access->groups[i].column == column)
            return true;
    return false;
}

struct sql_groups *sql_groups_new(const struct sql_access *access)
{
    struct sql_groups *groups = mem_alloc(sizeof *groups);
    *groups = (struct sql_groups){.access = access, .by_key.value_size = sizeof(struct group)};
    struct arena *arena = &groups->by_key.arena;
    size_t count = access->table->column_count;
    groups->cells = arena_zeroed(arena, count, sizeof *groups->cells);
    groups->shared.positions = arena_alloc(arena, count * sizeof(size_t));
    groups->own.positions = arena_alloc(arena, count * sizeof(size_t));
    for (size_t column = 0; column < count; column++) {
        struct column_list *list = is_grouped_by(access, column) ? &groups->shared : &groups->own;
        if (sql_access_reads(access, column))
            list->positions[list->count++] = column;
    }
    return groups;
}

void sql_groups_free(struct sql_groups *groups)
{
    if (!groups)
        return;
    sandbox_refund(groups->charged_bytes);
    map_free(&groups->by_key);
    buffer_free(&groups->key);
    buffer_free(&groups->row);
    buffer_free(&groups->scratch);
    free(groups->sorted);
    free(groups);
}

static struct sql_cell read_cell(struct sql_groups *groups, size_t column,
                                 const struct scan_row *row)
{
    const struct sql_table *table = groups->access->table;
    return sql_cell_read(table, &table->columns[column], row, &groups->scratch);
}

/* A column's cells are NULL or else all of one type, and no text holds a zero byte. */
static void add_to_key(struct buffer *key, struct sql_cell cell, bool descending)
{
    size_t start = key->len;
    buffer_add_byte(key, cell.kind != CELL_NULL);
    if (cell.kind == CELL_NUMBER) {
        buffer_add_be(key, (uint64_t)cell.number ^ (uint64_t)1 << 63, sizeof cell.number);
    } else if (cell.kind != CELL_NULL) {
        buffer_add(key, cell.text);
        buffer_add_byte(key, 0);
    }
    for (size_t at = start; descending && at < key->len; at++)
        key->data[at] ^= UINT8_MAX;
}

static void encode_cells(struct sql_groups *groups, const struct column_list *list,
                         const struct scan_row *row)
{
    for (size_t i = 0; i < list->count; i++) {
        struct sql_cell cell = read_cell(groups, list->positions[i], row);
        buffer_add_byte(&groups->row, (uint8_t)MIN(cell.kind, CELL_TEXT));
        if (cell.kind == CELL_NUMBER)
            buffer_add_varint(&groups->row, (uint64_t)cell.number);
        else if (cell.kind != CELL_NULL)
            buffer_add_sized(&groups->row, cell.text);
    }
}

static void decode_cells(struct sql_groups *groups, const struct column_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        struct sql_cell *cell = &groups->cells[list->positions[i]];
        cell->kind = (enum cell_kind)decode_be(&groups->unread, 1);
        if (cell->kind == CELL_NUMBER)
            cell->number = (int64_t)decode_varint(&groups->unread);
        else if (cell->kind != CELL_NULL)
            cell->text = decode_sized(&groups->unread);
    }
}

static bool extend_group(struct sql_groups *groups, struct group *group)
{
    size_t usual = group->last ? MIN(2 * (size_t)group->last->capacity, LARGEST_CHUNK_BYTES) : 0;
    size_t capacity = MAX(usual, groups->row.len);
    struct chunk *chunk = arena_alloc(&groups->by_key.arena, sizeof *chunk + capacity);
    *chunk = (struct chunk){.capacity = (uint32_t)capacity};
    *(group->last ? &group->last->next : &group->first) = chunk;
    group->last = chunk;

    size_t held_bytes = groups->by_key.arena.held_bytes + groups->by_key.count * GROUP_BYTES;
    if (!sandbox_charge(held_bytes - groups->charged_bytes))
        return false;
    groups->charged_bytes = held_bytes;
    return true;
}

bool sql_groups_add(struct sql_groups *groups, const struct scan_row *row)
{
    const struct sql_access *access = groups->access;
    groups->key.len = groups->row.len = 0;
    for (size_t i = 0; i < access->group_count; i++)
        add_to_key(&groups->key, read_cell(groups, access->groups[i].column, row),
                   access->groups[i].descending);
    bool is_new = false;
    struct group *group = map_add(&groups->by_key, buffer_bytes(&groups->key), &is_new);
    if (is_new)
        encode_cells(groups, &groups->shared, row);
    encode_cells(groups, &groups->own, row);
    if (!groups->own.count)
        buffer_add_byte(&groups->row, 0); /* or nothing would show that there is a row */
    if ((is_new || group->last->capacity - group->last->len < groups->row.len) &&
        !extend_group(groups, group))
        return false;
    bytes_put(group->last->data + group->last->len, buffer_bytes(&groups->row));
    group->last->len += (uint32_t)groups->row.len;
    return true;
}

static void sort_groups(struct sql_groups *groups)
{
    const struct map *map = &groups->by_key;
    groups->sorted = mem_resize(NULL, map->count, sizeof *groups->sorted);
    for (uint32_t i = 0; i < map->count; i++)
        groups->sorted[i] =
            (struct sort_item){map->entries[i].key.data, (uint32_t)map->entries[i].key.len, i, 0};
    sort_items(groups->sorted, map->count);
}

static void open_chunk(struct sql_groups *groups, const struct chunk *chunk)
{
    groups->chunk = chunk;
    groups->unread = decoder_of(bytes_at(chunk->data, chunk->len));
}

static bool enter_next_group(struct sql_groups *groups)
{
    if (!groups->sorted)
        sort_groups(groups);
    if (groups->next_group == groups->by_key.count)
        return false;
    const struct group *group =
        groups->by_key.entries[groups->sorted[groups->next_group++].tag].value;
    open_chunk(groups, group->first);
    decode_cells(groups, &groups->shared);
    return true;
}

bool sql_groups_next(struct sql_groups *groups)
{
    if (!groups->unread.left && groups->chunk && groups->chunk->next)
        open_chunk(groups, groups->chunk->next);
    if (!groups->unread.left && !enter_next_group(groups))
        return false;
    decode_cells(groups, &groups->own);
    if (!groups->own.count)
        decode_be(&groups->unread, 1);
    return true;
}

struct sql_cell sql_groups_cell(const struct sql_groups *groups, size_t column)
{
    return groups->cells[column];
}
