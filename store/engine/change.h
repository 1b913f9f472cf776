/* change.h: one change to one key, as a transaction lists it and the journal holds it.
 *
 *     flags 1 | key length 1 | key | value length, varint | value
 */
#ifndef STORE_ENGINE_CHANGE_H
#define STORE_ENGINE_CHANGE_H
#include "base/buffer.h"
#include "base/decoder.h"

enum change_flag { CHANGE_DELETES = 1, CHANGE_ADDS_RECORD = 2, CHANGE_TAKES_RECORD = 4 };
enum { CHANGE_KEY_OFFSET = 2 };

struct change {
    struct bytes key, value;
    uint8_t flags;
};

static inline void change_encode(const struct change *change, struct buffer *out)
{
    size_t most = CHANGE_KEY_OFFSET + change->key.len + VARINT_MAX_BYTES + change->value.len;
    uint8_t *at = buffer_reserve(out, most);
    *at++ = change->flags;
    *at++ = (uint8_t)change->key.len;
    at = varint_put(bytes_put(at, change->key), change->value.len);
    out->len = (size_t)(bytes_put(at, change->value) - out->data);
}

/* False at the end, or if `in` has failed. */
static inline bool change_decode(struct decoder *in, struct change *change)
{
    if (!in->left)
        return false;
    change->flags = (uint8_t)decode_be(in, 1);
    change->key = decode_bytes(in, decode_be(in, 1));
    change->value = decode_sized(in);
    return !in->failed;
}

/* What it does to its shard's count of records. */
static inline int change_records(const struct change *change)
{
    return !!(change->flags & CHANGE_ADDS_RECORD) - !!(change->flags & CHANGE_TAKES_RECORD);
}

/* Yields changes in rising order of key, each key once; false at the end. */
typedef bool (*change_source)(void *context, struct change *change);
#endif
