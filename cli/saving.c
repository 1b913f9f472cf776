#include "cli/saving.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

static char *volatile draft_path; /* for the signal handler */

static void remove_draft(int signal_number)
{
    if (draft_path)
        unlink(draft_path);
    raise(signal_number);
}

static void remove_draft_on_signals(void)
{
    static const int fatal[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < COUNT_OF(fatal); i++) {
        struct sigaction action;
        if (sigaction(fatal[i], NULL, &action) == 0 && action.sa_handler == SIG_DFL)
            sigaction(fatal[i],
                      &(struct sigaction){.sa_handler = remove_draft, .sa_flags = SA_RESETHAND},
                      NULL);
    }
}

bool path_ends_with(const char *path, const char *ending)
{
    return path && strlen(path) >= strlen(ending) &&
           !strcasecmp(path + strlen(path) - strlen(ending), ending);
}

static enum status write_piece(void *fd, struct bytes piece, struct error *err)
{
    return file_write(*(int *)fd, piece, "the output", err);
}

static enum status download_to(struct invocation *invocation, struct call *call, int fd,
                               struct error *err)
{
    call->download = write_piece;
    call->download_context = &fd;
    enum status st = client_send(invocation, call, err);
    call->download_context = NULL;
    return st;
}

/* A device or a pipe must be written to, not replaced. */
static enum status download_into(struct invocation *invocation, struct call *call, const char *path,
                                 struct error *err)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return error_from_errno(err, errno, "could not open %s", path);
    enum status st = download_to(invocation, call, fd, err);
    close(fd);
    return st;
}

static enum status download_as(struct invocation *invocation, struct call *call, const char *path,
                               struct error *err)
{
    char *draft = arena_printf(&invocation->arena, "%s.partial-XXXXXX", path);
    remove_draft_on_signals();
    int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return error_from_errno(err, errno, "could not create %s", path);
    draft_path = draft;
    enum status st = download_to(invocation, call, fd, err);
    if (st == ST_OK && (fsync(fd) != 0 || rename(draft, path) != 0))
        st = error_from_errno(err, errno, "could not save %s", path);
    close(fd);
    if (st != ST_OK)
        unlink(draft);
    draft_path = NULL;
    return st == ST_OK ? file_sync_parent(path, err) : st;
}

enum status saving_download(struct invocation *invocation, struct call *call, const char *path,
                            struct error *err)
{
    struct stat facts;
    enum status st = ST_OK;
    if (!path || !strcmp(path, "-") || !strcmp(path, "/dev/stdout")) {
        st = download_to(invocation, call, STDOUT_FILENO, err);
    } else if (stat(path, &facts) == 0 && !S_ISREG(facts.st_mode)) {
        st = download_into(invocation, call, path, err);
    } else {
        char *target = realpath(path, NULL); /* a link is followed, and stays */
        st = download_as(invocation, call, target ? target : path, err);
        free(target);
    }
    call_free(call);
    return st;
}

enum status saving_check(const char *path, struct error *err)
{
    struct stat facts;
    if (stat(path, &facts) == 0 && !S_ISREG(facts.st_mode))
        return S_ISDIR(facts.st_mode) ? error_from_errno(err, EISDIR, "cannot write %s", path)
                                      : ST_OK;
    char *copy = mem_printf("%s", path);
    enum status st = access(dirname(copy), W_OK | X_OK) == 0
                         ? ST_OK
                         : error_from_errno(err, errno, "cannot write %s", path);
    free(copy);
    return st;
}
