/* block.h: a run of sorted entries, stored as one LMDB value that fills at most a page.
 *
 *     checksum 8 | codec 1 | lower length 1 | lower | entries | restart offsets 2 each | count 2
 *     entry: bytes shared with the last key 1 | bytes that follow 1 | value length, varint |
 *            those bytes | value
 *
 * With a codec, all from the entries on is compressed, and follows its own length as a varint.
 *
 * A block holds the keys above `lower`, up to and including its LMDB key, `upper`. Each block's
 * `lower` is the `upper` before it, from no bytes at all to BLOCK_LAST_UPPER, and the checksum
 * covers both. So a reader notices a block that is missing as surely as one that is damaged
 * (invariant 8). Every 16th entry restarts with a whole key, for binary search.
 */
#ifndef STORE_ENGINE_BLOCK_H
#define STORE_ENGINE_BLOCK_H
#include "base/buffer.h"
#include "base/decoder.h"
#include "store/engine/compress.h"
#include "store/series.h"

#define BLOCK_LAST_UPPER bytes_at("\xff", 1)

enum {
    BLOCK_PAGE_BYTES = 4096,
    BLOCK_BYTES = 4080, /* an LMDB page less its header; only a block of one entry is larger */
    BLOCK_PLAIN_BYTES = 4 * BLOCK_BYTES, /* the most that is gathered to compress */
    BLOCK_COPY_BYTES = 32                /* most keys are rebuilt by one copy of this fixed size */
};

/* Reads one block at a time. Start with a zeroed one. Its bounds are borrowed from the stored
 * bytes, and its entries last until it opens another. */
struct block_reader {
    struct bytes lower, upper;
    struct bytes entries, restarts;
    struct buffer plain;       /* a compressed block's entries and restarts */
    const uint8_t *next, *end; /* the entries after the current one */
    bool is_malformed;
    struct bytes value;
    size_t key_len, shared; /* so much of the key, at least, is as the last one was */
    uint8_t key[KEY_MAX_BYTES + BLOCK_COPY_BYTES];
};

/* Verifies the block, and stands before its first entry. False if it is damaged. */
MUST_CHECK bool block_open(struct block_reader *reader, struct bytes upper, struct bytes stored,
                           const struct dictionary *dictionary);
void block_reader_free(struct block_reader *reader);

static inline struct bytes block_key(const struct block_reader *reader)
{
    return bytes_at(reader->key, reader->key_len);
}

/* Part by part, since reading both at once just after they were stored would stall. */
static inline struct bytes block_value(const struct block_reader *reader)
{
    return bytes_at(reader->value.data, reader->value.len);
}

static inline bool block_covers(const struct block_reader *reader, struct bytes key)
{
    return bytes_compare(reader->lower, key) < 0 && bytes_compare(key, reader->upper) <= 0;
}

static inline bool block_refuse(struct block_reader *reader)
{
    reader->is_malformed = true;
    reader->next = reader->end;
    return false;
}

/* These three return whether there is such an entry in this block. */
bool block_seek(struct block_reader *reader, struct bytes key);
bool block_seek_before(struct block_reader *reader, struct bytes key);

__attribute__((always_inline)) static inline bool block_next(struct block_reader *reader)
{
    enum { SHORTEST_ENTRY_BYTES = 3 };
    const uint8_t *at = reader->next, *end = reader->end;
    if (end - at < SHORTEST_ENTRY_BYTES)
        return at != end && block_refuse(reader);
    size_t shared = at[0], tail_len = at[1], value_len = at[2];
    if (value_len < 0x80) {
        at += SHORTEST_ENTRY_BYTES;
    } else {
        struct decoder in = decoder_of(bytes_at(at + 2, (size_t)(end - at - 2)));
        value_len = decode_varint(&in);
        at = in.at;
        if (in.failed || value_len > in.left)
            return block_refuse(reader);
    }
    size_t left = (size_t)(end - at);
    if (tail_len + value_len > left || shared > reader->key_len ||
        shared + tail_len > KEY_MAX_BYTES)
        return block_refuse(reader);
    if (left >= BLOCK_COPY_BYTES && tail_len <= BLOCK_COPY_BYTES)
        memcpy(reader->key + shared, at, BLOCK_COPY_BYTES);
    else
        bytes_put(reader->key + shared, bytes_at(at, tail_len));
    /* After the copy, which could overwrite anything, so that a caller has these in registers. */
    reader->shared = shared;
    reader->key_len = shared + tail_len;
    reader->value = bytes_at(at + tail_len, value_len);
    reader->next = at + tail_len + value_len;
    return true;
}

/* The reader is at the series' only row. Adds the rest that this block has, or as many as fit, and
 * stands at the last. */
void block_extend_series(struct block_reader *reader, struct series *series);

/* Builds blocks, one after another. Start with a zeroed one. */
struct block_writer {
    struct buffer stored, restarts, compressed;
    size_t count;
    struct key last; /* of the last entry added */
};

void block_start(struct block_writer *writer, struct bytes lower);
void block_writer_free(struct block_writer *writer);
size_t block_size(const struct block_writer *writer);

/* Keys must rise. False, adding nothing, if the block has entries, and this one would take it past
 * `limit_bytes`, which is at most BLOCK_PLAIN_BYTES. */
MUST_CHECK bool block_add(struct block_writer *writer, struct bytes key, struct bytes value,
                          size_t limit_bytes);

/* The value to store under `upper`, borrowed until the next block_start. It is compressed only if
 * that makes it smaller. */
struct bytes block_finish(struct block_writer *writer, struct bytes upper, enum compression codec,
                          const struct dictionary *dictionary);

/* The checksum that starts every value in a shard's file, over its key and the rest. */
enum { CHECKSUM_BYTES = 8 };
void checksum_put(struct bytes key, uint8_t *value, size_t len);
bool checksum_holds(struct bytes key, struct bytes value);
#endif
