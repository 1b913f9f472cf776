#include "api/limits.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/budget.h"
#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"

enum {
    STORE_FILES = 900, /* three for each shard, with the journal, sockets and the like */
    /* A client that reconnects may briefly seem to hold both connections. */
    FEWEST_SHARED_CONNECTIONS = 64,
};

/* SIZE_MAX if the file is absent, or says "max". */
static size_t number_in_file(const char *root, struct bytes group, const char *name)
{
    char *path = mem_printf("%s%.*s/%s", root, BYTES_ARGS(group), name);
    struct buffer text = {0};
    size_t number = 0;
    if (file_load(path, KIB, &text, &(struct error){0}) == ST_OK)
        number = strtoull(buffer_text(&text), NULL, 10);
    buffer_free(&text);
    free(path);
    return number ? number : SIZE_MAX;
}

/* A control group is held to its own limit, and to that of each group above it. */
static size_t limit_of_group(const char *root, struct bytes group, const char *name)
{
    size_t limit = number_in_file(root, group, name);
    while (group.len)
        if (group.data[--group.len] == '/')
            limit = MIN(limit, number_in_file(root, group, name));
    return limit;
}

/* That is how systemd's MemoryMax and containers cap a process. */
static size_t control_group_memory(void)
{
    struct buffer groups = {0};
    size_t limit = SIZE_MAX;
    (void)!file_load("/proc/self/cgroup", MIB, &groups, &(struct error){0});
    for (struct bytes rest = buffer_bytes(&groups); rest.len;) {
        struct bytes group = bytes_take_until(&rest, '\n');
        bytes_take_until(&group, ':');
        struct bytes controllers = bytes_take_until(&group, ':');
        size_t own = SIZE_MAX;
        if (!controllers.len)
            own = limit_of_group("/sys/fs/cgroup", group, "memory.max");
        else if (bytes_is(controllers, "memory"))
            own = limit_of_group("/sys/fs/cgroup/memory", group, "memory.limit_in_bytes");
        limit = MIN(limit, own);
    }
    buffer_free(&groups);
    return limit;
}

static size_t usable_memory(void)
{
    struct rlimit data = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_DATA, &data);
    size_t installed = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    size_t capped = control_group_memory();
    return MIN(MIN(installed, capped), data.rlim_cur);
}

/* Raises the limit as far as it will go, and returns what the store does not need. */
static size_t spare_descriptors(void)
{
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    return files.rlim_max - MIN(STORE_FILES, files.rlim_max / 4);
}

void limits_follow_machine(void)
{
    budget_set_limit(RESOURCE_MEMORY, usable_memory() / 2);
    budget_set_limit(RESOURCE_DESCRIPTORS, spare_descriptors());
}

unsigned limits_allow_connections(unsigned wanted)
{
    size_t spare = spare_descriptors();
    unsigned allowed = (unsigned)MIN(wanted, spare * 2 / 3);
    if (allowed < wanted)
        log_message(LOG_WARNING, "the limit on open files allows only %u connections", allowed);
    budget_set_limit(RESOURCE_CONNECTIONS, MAX(allowed, FEWEST_SHARED_CONNECTIONS));
    budget_set_limit(RESOURCE_DESCRIPTORS, spare - allowed);
    return allowed;
}
