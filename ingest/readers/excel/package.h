/* package.h: the parts of a zip archive (libzip), read in place and within limits. */
#ifndef INGEST_READERS_EXCEL_PACKAGE_H
#define INGEST_READERS_EXCEL_PACKAGE_H
#include "base/buffer.h"
#include "ingest/readers/input.h"

/* One part is open at a time. */
struct package;

struct package_progress {
    uint64_t done_bytes; /* roughly how much of the input the open part has used */
    bool part_ended;
};

/* Refuses an archive that would unpack to far more than any workbook of its size.
 * `*package` is set, and must be closed, even if this fails. */
MUST_CHECK enum status package_open(const struct input *input, struct package **package,
                                    struct error *err);
void package_close(struct package *package);

bool package_has_part(struct package *package, const char *name);

/* Refuses a part of more than `limit_bytes` before reading any of it. */
MUST_CHECK enum status package_open_part(struct package *package, const char *name,
                                         uint64_t limit_bytes, struct error *err);

/* Appends up to `size` more bytes of the open part. Its checksum is verified as it ends. */
MUST_CHECK enum status package_read(struct package *package, size_t size, struct buffer *out,
                                    struct package_progress *progress, struct error *err);
#endif
