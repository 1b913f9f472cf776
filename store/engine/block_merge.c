/* Neighbouring blocks that have changes are rewritten as one run, filled greedily, so heavy
 * writing packs the file instead of halving its pages. */
#include "store/engine/block_merge.h"

#include "base/clock.h"
#include "store/engine/block.h"
#include "store/peers/node.h"

enum { PIECE_BLOCKS = 1024, SLACK_BYTES = 150 };

struct block_merge {
    const struct store *store;
    struct shard *shard;
    const struct merge_order *order;
    MDB_txn *txn;
    MDB_cursor *cursor;
    struct error *err;
    enum status status; /* the first failure, after which every step does nothing */

    struct change change;
    bool has_change;
    struct buffer old; /* a copy of the block being rewritten, key first */
    struct block_reader reader;
    struct block_writer writer;
    size_t votes[COMPRESSION_COUNT]; /* its records, by their codec */
    enum compression codec;
    size_t plain_limit;
    size_t blocks_written; /* in this piece */
};

static bool succeeded(struct block_merge *merge, int result)
{
    if (merge->status == ST_OK)
        merge->status = shard_error(merge->shard, result, merge->err);
    return merge->status == ST_OK;
}

static bool require_sound(struct block_merge *merge, bool sound)
{
    if (merge->status == ST_OK && !sound)
        merge->status = shard_damaged(merge->shard, "a block", merge->err);
    return merge->status == ST_OK;
}

static void next_change(struct block_merge *merge)
{
    merge->has_change = merge->order->next(merge->order->context, &merge->change);
}

static bool has_change_up_to(const struct block_merge *merge, struct bytes upper)
{
    return merge->has_change && bytes_compare(merge->change.key, upper) <= 0;
}

static bool piece_is_full(const struct block_merge *merge)
{
    return merge->order->in_pieces && merge->blocks_written >= PIECE_BLOCKS;
}

static void put_block(struct block_merge *merge, struct bytes upper, struct bytes stored)
{
    MDB_val key = val_of(upper);
    MDB_val value = val_of(stored);
    if (merge->status == ST_OK)
        succeeded(merge, mdb_cursor_put(merge->cursor, &key, &value, 0));
    merge->blocks_written++;
}

static void start_block(struct block_merge *merge, struct bytes lower)
{
    block_start(&merge->writer, lower);
    memset(merge->votes, 0, sizeof merge->votes);
    merge->codec = COMPRESSION_NONE;
}

static void add_entry(struct block_merge *merge, struct bytes key, struct bytes value);

/* Stores the block, and returns true. But how much fits a page once compressed is a guess from the
 * last block; if it was too much, this adds the entries again under a lower one, which stores the
 * first of them and leaves the rest in the writer. */
/* NOLINTNEXTLINE(misc-no-recursion): the guess falls each time, to a size that always fits */
static bool store_block(struct block_merge *merge, struct bytes upper)
{
    struct block_writer *writer = &merge->writer;
    size_t plain_bytes = block_size(writer);
    struct bytes stored = block_finish(writer, upper, merge->codec, merge->shard->dictionary);
    bool fits = stored.len <= BLOCK_BYTES || writer->count == 1;
    if (merge->codec != COMPRESSION_NONE || !fits) {
        size_t guess = plain_bytes * (BLOCK_BYTES - SLACK_BYTES) / stored.len;
        merge->plain_limit = MIN(MAX(guess, BLOCK_BYTES), BLOCK_PLAIN_BYTES);
    }
    if (fits) {
        put_block(merge, upper, stored);
        return true;
    }
    struct buffer copy = {0};
    struct block_reader reader = {0};
    buffer_add(&copy, stored);
    if (require_sound(merge,
                      block_open(&reader, upper, buffer_bytes(&copy), merge->shard->dictionary)))
        for (start_block(merge, reader.lower); block_next(&reader);)
            add_entry(merge, block_key(&reader), reader.value);
    block_reader_free(&reader);
    buffer_free(&copy);
    return merge->status != ST_OK;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void add_entry(struct block_merge *merge, struct bytes key, struct bytes value)
{
    while (!block_add(&merge->writer, key, value,
                      merge->codec == COMPRESSION_NONE ? BLOCK_BYTES : merge->plain_limit)) {
        struct key last = merge->writer.last;
        if (store_block(merge, key_bytes(&last)))
            start_block(merge, key_bytes(&last));
    }
    const struct rowkey *row = key_as_rowkey(key);
    if (!row)
        return;
    enum compression codec = store_compression(merge->store, rowkey_item(row));
    if (++merge->votes[codec] > merge->votes[merge->codec])
        merge->codec = codec;
}

static bool find_block(struct block_merge *merge, struct bytes key, MDB_val *upper, MDB_val *stored)
{
    *upper = val_of(key);
    return merge->status == ST_OK &&
           succeeded(merge, mdb_cursor_get(merge->cursor, upper, stored, MDB_SET_RANGE));
}

/* Moves the block under the cursor out of the file and into the reader. */
static bool take_block(struct block_merge *merge, MDB_val upper, MDB_val stored)
{
    merge->old.len = 0;
    buffer_add(&merge->old, bytes_of_val(upper));
    buffer_add(&merge->old, bytes_of_val(stored));
    struct bytes copy = buffer_bytes(&merge->old);
    bool sound = block_open(&merge->reader, bytes_at(copy.data, upper.mv_size),
                            bytes_skip(copy, upper.mv_size), merge->shard->dictionary);
    return require_sound(merge, sound) && succeeded(merge, mdb_cursor_del(merge->cursor, 0));
}

static void merge_block(struct block_merge *merge)
{
    struct block_reader *reader = &merge->reader;
    bool has_old = block_next(reader);
    while (merge->status == ST_OK && has_change_up_to(merge, reader->upper) &&
           !piece_is_full(merge)) {
        int order = -1;
        while (has_old && (order = bytes_compare(block_key(reader), merge->change.key)) <= 0) {
            if (order < 0)
                add_entry(merge, block_key(reader), reader->value);
            has_old = block_next(reader);
        }
        if (!(merge->change.flags & CHANGE_DELETES))
            add_entry(merge, merge->change.key, merge->change.value);
        next_change(merge);
    }
    for (; has_old; has_old = block_next(reader))
        add_entry(merge, block_key(reader), reader->value);
    require_sound(merge, !reader->is_malformed);
}

/* Takes the following block too if it has changes, or fits beside what is left over. */
static bool extend_run(struct block_merge *merge)
{
    struct key reached = {0};
    key_add(&reached, merge->reader.upper);
    MDB_val upper;
    MDB_val stored;
    if (bytes_equal(key_bytes(&reached), BLOCK_LAST_UPPER) || piece_is_full(merge) ||
        !find_block(merge, key_bytes(&reached), &upper, &stored))
        return false;
    if (!has_change_up_to(merge, bytes_of_val(upper)) &&
        block_size(&merge->writer) + stored.mv_size > BLOCK_BYTES)
        return false;
    return take_block(merge, upper, stored) &&
           require_sound(merge, bytes_equal(merge->reader.lower, key_bytes(&reached)));
}

static void merge_run(struct block_merge *merge)
{
    MDB_val upper;
    MDB_val stored;
    if (!find_block(merge, merge->change.key, &upper, &stored) ||
        !take_block(merge, upper, stored) ||
        !require_sound(merge, block_covers(&merge->reader, merge->change.key)))
        return;
    start_block(merge, merge->reader.lower);
    do
        merge_block(merge);
    while (extend_run(merge));
    while (merge->status == ST_OK && !store_block(merge, merge->reader.upper))
        continue;
}

static void raise_mark(struct block_merge *merge)
{
    struct shard_mark mark;
    merge->status = shard_read_mark(merge->shard, merge->txn, &mark, merge->err);
    if (merge->status != ST_OK)
        return;
    mark.seq = MAX(mark.seq, merge->order->seq);
    mark.records += merge->order->records;
    merge->status = shard_write_mark(merge->shard, merge->txn, &mark, merge->err);
}

static void merge_piece(struct block_merge *merge)
{
    if (!succeeded(merge, mdb_txn_begin(merge->shard->env, NULL, 0, &merge->txn)))
        return;
    succeeded(merge, mdb_cursor_open(merge->txn, merge->shard->table, &merge->cursor));
    merge->blocks_written = 0;
    while (merge->status == ST_OK && merge->has_change && !piece_is_full(merge))
        merge_run(merge);
    if (merge->blocks_written > (size_t)2 * PIECE_BLOCKS)
        merge->shard->holds_large_buffers = true;
    if (merge->status == ST_OK && !merge->has_change)
        raise_mark(merge);
    if (merge->status == ST_OK)
        succeeded(merge, mdb_txn_commit(merge->txn));
    else
        mdb_txn_abort(merge->txn);
}

enum status merge_into_shard(struct store *store, struct shard *shard,
                             const struct merge_order *order, struct error *err)
{
    if (pages_verify(shard, PAGES_TO_WRITE, err) != ST_OK)
        return err->status;
    struct block_merge merge = {
        .store = store, .shard = shard, .order = order, .err = err, .plain_limit = BLOCK_BYTES};
    next_change(&merge);
    do {
        shard_reopen_if_due(store, shard);
        merge_piece(&merge);
        store->peers->merged_us = clock_steady_us();
    } while (merge.status == ST_OK && merge.has_change);
    buffer_free(&merge.old);
    block_reader_free(&merge.reader);
    block_writer_free(&merge.writer);
    return merge.status;
}
