/* machine.h: what the system says of this process and its machine. What it will not say is 0. */
#ifndef API_MONITOR_MACHINE_H
#define API_MONITOR_MACHINE_H
#include <stdint.h>

struct machine {
    double cpu_s; /* these three are the process's */
    uint64_t resident_bytes, open_files;
    uint64_t cores;
    uint64_t memory_bytes, memory_available_bytes;
    uint64_t disk_bytes, disk_free_bytes; /* without what the file system keeps back for root */
    uint64_t received_bytes, sent_bytes;  /* on every interface but loopback */
};

/* The disk is the one that holds `folder`. */
struct machine machine_read(const char *folder);
#endif
