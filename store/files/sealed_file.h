/* sealed_file.h: a file of any size, sealed in chunks so that any part can be read alone.
 *
 *     "SFSF" | format 1 | salt 16 | chunk...
 *
 * A chunk is sealed together with the salt, the file's label, its own number and whether it is the
 * last. So one that is altered, moved, or taken from another file is ST_DAMAGED, and so is a file
 * that was cut short or never finished.
 *
 * Threads: one writes; once it is finished or opened, as many may read as its source allows.
 */
#ifndef STORE_FILES_SEALED_FILE_H
#define STORE_FILES_SEALED_FILE_H
#include "store/files/file_source.h"
#include "store/vault.h"

enum { SEALED_CHUNK_BYTES = 64 * 1024 };

struct sealed_file;

/* `label` says what the file belongs to. It is not stored, and must be the same to open it.
 * They take over `fd` or `source`, even on failure. `fd` is an empty file, to read and write. */
MUST_CHECK enum status sealed_file_create(struct vault *vault, int fd, struct bytes label,
                                          struct sealed_file **file, struct error *err);
MUST_CHECK enum status sealed_file_open(struct vault *vault, struct file_source source,
                                        struct bytes label, struct sealed_file **file,
                                        struct error *err);

/* Creates one in `folder` that has no name, and is gone once closed. */
MUST_CHECK enum status sealed_file_scratch(struct vault *vault, const char *folder,
                                           struct sealed_file **file, struct error *err);
void sealed_file_close(struct sealed_file *file);

MUST_CHECK enum status sealed_file_append(struct sealed_file *file, struct bytes plain,
                                          struct error *err);

/* Ends the writing and allows reading. With `durable` it also syncs the content. */
MUST_CHECK enum status sealed_file_finish(struct sealed_file *file, bool durable,
                                          struct error *err);

uint64_t sealed_file_size(const struct sealed_file *file); /* in plain bytes */

/* Its bytes as they are stored, borrowed. */
struct file_source *sealed_file_source(struct sealed_file *file);

/* Reads exactly `size` plain bytes, which must lie within the file. */
MUST_CHECK enum status sealed_file_read(struct sealed_file *file, void *out, size_t size,
                                        uint64_t offset, struct error *err);
#endif
