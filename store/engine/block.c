#include "store/engine/block.h"

#define LARGEST_COMPRESSED_BYTES (16 * MIB)

enum { RESTART_EVERY = 16, OFFSET_BYTES = 2 };

static uint64_t checksum_of(struct bytes key, struct bytes value)
{
    return bytes_hash(bytes_skip(value, CHECKSUM_BYTES), bytes_hash(key, 0));
}

void checksum_put(struct bytes key, uint8_t *value, size_t len)
{
    be_put(value, checksum_of(key, bytes_at(value, len)), CHECKSUM_BYTES);
}

bool checksum_holds(struct bytes key, struct bytes value)
{
    return value.len >= CHECKSUM_BYTES &&
           be_get(value.data, CHECKSUM_BYTES) == checksum_of(key, value);
}

bool block_open(struct block_reader *reader, struct bytes upper, struct bytes stored,
                const struct dictionary *dictionary)
{
    if (upper.len > KEY_MAX_BYTES || !checksum_holds(upper, stored))
        return false;
    struct decoder in = decoder_of(bytes_skip(stored, CHECKSUM_BYTES));
    enum compression codec = (enum compression)decode_be(&in, 1);
    reader->upper = upper;
    reader->lower = decode_bytes(&in, decode_be(&in, 1));
    if (codec != COMPRESSION_NONE) {
        size_t size = decode_varint(&in);
        if (size > LARGEST_COMPRESSED_BYTES ||
            !decompress_into(codec, dictionary, decode_rest(&in),
                             buffer_reserve(&reader->plain, size), size))
            return false;
        in = decoder_of(bytes_at(reader->plain.data, size));
    }
    if (in.left < OFFSET_BYTES)
        return false;
    size_t restarts_len = OFFSET_BYTES * be_get(in.at + in.left - OFFSET_BYTES, OFFSET_BYTES);
    reader->entries = decode_bytes(&in, in.left - restarts_len - OFFSET_BYTES);
    reader->restarts = decode_bytes(&in, restarts_len);
    if (in.failed)
        return false;
    reader->next = reader->entries.data;
    reader->end = reader->next + reader->entries.len;
    reader->is_malformed = false;
    reader->key_len = 0;
    return true;
}

void block_reader_free(struct block_reader *reader)
{
    buffer_free(&reader->plain);
}

static inline size_t shared_bytes(struct bytes a, struct bytes b)
{
    size_t most = MIN(a.len, b.len);
    size_t shared = 0;
    for (; shared + 8 <= most; shared += 8) {
        uint64_t differing = be_get(a.data + shared, 8) ^ be_get(b.data + shared, 8);
        if (differing)
            return shared + (size_t)__builtin_clzll(differing) / 8;
    }
    while (shared < most && a.data[shared] == b.data[shared])
        shared++;
    return shared;
}

/* `same` is how many bytes the two share. */
static inline bool is_below(struct bytes a, struct bytes b, size_t same)
{
    return same < b.len && (same >= a.len || a.data[same] < b.data[same]);
}

static struct decoder from_restart(const struct block_reader *reader, size_t restart)
{
    struct decoder in = decoder_of(reader->entries);
    if (restart)
        decode_bytes(&in, be_get(reader->restarts.data + OFFSET_BYTES * restart, OFFSET_BYTES));
    return in;
}

/* Stands before the last restart whose key is below `key`, or else the first. */
static void rewind_for(struct block_reader *reader, struct bytes key)
{
    size_t low = 0;
    for (size_t high = reader->restarts.len / OFFSET_BYTES; high - low > 1;) {
        size_t middle = (low + high) / 2;
        struct decoder in = from_restart(reader, middle);
        size_t key_len = decode_be(&in, 2);
        decode_varint(&in);
        struct bytes restart = decode_bytes(&in, key_len);
        if (is_below(restart, key, shared_bytes(restart, key)))
            low = middle;
        else
            high = middle;
    }
    struct decoder start = from_restart(reader, low);
    reader->next = start.at;
    if (start.failed)
        block_refuse(reader);
    reader->key_len = 0;
}

bool block_seek(struct block_reader *reader, struct bytes key)
{
    rewind_for(reader, key);
    for (size_t same = 0; block_next(reader);) {
        /* It keeps the byte that put the last one below `key`. */
        if (reader->shared > same)
            continue;
        same = shared_bytes(block_key(reader), key);
        if (!is_below(block_key(reader), key, same))
            return true;
    }
    return false;
}

bool block_seek_before(struct block_reader *reader, struct bytes key)
{
    rewind_for(reader, key);
    const uint8_t *start = reader->next;
    size_t steps = 0;
    while (block_next(reader) && bytes_compare(block_key(reader), key) < 0)
        steps++;
    if (reader->is_malformed)
        return false;
    reader->next = start;
    for (size_t i = 0; i < steps; i++)
        block_next(reader);
    return steps > 0;
}

/* The key's end stays in a register, since a key that was just rebuilt in memory is slow to read.
 * It stops at anything unusual, which block_next then reads or refuses. */
void block_extend_series(struct block_reader *reader, struct series *series)
{
    enum { KEY_BYTES = 1 + ROWKEY_BYTES, HEAD_BYTES = 3, LOOK_AHEAD_BYTES = BLOCK_PAGE_BYTES };
    static const uint64_t tail_masks[ROWKEY_END_BYTES] = {
        0, 0xff, 0xffff, 0xffffff, 0xffffffff, 0xffffffffff, 0xffffffffffff, 0xffffffffffffff};
    const uint8_t *at = reader->next, *end = reader->end;
    struct series_row *row = series->rows;
    uint64_t key_end = row->key_end;
    unsigned flags = series->flags;
    while (row < series->rows + SERIES_MAX_ROWS - 1 && end - at > HEAD_BYTES) {
        size_t shared = at[0], tail_len = at[1], value_len = at[2];
        const uint8_t *value = at + HEAD_BYTES + tail_len;
        if (__builtin_expect(value_len >= 0x80, false)) {
            if (at[HEAD_BYTES] >= 0x80)
                break;
            value_len += ((size_t)at[HEAD_BYTES] << 7) - 0x80;
            value++;
        }
        if (shared + tail_len != KEY_BYTES || value + value_len > end)
            break;
        /* These bytes may start in the entry before. */
        uint64_t tail = be_get(value - ROWKEY_END_BYTES, ROWKEY_END_BYTES);
        if (__builtin_expect(shared >= SERIES_PREFIX_BYTES, true))
            key_end ^= (key_end ^ tail) & tail_masks[tail_len];
        else if (!shared && !memcmp(value - KEY_BYTES, reader->key, SERIES_PREFIX_BYTES))
            key_end = tail;
        else
            break;
        *++row = (struct series_row){key_end, {value, value_len}};
        flags |= value[0];
        at = value + value_len;
        __builtin_prefetch(at + LOOK_AHEAD_BYTES);
    }
    series->count = (size_t)(row + 1 - series->rows);
    series->flags = (uint8_t)flags;
    be_put(reader->key + KEY_BYTES - ROWKEY_END_BYTES, key_end, ROWKEY_END_BYTES);
    reader->value = bytes_at(row->value.data, row->value.len);
    reader->next = at;
}

void block_start(struct block_writer *writer, struct bytes lower)
{
    writer->stored.len = writer->restarts.len = writer->count = 0;
    buffer_extend(&writer->stored, CHECKSUM_BYTES);
    buffer_add_byte(&writer->stored, COMPRESSION_NONE);
    buffer_add_byte(&writer->stored, (uint8_t)lower.len);
    buffer_add(&writer->stored, lower);
}

void block_writer_free(struct block_writer *writer)
{
    buffer_free(&writer->stored);
    buffer_free(&writer->restarts);
    buffer_free(&writer->compressed);
}

size_t block_size(const struct block_writer *writer)
{
    return writer->stored.len + writer->restarts.len + OFFSET_BYTES;
}

static size_t header_bytes(const struct block_writer *writer)
{
    return CHECKSUM_BYTES + 2 + writer->stored.data[CHECKSUM_BYTES + 1];
}

bool block_add(struct block_writer *writer, struct bytes key, struct bytes value,
               size_t limit_bytes)
{
    bool restarts = writer->count % RESTART_EVERY == 0;
    size_t shared = restarts ? 0 : shared_bytes(key_bytes(&writer->last), key);
    struct bytes tail = bytes_skip(key, shared);
    size_t most = OFFSET_BYTES + 4 + tail.len + value.len;
    if (writer->count && block_size(writer) + most > limit_bytes)
        return false;

    if (restarts)
        buffer_add_be(&writer->restarts, writer->stored.len - header_bytes(writer), OFFSET_BYTES);
    uint8_t *at = buffer_reserve(&writer->stored, most + VARINT_MAX_BYTES);
    *at++ = (uint8_t)shared;
    *at++ = (uint8_t)tail.len;
    at = bytes_put(bytes_put(varint_put(at, value.len), tail), value);
    writer->stored.len = (size_t)(at - writer->stored.data);
    writer->last.len = 0;
    key_add(&writer->last, key);
    writer->count++;
    return true;
}

struct bytes block_finish(struct block_writer *writer, struct bytes upper, enum compression codec,
                          const struct dictionary *dictionary)
{
    struct buffer *stored = &writer->stored;
    buffer_add(stored, buffer_bytes(&writer->restarts));
    buffer_add_be(stored, writer->restarts.len / OFFSET_BYTES, OFFSET_BYTES);
    if (codec != COMPRESSION_NONE && stored->len <= LARGEST_COMPRESSED_BYTES) {
        struct buffer *compressed = &writer->compressed;
        struct bytes plain = bytes_skip(buffer_bytes(stored), header_bytes(writer));
        compressed->len = 0;
        buffer_add(compressed, bytes_at(stored->data, header_bytes(writer)));
        compressed->data[CHECKSUM_BYTES] = (uint8_t)codec;
        buffer_add_varint(compressed, plain.len);
        compress_into(codec, dictionary, plain, compressed);
        if (compressed->len < stored->len)
            stored = compressed;
    }
    checksum_put(upper, stored->data, stored->len);
    return buffer_bytes(stored);
}
