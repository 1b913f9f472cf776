/* file.h: whole reads and writes, and files that survive power loss. Files are made 0600 and
 * folders 0700 (invariant 7). `what` names the file in an error, as in "the journal". */
#ifndef BASE_FILE_H
#define BASE_FILE_H
#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

/* Writes all of `content` at the file's position, or at `offset`. */
MUST_CHECK enum status file_write(int fd, struct bytes content, const char *what,
                                  struct error *err);
MUST_CHECK enum status file_write_at(int fd, struct bytes content, off_t offset, const char *what,
                                     struct error *err);

/* Reads exactly `size` bytes; a file that ends sooner is ST_DAMAGED. */
MUST_CHECK enum status file_read_at(int fd, void *out, size_t size, off_t offset, const char *what,
                                    struct error *err);

/* Appends the file to `out`. ST_NOT_FOUND if it is absent, ST_TOO_LARGE past `limit_bytes`. */
MUST_CHECK enum status file_load(const char *path, size_t limit_bytes, struct buffer *out,
                                 struct error *err);

/* After a crash `path` holds the old content or the new, and on ST_OK the new. */
MUST_CHECK enum status file_replace(const char *path, struct bytes content, struct error *err);

/* Makes the creation, renaming or removal of `path` durable. */
MUST_CHECK enum status file_sync_parent(const char *path, struct error *err);

/* Durably. A file that is already gone is no error. */
MUST_CHECK enum status file_remove(const char *path, struct error *err);

/* Makes a folder and any missing parents, durably. One that exists is left as it is. */
MUST_CHECK enum status file_make_folder(const char *path, struct error *err);

/* Opens a file in `folder` that has no name, so it is gone once closed, even by a crash. */
MUST_CHECK enum status file_open_scratch(const char *folder, int *fd, struct error *err);

/* Removes what it can of `path` and all below it, following no links. */
void file_remove_tree(const char *path);
#endif
