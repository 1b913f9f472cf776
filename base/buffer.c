#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

void buffer_wipe(struct buffer *buffer)
{
    if (buffer->data)
        explicit_bzero(buffer->data, buffer->capacity);
    buffer_free(buffer);
}

void buffer_enlarge(struct buffer *buffer, size_t room)
{
    buffer->capacity = MAX(MAX(2 * buffer->capacity, 256), buffer->len + room + 1);
    buffer->data = mem_resize(buffer->data, buffer->capacity, 1);
}

void buffer_add_hex(struct buffer *buffer, struct bytes b)
{
    hex_encode((char *)buffer_extend(buffer, 2 * b.len), b);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    size_t length = (size_t)vsnprintf(NULL, 0, format, args);
    va_end(args);
    va_start(args, format);
    vsnprintf((char *)buffer_extend(buffer, length), length + 1, format, args);
    va_end(args);
}

const char *buffer_text(struct buffer *buffer)
{
    *buffer_reserve(buffer, 1) = '\0';
    return (const char *)buffer->data;
}
