#include "ingest/readers/input.h"

#include <assert.h>
#include <errno.h>
#include <sys/stat.h>

#include "base/file.h"

struct input input_of_bytes(struct bytes content)
{
    return (struct input){.size_bytes = content.len, .memory = content.data, .fd = -1};
}

struct input input_of_callback(input_read_at read_at, void *context, uint64_t size_bytes)
{
    return (struct input){
        .size_bytes = size_bytes, .read_at = read_at, .context = context, .fd = -1};
}

enum status input_of_file(int fd, struct input *input, struct error *err)
{
    struct stat file;
    if (fstat(fd, &file) != 0)
        return error_from_errno(err, errno, "could not examine the file");
    if (!S_ISREG(file.st_mode))
        return error_set(err, ST_BAD_REQUEST, "cannot read a folder, pipe or device as a file");
    *input = (struct input){.size_bytes = (uint64_t)file.st_size, .fd = fd};
    return ST_OK;
}

enum status input_read(const struct input *input, void *out, size_t size, uint64_t offset,
                       struct error *err)
{
    assert(offset <= input->size_bytes && size <= input->size_bytes - offset);
    if (!size)
        return ST_OK;
    if (input->read_at)
        return input->read_at(input->context, out, size, offset, err);
    if (!input->memory)
        return file_read_at(input->fd, out, size, (off_t)offset, "the file", err);
    memcpy(out, input->memory + offset, size);
    return ST_OK;
}
