/* import_file.h: one file of an import, held until the import has run.
 *
 * What a client sends is sealed into uploads/ in the data folder (invariant 7), so that a run can
 * resume. A file's name there starts with a tag of the process that made it. */
#ifndef INGEST_IMPORT_IMPORT_FILE_H
#define INGEST_IMPORT_IMPORT_FILE_H
#include <jansson.h>

#include "ingest/readers/input.h"
#include "store/store.h"

struct import_file {
    char *name;
    struct input input;
    struct sealed_file *spool; /* or else `fd` */
    int fd;
    char *path; /* of the spool, if it outlives the process */
};

/* Gives the next piece, borrowed until the next call; nothing at the end. */
typedef enum status (*import_file_source)(void *context, struct bytes *piece, struct error *err);

/* `fd` is -1, or is the file of a command that runs in this process and so leaves nothing behind.
 * If that is a regular file at its start, it is read where it lies. Otherwise `source` is read. */
MUST_CHECK enum status import_file_receive(struct store *store, const char *name, int fd,
                                           import_file_source source, void *context,
                                           struct import_file *upload, struct error *err);

/* Removes its file too, unless it `stays` for another process. */
void import_file_close(struct import_file *upload, bool stays);

/* Makes it survive power loss, if it has a path. */
MUST_CHECK enum status import_file_sync(struct import_file *upload, struct error *err);

/* The first gives what the second needs. ST_NOT_FOUND if the file did not outlive its process. */
json_t *import_file_reference(const struct import_file *upload);
MUST_CHECK enum status import_file_reopen(struct store *store, const json_t *reference,
                                          struct import_file *upload, struct error *err);

/* Removes what earlier processes left, but for the files of an array of references. */
MUST_CHECK enum status import_files_sweep(struct store *store, const json_t *spared,
                                          struct error *err);
#endif
