#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "store/backup/backup.h"

static enum status refuse_if_taken(const char *path, struct error *err)
{
    if (access(path, F_OK) != 0)
        return ST_OK;
    error_set(err, ST_CONFLICT, "cannot write %s: it exists", path);
    return error_hint(err, "A backup never replaces a file. Choose another name.");
}

enum status backup_draft_open(struct backup_draft *draft, const char *path, struct error *err)
{
    *draft = (struct backup_draft){path, mem_printf("%s.partial-XXXXXX", path), -1};
    if (refuse_if_taken(path, err) != ST_OK)
        return err->status;
    draft->fd = mkostemp(draft->partial_path, O_CLOEXEC);
    return draft->fd < 0 ? error_from_errno(err, errno, "could not create %s", path) : ST_OK;
}

enum status backup_draft_add(void *context, struct bytes piece, struct error *err)
{
    const struct backup_draft *draft = context;
    return file_write(draft->fd, piece, "the backup", err);
}

enum status backup_draft_finish(struct backup_draft *draft, struct bytes passphrase,
                                struct backup_summary *summary, struct error *err)
{
    if (fsync(draft->fd) != 0)
        return error_from_errno(err, errno, "could not sync the backup");
    /* So that what is read back comes from the disk. */
    posix_fadvise(draft->fd, 0, 0, POSIX_FADV_DONTNEED);
    enum status st = backup_verify(draft->partial_path, passphrase, summary, NULL, err);
    if (st == ST_OK)
        st = refuse_if_taken(draft->path, err);
    /* Not link(), which the file systems of most removable disks lack. */
    if (st == ST_OK && rename(draft->partial_path, draft->path) != 0)
        st = error_from_errno(err, errno, "could not save %s", draft->path);
    return st == ST_OK ? file_sync_parent(draft->path, err) : st;
}

void backup_draft_close(struct backup_draft *draft)
{
    if (draft->fd >= 0) {
        close(draft->fd);
        unlink(draft->partial_path);
    }
    free(draft->partial_path);
}
