#include "query/sql/group_by.h"

#include <stdlib.h>

#include "base/map.h"
#include "store/files/sorter.h"
#include "store/files/spill.h"

enum { FULL_CHUNK_BYTES = 16 * KIB, MOST_HELD_BYTES = 32 * MIB };

/* What a group takes outside the map's arena, in tables that grow by doubling. */
enum { GROUP_BYTES = 2 * (sizeof(struct map_entry) + 2 * sizeof(uint64_t)) };

/* The cells that a group's rows share, and then the others of some of its rows. */
struct row_chunk {
    uint8_t *data;
    uint32_t len, capacity;
};

struct column_list {
    size_t *positions;
    size_t count;
};

struct sql_groups {
    const struct sql_access *access;
    struct map by_key; /* bytes that sort as SQLite sorts the group -> struct row_chunk */
    struct column_list shared, own;
    struct buffer key, row, scratch;
    size_t most_bytes;
    struct arena arena;
    struct sorter *sorter; /* a chunk's key is its group's, and then a rising number */
    uint64_t chunk_count;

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
    size_t quarter = spill_threshold(MOST_HELD_BYTES) / 4;
    const char *folder = store_folder(access->table->session->db->store);
    *groups = (struct sql_groups){.access = access,
                                  .by_key.value_size = sizeof(struct row_chunk),
                                  .most_bytes = 3 * quarter,
                                  .sorter = sorter_new(folder, 1, quarter, SIZE_MAX)};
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
    arena_free(&groups->arena);
    map_free(&groups->by_key);
    buffer_free(&groups->key);
    buffer_free(&groups->row);
    buffer_free(&groups->scratch);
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

static void extend_chunk(struct row_chunk *chunk, struct bytes row, struct arena *arena)
{
    if (chunk->capacity - chunk->len < row.len) {
        struct bytes old = bytes_at(chunk->data, chunk->len);
        chunk->capacity = (uint32_t)(2 * old.len + row.len);
        chunk->data = arena_alloc(arena, chunk->capacity);
        bytes_put(chunk->data, old);
    }
    bytes_put(chunk->data + chunk->len, row);
    chunk->len += (uint32_t)row.len;
}

/* Empties the chunk of the group whose key is in `groups->key`. */
static enum status sort_chunk(struct sql_groups *groups, struct row_chunk *chunk, struct error *err)
{
    buffer_add_be(&groups->key, groups->chunk_count++, sizeof groups->chunk_count);
    struct pair pair = {buffer_bytes(&groups->key), bytes_at(chunk->data, chunk->len)};
    chunk->len = 0;
    return pair.value.len ? sorter_add(groups->sorter, 0, pair, err) : ST_OK;
}

static enum status sort_all_chunks(struct sql_groups *groups, struct error *err)
{
    enum status st = ST_OK;
    for (size_t i = 0; st == ST_OK && i < groups->by_key.count; i++) {
        groups->key.len = 0;
        buffer_add(&groups->key, groups->by_key.entries[i].key);
        st = sort_chunk(groups, groups->by_key.entries[i].value, err);
    }
    map_free(&groups->by_key);
    return st;
}

enum status sql_groups_add(struct sql_groups *groups, const struct scan_row *row, struct error *err)
{
    const struct sql_access *access = groups->access;
    groups->key.len = groups->row.len = 0;
    for (size_t i = 0; i < access->group_count; i++)
        add_to_key(&groups->key, read_cell(groups, access->groups[i].column, row),
                   access->groups[i].descending);
    struct row_chunk *chunk = map_add(&groups->by_key, buffer_bytes(&groups->key), NULL);
    if (!chunk->len)
        encode_cells(groups, &groups->shared, row);
    encode_cells(groups, &groups->own, row);
    if (!groups->own.count)
        buffer_add_byte(&groups->row, 0); /* or nothing would show that there is a row */
    extend_chunk(chunk, buffer_bytes(&groups->row), &groups->by_key.arena);
    size_t held_bytes = groups->by_key.arena.held_bytes + groups->by_key.count * GROUP_BYTES;
    if (held_bytes > groups->most_bytes)
        return sort_all_chunks(groups, err);
    return chunk->len >= FULL_CHUNK_BYTES ? sort_chunk(groups, chunk, err) : ST_OK;
}

enum status sql_groups_next(struct sql_groups *groups, bool *has_row, struct error *err)
{
    if (!groups->unread.left) {
        struct pair chunk;
        if (sort_all_chunks(groups, err) != ST_OK ||
            sorter_next(groups->sorter, &chunk, err) != ST_OK)
            return err->status;
        groups->unread = decoder_of(chunk.value);
        decode_cells(groups, &groups->shared);
    }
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
