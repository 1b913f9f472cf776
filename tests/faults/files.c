/* The calls that change files. Each is traced as a line, and then its bytes:
 *
 *     event inode number length
 *
 * They run one at a time, so the trace is in their true order. No sync reaches the real disk: the
 * trace alone says what a power cut would keep.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <unistd.h>

#include "tests/faults/shim.h"

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved names */

enum { AT_POSITION = -1 };

struct control *_Atomic control;

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static char root[PATH_MAX];
static struct control *mapped;
static int trace_fd;

__attribute__((constructor)) static void attach(void)
{
    const char *folder = getenv("FAULT_DISK");
    int folder_fd = folder ? REAL(open)(folder, O_RDONLY) : -1;
    int control_fd = openat(folder_fd, "control", O_RDWR);
    trace_fd = openat(folder_fd, "trace", O_WRONLY | O_APPEND);
    mapped = mmap(NULL, sizeof *mapped, PROT_READ | PROT_WRITE, MAP_SHARED, control_fd, 0);
    /* The last process may have been killed in the middle of tracing an event. */
    if (trace_fd < 0 || mapped == MAP_FAILED || ftruncate(trace_fd, mapped->traced_bytes) != 0)
        abort();
    snprintf(root, sizeof root, "%s/root", folder);
    close(control_fd);
    close(folder_fd);
}

bool control_fails(const char *kind)
{
    for (struct counter *counter = control->counters; *counter->kind; counter++) {
        if (!strncmp(kind, counter->kind, strlen(counter->kind)) &&
            atomic_fetch_add(&counter->calls, 1) + 1 == counter->failing) {
            errno = (int)control->error;
            return true;
        }
    }
    return false;
}

/* If the path is watched, takes the turn, which `leave` gives back. */
static bool enter(const char *path)
{
    if (!*root || strncmp(path, root, strlen(root)) != 0)
        return false;
    control = mapped;
    pthread_mutex_lock(&turn);
    return true;
}

static bool enter_fd(int fd, char path[PATH_MAX])
{
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t len = readlink(link, path, PATH_MAX - 1);
    path[MAX(len, 0)] = '\0';
    return enter(path);
}

static ssize_t leave(ssize_t result)
{
    pthread_mutex_unlock(&turn);
    return result;
}

static struct stat stat_of(int fd)
{
    struct stat file = {0};
    fstat(fd, &file);
    return file;
}

static void trace(const char *event, ino_t inode, off_t number, const void *bytes, size_t len)
{
    char line[100];
    int line_len = snprintf(line, sizeof line, "%s %llu %lld %zu\n", event,
                            (unsigned long long)inode, (long long)number, len);
    struct iovec parts[] = {{line, (size_t)line_len}, {(void *)bytes, len}};
    ssize_t traced = REAL(writev)(trace_fd, parts, 2);
    if (traced < 0)
        abort();
    mapped->traced_bytes += traced;
}

/* Traces a change to a folder, if it was made. */
static int named(int result, const char *event, const char *path)
{
    struct stat file = {0};
    if (result >= 0) {
        stat(path, &file);
        trace(event, file.st_ino, 0, path + strlen(root), strlen(path + strlen(root)));
    }
    return result;
}

int open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    if (!enter(path))
        return REAL(open)(path, flags, mode);
    if (flags & O_CREAT && access(path, F_OK) != 0)
        return (int)leave(
            control_fails("name") ? -1 : named(REAL(open)(path, flags, mode), "create", path));
    int fd = REAL(open)(path, flags, mode);
    if (fd >= 0 && flags & O_TRUNC)
        trace("resize", stat_of(fd).st_ino, 0, NULL, 0);
    return (int)leave(fd);
}

int mkostemp(char *path, int flags)
{
    if (!enter(path))
        return REAL(mkostemp)(path, flags);
    return (int)leave(control_fails("name") ? -1
                                            : named(REAL(mkostemp)(path, flags), "create", path));
}

int mkdir(const char *path, mode_t mode)
{
    if (access(path, F_OK) == 0 || !enter(path))
        return REAL(mkdir)(path, mode);
    return (int)leave(control_fails("name") ? -1 : named(REAL(mkdir)(path, mode), "mkdir", path));
}

static int remove_with(int (*real)(const char *), const char *path)
{
    if (access(path, F_OK) != 0 || !enter(path))
        return real(path);
    return (int)leave(control_fails("name") ? -1 : named(real(path), "remove", path));
}

int unlink(const char *path)
{
    return remove_with(REAL(unlink), path);
}

int remove(const char *path)
{
    return remove_with(REAL(remove), path);
}

int link(const char *from, const char *to)
{
    if (!enter(to))
        return REAL(link)(from, to);
    return (int)leave(control_fails("name") ? -1 : named(REAL(link)(from, to), "link", to));
}

int rename(const char *from, const char *to)
{
    if (!enter(to))
        return REAL(rename)(from, to);
    return (int)leave(control_fails("name") ? -1 : named(REAL(rename)(from, to), "rename", to));
}

/* How many of `len` bytes at `offset` there is room for, which it takes; -1 if none. */
static ssize_t take_room(int fd, off_t offset, size_t len)
{
    off_t growth = MIN((off_t)len, MAX(offset + (off_t)len - stat_of(fd).st_size, 0));
    off_t granted = MIN(growth, control->room_bytes);
    control->room_bytes -= granted;
    if (!len || granted || growth < (off_t)len)
        return (ssize_t)len - (growth - granted);
    errno = ENOSPC;
    return -1;
}

static ssize_t put(int fd, const void *bytes, size_t len, off_t offset)
{
    off_t at = offset == AT_POSITION ? lseek(fd, 0, SEEK_CUR) : offset;
    ssize_t done = take_room(fd, at, len);
    if (done >= 0)
        done = offset == AT_POSITION ? REAL(write)(fd, bytes, (size_t)done)
                                     : REAL(pwrite)(fd, bytes, (size_t)done, at);
    if (done > 0)
        trace(fcntl(fd, F_GETFL) & O_DSYNC ? "write-through" : "write", stat_of(fd).st_ino, at,
              bytes, (size_t)done);
    return done;
}

ssize_t write(int fd, const void *bytes, size_t len)
{
    char path[PATH_MAX];
    if (!enter_fd(fd, path))
        return REAL(write)(fd, bytes, len);
    return leave(control_fails("write") ? -1 : put(fd, bytes, len, AT_POSITION));
}

ssize_t pwrite(int fd, const void *bytes, size_t len, off_t offset)
{
    char path[PATH_MAX];
    if (!enter_fd(fd, path))
        return REAL(pwrite)(fd, bytes, len, offset);
    return leave(control_fails("write") ? -1 : put(fd, bytes, len, offset));
}

ssize_t writev(int fd, const struct iovec *parts, int count)
{
    char path[PATH_MAX];
    if (!enter_fd(fd, path))
        return REAL(writev)(fd, parts, count);
    if (control_fails("write"))
        return leave(-1);
    ssize_t total = 0;
    for (int i = 0; i < count; i++) {
        ssize_t done = put(fd, parts[i].iov_base, parts[i].iov_len, AT_POSITION);
        if (done < 0)
            return leave(total ? total : -1);
        total += done;
        if ((size_t)done < parts[i].iov_len)
            break;
    }
    return leave(total);
}

int posix_fallocate(int fd, off_t offset, off_t len)
{
    char path[PATH_MAX];
    if (!enter_fd(fd, path))
        return REAL(posix_fallocate)(fd, offset, len);
    if (control_fails("write"))
        return (int)leave(errno);
    int64_t growth = MAX(offset + len - stat_of(fd).st_size, 0);
    int failure = growth > control->room_bytes ? ENOSPC : REAL(posix_fallocate)(fd, offset, len);
    control->room_bytes -= failure ? 0 : growth;
    trace("resize", stat_of(fd).st_ino, stat_of(fd).st_size, NULL, 0);
    return (int)leave(failure);
}

int statvfs(const char *path, struct statvfs *disk)
{
    int result = REAL(statvfs)(path, disk);
    if (result != 0 || !enter(path))
        return result;
    disk->f_bavail = MIN(disk->f_bavail, (fsblkcnt_t)control->shown_bytes / disk->f_frsize);
    return (int)leave(0);
}

static bool thread_may_stall(void)
{
    char name[16] = "";
    const char *only = getenv("FAULT_STALLED_THREAD");
    pthread_getname_np(pthread_self(), name, sizeof name);
    return !only || !strcmp(name, only);
}

static int sync_with(int (*real)(int), int fd)
{
    char path[PATH_MAX];
    for (int64_t set = 1; control && control->stalled && thread_may_stall(); set = 1) {
        atomic_compare_exchange_strong(&control->stalled, &set, 2);
        usleep(1000);
    }
    if (!enter_fd(fd, path))
        return real(fd);
    size_t ending = strlen(control->unsynced);
    if (ending && !strcmp(path + strlen(path) - ending, control->unsynced))
        return (int)leave(0);
    bool fails = control_fails("sync");
    trace(fails ? "failed-sync" : "sync", stat_of(fd).st_ino, 0, NULL, 0);
    return (int)leave(fails ? -1 : 0);
}

int fsync(int fd)
{
    return sync_with(REAL(fsync), fd);
}

int fdatasync(int fd)
{
    return sync_with(REAL(fdatasync), fd);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
