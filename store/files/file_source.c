#include "store/files/file_source.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

static enum status read_fd(struct file_source *source, void *out, size_t size, uint64_t offset,
                           struct error *err)
{
    return file_read_at(source->fd, out, size, (off_t)offset, "a sealed file", err);
}

static void close_fd(struct file_source *source)
{
    close(source->fd);
}

enum status file_source_of_fd(int fd, struct file_source *source, struct error *err)
{
    struct stat facts;
    *source = (struct file_source){.read = read_fd, .close = close_fd, .fd = fd};
    if (fstat(fd, &facts) != 0) {
        error_from_errno(err, errno, "could not examine a sealed file");
        file_source_close(source);
        return err->status;
    }
    source->size = (uint64_t)facts.st_size;
    return ST_OK;
}

void file_source_close(struct file_source *source)
{
    if (source->close)
        source->close(source);
    *source = (struct file_source){0};
}
