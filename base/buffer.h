/* buffer.h: bytes that grow. A zeroed buffer is empty; appending may move `data`. */
#ifndef BASE_BUFFER_H
#define BASE_BUFFER_H
#include "base/bytes.h"

struct buffer {
    uint8_t *data;
    size_t len, capacity;
};

void buffer_free(struct buffer *buffer); /* leaves it empty and usable */
void buffer_wipe(struct buffer *buffer); /* the same, for one that has held a secret */
void buffer_enlarge(struct buffer *buffer, size_t room);

/* Returns the end of the buffer, with `room` bytes free there. The caller advances `len`. */
static inline uint8_t *buffer_reserve(struct buffer *buffer, size_t room)
{
    if (buffer->capacity - buffer->len <= room)
        buffer_enlarge(buffer, room);
    return buffer->data + buffer->len;
}

/* Appends `count` bytes for the caller to fill. */
static inline uint8_t *buffer_extend(struct buffer *buffer, size_t count)
{
    uint8_t *start = buffer_reserve(buffer, count);
    buffer->len += count;
    return start;
}

static inline struct bytes buffer_bytes(const struct buffer *buffer)
{
    return bytes_at(buffer->data, buffer->len);
}

static inline void buffer_add(struct buffer *buffer, struct bytes b)
{
    bytes_put(buffer_extend(buffer, b.len), b);
}

static inline void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, bytes_of(text));
}

static inline void buffer_add_byte(struct buffer *buffer, uint8_t byte)
{
    *buffer_extend(buffer, 1) = byte;
}

static inline void buffer_add_be(struct buffer *buffer, uint64_t number, size_t width)
{
    be_put(buffer_extend(buffer, width), number, width);
}

static inline void buffer_add_varint(struct buffer *buffer, uint64_t number)
{
    uint8_t *start = buffer_reserve(buffer, VARINT_MAX_BYTES);
    buffer->len += (size_t)(varint_put(start, number) - start);
}

/* A varint length, then the bytes: what decode_sized reads. */
static inline void buffer_add_sized(struct buffer *buffer, struct bytes b)
{
    buffer_add_varint(buffer, b.len);
    buffer_add(buffer, b);
}

void buffer_add_hex(struct buffer *buffer, struct bytes b);
PRINTF_LIKE(2, 3) void buffer_printf(struct buffer *buffer, const char *format, ...);

/* The content as a C string, borrowed until the buffer next changes. */
const char *buffer_text(struct buffer *buffer);
#endif
