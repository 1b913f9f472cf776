/* upload.h: one file of an import, held until the import has run.
 *
 * What a client sends is sealed into uploads/ in the data folder (invariant 7), so that a run can
 * resume. A file's name there starts with a tag of the process that made it. */
#ifndef INGEST_IMPORT_UPLOAD_H
#define INGEST_IMPORT_UPLOAD_H
#include <jansson.h>

#include "ingest/readers/input.h"
#include "store/store.h"

struct upload {
    char *name;
    struct input input;
    struct sealed_file *spool; /* or else `fd` */
    int fd;
    char *path; /* of the spool, if it outlives the process */
};

/* Gives the next piece, borrowed until the next call; nothing at the end. */
typedef enum status (*upload_source)(void *context, struct bytes *piece, struct error *err);

/* `fd` is -1, or is the file of a command that runs in this process and so leaves nothing behind.
 * If that is a regular file at its start, it is read where it lies. Otherwise `source` is read. */
MUST_CHECK enum status upload_receive(struct store *store, const char *name, int fd,
                                      upload_source source, void *context, struct upload *upload,
                                      struct error *err);

/* Removes its file too, unless it `stays` for another process. */
void upload_close(struct upload *upload, bool stays);

/* Makes it survive power loss, if it has a path. */
MUST_CHECK enum status upload_sync(struct upload *upload, struct error *err);

/* The first gives what the second needs. ST_NOT_FOUND if the file did not outlive its process. */
json_t *upload_reference(const struct upload *upload);
MUST_CHECK enum status upload_reopen(struct store *store, const json_t *reference,
                                     struct upload *upload, struct error *err);

/* Removes what earlier processes left, but for the files of an array of references. */
MUST_CHECK enum status uploads_sweep(struct store *store, const json_t *spared, struct error *err);
#endif
