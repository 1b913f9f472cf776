#include "cli/owner.h"

#include <errno.h>
#include <grp.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"

struct owner owner_of(const char *folder, bool inherit)
{
    struct stat facts;
    char *copy = mem_printf("%s", folder);
    bool found = stat(folder, &facts) == 0 || (inherit && stat(dirname(copy), &facts) == 0);
    free(copy);
    if (!found || geteuid() != 0 || facts.st_uid == 0)
        return (struct owner){0};
    return (struct owner){facts.st_uid, facts.st_gid};
}

void owner_enter(struct owner owner)
{
    if (!owner.user)
        return;
    setfsgid(owner.group);
    setfsuid(owner.user);
}

void owner_leave(struct owner owner)
{
    if (!owner.user)
        return;
    setfsuid(geteuid());
    setfsgid(getegid());
}

enum status owner_become(struct owner owner, struct error *err)
{
    if (owner.user && (setgroups(0, NULL) || setgid(owner.group) || setuid(owner.user)))
        return error_from_errno(err, errno, "could not become the data folder's owner");
    return ST_OK;
}
