/* file_source.h: the bytes of a file that never changes, wherever they are kept.
 * Threads: any number may read one that is a file on this machine; otherwise one at a time. */
#ifndef STORE_FILES_FILE_SOURCE_H
#define STORE_FILES_FILE_SOURCE_H
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* A zeroed one is closed. */
struct file_source {
    uint64_t size;
    /* Reads exactly `size` bytes: ST_DAMAGED if they are not there. */
    enum status (*read)(struct file_source *source, void *out, size_t size, uint64_t offset,
                        struct error *err);
    void (*close)(struct file_source *source);
    void *context;
    int fd;
};

/* Takes over `fd`, even on failure. */
MUST_CHECK enum status file_source_of_fd(int fd, struct file_source *source, struct error *err);
void file_source_close(struct file_source *source);
#endif
