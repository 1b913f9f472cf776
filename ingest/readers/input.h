/* input.h: bytes that can be read at any offset, any number of times.
 * Threads: one intake never reads its input from two threads at once. */
#ifndef INGEST_READERS_INPUT_H
#define INGEST_READERS_INPUT_H
#include "base/bytes.h"
#include "base/error.h"

/* Reads exactly `size` bytes, all of which lie inside the input. */
typedef enum status (*input_read_at)(void *context, void *out, size_t size, uint64_t offset,
                                     struct error *err);

/* Borrows whatever it was made from. */
struct input {
    uint64_t size_bytes;
    input_read_at read_at; /* if NULL, `memory`; if that is NULL too, `fd` */
    void *context;
    const uint8_t *memory;
    int fd;
};

struct input input_of_bytes(struct bytes content);
struct input input_of_callback(input_read_at read_at, void *context, uint64_t size_bytes);

/* `fd` must be a regular file. A pipe can be read only once: seal it into a spool first. */
MUST_CHECK enum status input_of_file(int fd, struct input *input, struct error *err);

MUST_CHECK enum status input_read(const struct input *input, void *out, size_t size,
                                  uint64_t offset, struct error *err);

/* A little-endian integer of up to 8 bytes; 0 if it does not lie within `b`. */
static inline uint64_t little_endian_at(struct bytes b, size_t offset, size_t width)
{
    uint64_t number = 0;
    if (offset < b.len && width <= b.len - offset)
        memcpy(&number, b.data + offset, width);
    return le64toh(number);
}
#endif
