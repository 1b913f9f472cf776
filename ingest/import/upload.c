#include "ingest/import/upload.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "store/files/sealed_file.h"

static enum status read_spool(void *spool, void *out, size_t size, uint64_t offset,
                              struct error *err)
{
    return sealed_file_read(spool, out, size, offset, err);
}

static enum status spool(struct store *store, upload_source source, void *context,
                         struct upload *upload, struct error *err)
{
    enum status st =
        sealed_file_scratch(store_vault(store), store_folder(store), &upload->spool, err);
    struct bytes piece = BYTES_NONE;
    while (st == ST_OK && (st = source(context, &piece, err)) == ST_OK && piece.len)
        st = sealed_file_append(upload->spool, piece, err);
    if (st == ST_OK)
        st = sealed_file_finish(upload->spool, false, err);
    if (st == ST_OK)
        upload->input =
            input_of_callback(read_spool, upload->spool, sealed_file_size(upload->spool));
    return st;
}

static enum status read_in_place(int fd, struct upload *upload, struct error *err)
{
    upload->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return upload->fd < 0 ? error_from_errno(err, errno, "could not keep the file open")
                          : input_of_file(upload->fd, &upload->input, err);
}

enum status upload_receive(struct store *store, const char *name, int fd, upload_source source,
                           void *context, struct upload *upload, struct error *err)
{
    struct stat facts;
    bool in_place =
        fd >= 0 && fstat(fd, &facts) == 0 && S_ISREG(facts.st_mode) && lseek(fd, 0, SEEK_CUR) == 0;
    *upload = (struct upload){.name = mem_printf("%s", name), .fd = -1};
    enum status st =
        in_place ? read_in_place(fd, upload, err) : spool(store, source, context, upload, err);
    if (st != ST_OK)
        upload_close(upload);
    return st;
}

void upload_close(struct upload *upload)
{
    free(upload->name);
    sealed_file_close(upload->spool);
    if (upload->fd >= 0)
        close(upload->fd);
}
