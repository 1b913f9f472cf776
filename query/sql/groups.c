#include "query/sql/groups.h"

#include <stdlib.h>

#include "base/map.h"
#include "base/sort.h"
#include "store/files/sorter.h"
#include "store/files/spill.h"

enum { LARGEST_CHUNK_BYTES = 64 * KIB, MOST_HELD_BYTES = 32 * MIB };

/* What a group takes outside the arena: its places in the map, which grows by doubling, and in the
 * sort. */
enum { GROUP_BYTES = 2 * (sizeof(struct map_entry) + sizeof(struct sort_item) + sizeof(uint64_t)) };

enum { CHUNK_NUMBER_BYTES = 8 };

/* Whole rows. The first chunk that a group has in memory starts with the group's own cells. */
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
    size_t most_bytes;
    struct arena arena;

    /* The place among the chunks that are in memory. */
    struct sort_item *sorted; /* `tag` is a position in the map */
    size_t next_group;
    const struct chunk *chunk;

    /* A spilled chunk's key is its group's, a rising number, and 1 if it has the group's cells. */
    struct sorter *sorter; /* NULL until memory is outgrown */
    uint64_t chunks_given;
    struct buffer taken[2]; /* the last to come back without those cells, and the last with */

    struct decoder unread;  /* of the chunk being read */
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
    *groups = (struct sql_groups){.access = access,
                                  .by_key.value_size = sizeof(struct group),
                                  .most_bytes = spill_threshold(MOST_HELD_BYTES)};
    struct arena *arena = &groups->arena;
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
    sorter_free(groups->sorter);
    buffer_free(&groups->taken[0]);
    buffer_free(&groups->taken[1]);
    arena_free(&groups->arena);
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

static void extend_group(struct sql_groups *groups, struct group *group)
{
    size_t usual = group->last ? MIN(2 * (size_t)group->last->capacity, LARGEST_CHUNK_BYTES) : 0;
    size_t capacity = MAX(usual, groups->row.len);
    struct chunk *chunk = arena_alloc(&groups->by_key.arena, sizeof *chunk + capacity);
    *chunk = (struct chunk){.capacity = (uint32_t)capacity};
    *(group->last ? &group->last->next : &group->first) = chunk;
    group->last = chunk;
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

/* A change_source: the chunks that are in memory, in order. */
static bool next_chunk(void *context, struct change *change)
{
    struct sql_groups *groups = context;
    if (!groups->sorted)
        sort_groups(groups);
    bool is_first = !groups->chunk || !groups->chunk->next;
    if (is_first && groups->next_group == groups->by_key.count)
        return false;
    groups->next_group += is_first;
    const struct map_entry *entry =
        &groups->by_key.entries[groups->sorted[groups->next_group - 1].tag];
    groups->chunk = is_first ? ((const struct group *)entry->value)->first : groups->chunk->next;
    groups->key.len = 0;
    buffer_add(&groups->key, entry->key);
    buffer_add_be(&groups->key, groups->chunks_given++, CHUNK_NUMBER_BYTES);
    buffer_add_byte(&groups->key, is_first);
    *change = (struct change){buffer_bytes(&groups->key),
                              bytes_at(groups->chunk->data, groups->chunk->len), 0};
    return true;
}

static enum status spill_groups(struct sql_groups *groups, struct error *err)
{
    if (!groups->sorter)
        groups->sorter = sorter_new(groups->access->table->session->db->store);
    enum status st = sorter_add_run(groups->sorter, next_chunk, groups, err);
    map_free(&groups->by_key);
    free(groups->sorted);
    groups->sorted = NULL;
    groups->chunk = NULL;
    groups->next_group = 0;
    return st;
}

enum status sql_groups_add(struct sql_groups *groups, const struct scan_row *row, struct error *err)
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
    if (is_new || group->last->capacity - group->last->len < groups->row.len)
        extend_group(groups, group);
    bytes_put(group->last->data + group->last->len, buffer_bytes(&groups->row));
    group->last->len += (uint32_t)groups->row.len;
    size_t held_bytes = groups->by_key.arena.held_bytes + groups->by_key.count * GROUP_BYTES;
    return held_bytes > groups->most_bytes ? spill_groups(groups, err) : ST_OK;
}

static bool has_group_cells(struct bytes key)
{
    return key.data[key.len - 1];
}

static void open_chunk(struct sql_groups *groups, struct bytes key, struct bytes chunk)
{
    groups->unread = decoder_of(chunk);
    if (has_group_cells(key))
        decode_cells(groups, &groups->shared);
}

static void open_spilled_chunk(void *context, struct bytes key, struct bytes chunk)
{
    struct sql_groups *groups = context;
    struct buffer *copy = &groups->taken[has_group_cells(key)];
    copy->len = 0;
    buffer_add(copy, chunk);
    open_chunk(groups, key, buffer_bytes(copy));
}

static enum status open_next_chunk(struct sql_groups *groups, struct error *err)
{
    if (groups->sorter && groups->by_key.count && spill_groups(groups, err) != ST_OK)
        return err->status;
    if (groups->sorter)
        return sorter_take(groups->sorter, 1, open_spilled_chunk, groups, err);
    struct change chunk;
    if (next_chunk(groups, &chunk))
        open_chunk(groups, chunk.key, chunk.value);
    return ST_OK;
}

enum status sql_groups_next(struct sql_groups *groups, bool *has_row, struct error *err)
{
    if (!groups->unread.left && open_next_chunk(groups, err) != ST_OK)
        return err->status;
    *has_row = groups->unread.left;
    if (*has_row && groups->own.count)
        decode_cells(groups, &groups->own);
    else if (*has_row)
        decode_be(&groups->unread, 1);
    return ST_OK;
}

struct sql_cell sql_groups_cell(const struct sql_groups *groups, size_t column)
{
    return groups->cells[column];
}
