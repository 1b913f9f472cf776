#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"

enum { AT_POSITION = -1 };

enum status file_write_at(int fd, struct bytes content, off_t offset, const char *what,
                          struct error *err)
{
    for (size_t done = 0; done < content.len;) {
        struct bytes rest = bytes_skip(content, done);
        ssize_t written = offset == AT_POSITION
                              ? write(fd, rest.data, rest.len)
                              : pwrite(fd, rest.data, rest.len, offset + (off_t)done);
        if (written < 0 && errno != EINTR)
            return error_from_errno(err, errno, "could not write %s", what);
        done += (size_t)MAX(written, 0);
    }
    return ST_OK;
}

enum status file_write(int fd, struct bytes content, const char *what, struct error *err)
{
    return file_write_at(fd, content, AT_POSITION, what, err);
}

enum status file_read_at(int fd, void *out, size_t size, off_t offset, const char *what,
                         struct error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd, (uint8_t *)out + done, size - done, offset + (off_t)done);
        if (got == 0)
            return error_set(err, ST_DAMAGED, "%s is cut short", what);
        if (got < 0 && errno != EINTR)
            return error_from_errno(err, errno, "could not read %s", what);
        done += (size_t)MAX(got, 0);
    }
    return ST_OK;
}

enum status file_load(const char *path, size_t limit_bytes, struct buffer *out, struct error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return error_set(err, ST_NOT_FOUND, "%s does not exist", path);
    if (fd < 0)
        return error_from_errno(err, errno, "could not open %s", path);

    enum status st = ST_OK;
    size_t start = out->len;
    for (ssize_t got = -1; got && st == ST_OK;) {
        got = read(fd, buffer_reserve(out, 256 * KIB), 256 * KIB);
        out->len += (size_t)MAX(got, 0);
        if (got < 0 && errno != EINTR)
            st = error_from_errno(err, errno, "could not read %s", path);
        else if (out->len - start > limit_bytes)
            st = error_set(err, ST_TOO_LARGE, "%s is larger than %zu bytes", path, limit_bytes);
    }
    close(fd);
    return st;
}

enum status file_replace(const char *path, struct bytes content, struct error *err)
{
    char *draft = mem_printf("%s.draft", path);
    int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    enum status st = fd < 0 ? error_from_errno(err, errno, "could not create %s", path)
                            : file_write(fd, content, path, err);
    if (st == ST_OK && (fsync(fd) != 0 || rename(draft, path) != 0))
        st = error_from_errno(err, errno, "could not save %s", path);
    if (fd >= 0)
        close(fd);
    if (st != ST_OK)
        unlink(draft);
    free(draft);
    return st == ST_OK ? file_sync_parent(path, err) : st;
}

enum status file_sync_parent(const char *path, struct error *err)
{
    char *copy = mem_printf("%s", path);
    int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    enum status st = ST_OK;
    if (fd < 0 || fsync(fd) != 0) {
        error_from_errno(err, errno, "could not sync the folder of %s", path);
        st = err->status = ST_IO; /* whatever the cause, a change that was made is in doubt */
    }
    if (fd >= 0)
        close(fd);
    free(copy);
    return st;
}

enum status file_remove(const char *path, struct error *err)
{
    if (unlink(path) == 0)
        return file_sync_parent(path, err);
    return errno == ENOENT ? ST_OK : error_from_errno(err, errno, "could not remove %s", path);
}

static enum status make_one_folder(const char *path, struct error *err)
{
    if (mkdir(path, 0700) != 0)
        return errno == EEXIST ? ST_OK : error_from_errno(err, errno, "could not create %s", path);
    enum status st = file_sync_parent(path, err);
    if (st != ST_OK)
        remove(path); /* or the next attempt would take it for synced */
    return st;
}

enum status file_make_folder(const char *path, struct error *err)
{
    char *parents = mem_printf("%s", path);
    enum status st = ST_OK;
    for (char *at = parents; *at && st == ST_OK; at++) {
        if (*at != '/' || at == parents)
            continue;
        *at = '\0';
        st = make_one_folder(parents, err);
        *at = '/';
    }
    free(parents);
    return st == ST_OK ? make_one_folder(path, err) : st;
}

enum status file_open_scratch(const char *folder, int *fd, struct error *err)
{
    char *path = mem_printf("%s/scratch-XXXXXX", folder);
    *fd = mkostemp(path, O_CLOEXEC);
    enum status st = ST_OK;
    if (*fd < 0)
        st = error_from_errno(err, errno, "could not create a scratch file");
    else
        unlink(path);
    free(path);
    return st;
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *walk)
{
    (void)about, (void)kind, (void)walk;
    remove(path);
    return 0;
}

void file_remove_tree(const char *path)
{
    nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}
