#include "api/monitor/machine.h"

#include <dirent.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <time.h>

#include "base/bytes.h"

/* Adds up one column of a table in /proc whose lines are "NAME: NUMBER...", over the lines that
 * have `name`, or over all that do not. */
static uint64_t add_column(const char *path, const char *name, bool named, size_t column)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    uint64_t sum = 0;
    for (char line[512]; fgets(line, sizeof line, file);) {
        char *rest = line + strspn(line, " ");
        const char *label = strsep(&rest, ":");
        if (!rest || !strcmp(label, name) != named)
            continue;
        for (size_t i = 0; i < column; i++)
            (void)strtoull(rest, &rest, 10);
        sum += strtoull(rest, NULL, 10);
    }
    fclose(file);
    return sum;
}

static uint64_t count_open_files(void)
{
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return 0;
    uint64_t count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

struct machine machine_read(const char *folder)
{
    enum { RECEIVED_COLUMN = 0, SENT_COLUMN = 8 };
    struct timespec cpu = {0};
    struct statvfs disk = {0};
    cpu_set_t allowed;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu);
    statvfs(folder, &disk);
    return (struct machine){
        .cpu_s = (double)cpu.tv_sec + (double)cpu.tv_nsec / 1e9,
        .resident_bytes = KIB * add_column("/proc/self/status", "VmRSS", true, 0),
        .open_files = count_open_files(),
        .cores = sched_getaffinity(0, sizeof allowed, &allowed) ? 0 : CPU_COUNT(&allowed),
        .memory_bytes = KIB * add_column("/proc/meminfo", "MemTotal", true, 0),
        .memory_available_bytes = KIB * add_column("/proc/meminfo", "MemAvailable", true, 0),
        .disk_bytes = (uint64_t)(disk.f_blocks - disk.f_bfree + disk.f_bavail) * disk.f_frsize,
        .disk_free_bytes = (uint64_t)disk.f_bavail * disk.f_frsize,
        .received_bytes = add_column("/proc/self/net/dev", "lo", false, RECEIVED_COLUMN),
        .sent_bytes = add_column("/proc/self/net/dev", "lo", false, SENT_COLUMN)};
}
