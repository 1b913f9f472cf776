/* upload.h: one file of an import, held until the import has run. */
#ifndef INGEST_IMPORT_UPLOAD_H
#define INGEST_IMPORT_UPLOAD_H
#include "ingest/readers/input.h"
#include "store/store.h"

struct upload {
    char *name;
    struct input input;
    struct sealed_file *spool; /* or else `fd` */
    int fd;
};

/* Gives the next piece, borrowed until the next call; nothing at the end. */
typedef enum status (*upload_source)(void *context, struct bytes *piece, struct error *err);

/* If `fd` is a regular file at its start, it is read where it lies. Otherwise, as when `fd` is -1,
 * what `source` gives is sealed into a scratch file (invariant 7). */
MUST_CHECK enum status upload_receive(struct store *store, const char *name, int fd,
                                      upload_source source, void *context, struct upload *upload,
                                      struct error *err);
void upload_close(struct upload *upload);
#endif
