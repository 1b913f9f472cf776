/* An iterator merges a shard's blocks with its memtables, where the newer of two entries wins. */
#include <stdlib.h>

#include "store/engine/block.h"
#include "store/engine/directory.h"
#include "store/engine/state.h"
#include "store/peers/remote_view.h"

/* Above the shard's mark, and below every table. */
#define LOWEST_KEY bytes_at("\x01", 1)

struct walk {
    struct iter iter;       /* first, so that one converts to the other */
    struct remote_run *run; /* for a remote view, in place of all that follows */
    struct directory *directory;
    size_t position;         /* of `block` in that */
    MDB_cursor *cursor;      /* serves where there is no directory */
    bool has_block, in_file; /* `block` is open; it is at an entry */
    struct block_reader block;

    size_t table_count;
    struct memtable_cursor tables[2]; /* newest first */
    struct memtable_cursor *winner;   /* the one at the current entry, unless that is the file's */
};

static bool is_sound(const struct walk *walk)
{
    return walk->iter.view->failure.status == ST_OK;
}

static bool succeeded(struct walk *walk, int result)
{
    struct view *view = walk->iter.view;
    return is_sound(walk) && shard_error(view->shard, result, &view->failure) == ST_OK;
}

OUT_OF_LINE struct iter *iter_new(struct view *view)
{
    struct walk *walk = mem_alloc(sizeof *walk);
    *walk = (struct walk){.iter.view = view, .directory = view->file.directory};
    if (view->remote) {
        walk->run = remote_run_new();
        walk->table_count = 1; /* which keeps iter_next off its short way */
        return &walk->iter;
    }
    const struct memtable *tables[] = {view->active, view->frozen};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        if (tables[i])
            walk->tables[walk->table_count++] =
                (struct memtable_cursor){.table = tables[i], .seq = view->seq};
    if (is_sound(walk) && view->shard->pages != PAGES_SOUND)
        pages_verify(view->shard, PAGES_TO_READ, &view->failure);
    if (is_sound(walk) && !walk->directory)
        succeeded(walk, mdb_cursor_open(view->file.txn, view->shard->table, &walk->cursor));
    return &walk->iter;
}

OUT_OF_LINE void iter_free(struct iter *iter)
{
    struct walk *walk = (struct walk *)iter;
    if (!walk)
        return;
    if (walk->cursor)
        mdb_cursor_close(walk->cursor);
    remote_run_free(walk->run);
    block_reader_free(&walk->block);
    free(walk);
}

static bool require_sound(struct walk *walk, bool sound)
{
    return sound || view_damaged(walk->iter.view, "a block");
}

/* Both give the block that should cover `key` or, with no key, the next one. */
static bool find_listed(struct walk *walk, struct bytes key, struct bytes *upper,
                        struct bytes *stored)
{
    walk->position = key.len ? directory_find(walk->directory, key) : walk->position + 1;
    return require_sound(walk, directory_block(walk->directory, walk->position, upper, stored));
}

static bool find_in_tree(struct walk *walk, struct bytes key, struct bytes *upper,
                         struct bytes *stored)
{
    MDB_val found = val_of(key);
    MDB_val value = {0};
    int result = mdb_cursor_get(walk->cursor, &found, &value, key.len ? MDB_SET_RANGE : MDB_NEXT);
    walk->iter.view->file.descents += key.len != 0;
    *upper = bytes_of_val(found);
    *stored = bytes_of_val(value);
    return succeeded(walk, result);
}

static bool load_block(struct walk *walk, struct bytes key)
{
    struct view *view = walk->iter.view;
    struct bytes upper;
    struct bytes stored = BYTES_NONE;
    walk->has_block =
        is_sound(walk) &&
        (walk->directory ? find_listed : find_in_tree)(walk, key, &upper, &stored) &&
        require_sound(walk, block_open(&walk->block, upper, stored, view->shard->dictionary));
    view->read_bytes += stored.len;
    return walk->has_block;
}

static bool reach_block(struct walk *walk, struct bytes key)
{
    if (walk->has_block && block_covers(&walk->block, key))
        return true;
    return load_block(walk, key) && require_sound(walk, block_covers(&walk->block, key));
}

/* Goes from the end of a block to the next entry in the file. */
static bool leave_block(struct walk *walk)
{
    do {
        struct bytes reached = walk->block.upper;
        if (!require_sound(walk, !walk->block.is_malformed) ||
            bytes_equal(reached, BLOCK_LAST_UPPER) || !load_block(walk, BYTES_NONE) ||
            !require_sound(walk, bytes_equal(walk->block.lower, reached)))
            return false;
    } while (!block_next(&walk->block));
    return true;
}

static struct bytes file_key_before(struct walk *walk, struct bytes key)
{
    if (!reach_block(walk, key))
        return BYTES_NONE;
    while (!block_seek_before(&walk->block, key))
        if (!require_sound(walk, !walk->block.is_malformed) || !walk->block.lower.len ||
            !reach_block(walk, walk->block.lower))
            return BYTES_NONE;
    return block_key(&walk->block);
}

/* Stands at the lowest key of any source, even if that is a deletion. */
static void pick(struct walk *walk)
{
    struct iter *iter = &walk->iter;
    walk->winner = NULL;
    iter->valid = walk->in_file;
    iter->key = block_key(&walk->block);
    iter->value = block_value(&walk->block);
    for (size_t i = walk->table_count; i--;) {
        struct memtable_cursor *table = &walk->tables[i];
        if (table->node && (!iter->valid || bytes_compare(table->change.key, iter->key) <= 0)) {
            walk->winner = table;
            iter->valid = true;
            iter->key = table->change.key;
            iter->value = table->change.value;
        }
    }
    iter->valid &= is_sound(walk);
}

static bool at_deletion(const struct walk *walk)
{
    return walk->iter.valid && walk->winner && walk->winner->change.flags & CHANGE_DELETES;
}

static void step(struct walk *walk)
{
    struct bytes key = walk->iter.key;
    for (size_t i = 0; walk->winner && i < walk->table_count; i++)
        if (walk->tables[i].node && bytes_equal(walk->tables[i].change.key, key))
            memtable_next(&walk->tables[i]);
    if (!walk->winner || (walk->in_file && bytes_equal(block_key(&walk->block), key)))
        walk->in_file = block_next(&walk->block) || leave_block(walk);
    pick(walk);
}

static bool skip_deletions(struct walk *walk)
{
    while (at_deletion(walk))
        step(walk);
    return walk->iter.valid;
}

/* Puts every source at `key`, which is not the iterator's own. When that is a move forward, a
 * source that is already there or beyond it stays. */
static void place(struct walk *walk, struct bytes key, bool forward)
{
    for (size_t i = 0; i < walk->table_count; i++) {
        struct memtable_cursor *table = &walk->tables[i];
        if (!forward || (table->node && bytes_compare(table->change.key, key) < 0))
            memtable_seek(table, key);
    }
    if (!forward || (walk->in_file && bytes_compare(block_key(&walk->block), key) < 0))
        walk->in_file =
            reach_block(walk, key) && (block_seek(&walk->block, key) || leave_block(walk));
    pick(walk);
}

/* Copies `key`, moved into the range that the blocks cover. */
static struct bytes own_target(struct key *target, struct bytes key)
{
    if (bytes_compare(key, LOWEST_KEY) < 0)
        key = LOWEST_KEY;
    else if (key.data[0] == BLOCK_LAST_UPPER.data[0])
        key = BLOCK_LAST_UPPER;
    target->len = 0;
    key_add(target, key);
    return key_bytes(target);
}

OUT_OF_LINE bool iter_seek(struct iter *iter, struct bytes key)
{
    struct walk *walk = (struct walk *)iter;
    struct key target;
    key = own_target(&target, key);
    if (walk->run)
        return remote_run_seek(walk->run, iter, key);
    place(walk, key, iter->valid && bytes_compare(iter->key, key) <= 0);
    return skip_deletions(walk);
}

bool iter_seek_before(struct iter *iter, struct bytes key)
{
    struct walk *walk = (struct walk *)iter;
    struct key target;
    key = own_target(&target, key);
    if (walk->run)
        return remote_run_seek_before(walk->run, iter, key);
    do {
        struct bytes candidate = file_key_before(walk, key);
        for (size_t i = 0; i < walk->table_count; i++) {
            struct bytes other = memtable_key_before(walk->tables[i].table, key);
            if (bytes_compare(other, candidate) > 0)
                candidate = other;
        }
        if (!candidate.len || !is_sound(walk))
            return iter->valid = false;
        key = own_target(&target, candidate);
        place(walk, key, false);
    } while (!iter->valid || at_deletion(walk) || !bytes_equal(iter->key, key));
    return true;
}

bool iter_seek_past(struct iter *iter, struct bytes prefix)
{
    struct key after;
    after.len = 0;
    key_add(&after, prefix);
    while (after.len && after.data[after.len - 1] == UINT8_MAX)
        after.len--;
    if (!after.len)
        return iter->valid = false;
    after.data[after.len - 1]++;
    return iter_seek(iter, key_bytes(&after));
}

/* Kept apart, so that the usual step is small enough to be inlined into a scan. */
OUT_OF_LINE static bool step_across_sources(struct walk *walk)
{
    if (walk->run)
        return remote_run_next(walk->run, &walk->iter);
    step(walk);
    return skip_deletions(walk);
}

bool iter_next(struct iter *iter)
{
    struct walk *walk = (struct walk *)iter;
    if (!iter->valid)
        return false;
    /* A scan of a store at rest spends its time here. */
    if (!walk->table_count && block_next(&walk->block)) {
        /* Where the next block most often is, which its checksum will soon read whole. */
        __builtin_prefetch(walk->block.next + BLOCK_PAGE_BYTES);
        iter->key.len = walk->block.key_len;
        iter->value = block_value(&walk->block);
        return true;
    }
    return step_across_sources(walk);
}

void iter_series(struct iter *iter, struct series *series)
{
    struct walk *walk = (struct walk *)iter;
    series_start(series, key_as_rowkey(iter->key), bytes_at(iter->value.data, iter->value.len));
    for (size_t i = 0; i < walk->table_count; i++)
        if (walk->tables[i].node &&
            bytes_starts_with(walk->tables[i].change.key,
                              bytes_at(iter->key.data, SERIES_PREFIX_BYTES)))
            return;
    block_extend_series(&walk->block, series);
    iter->value = block_value(&walk->block);
}
