/* shim.h: a library that tests preload into suifang, to watch and fail its calls to the system,
 * LMDB's included. tests/e2e/support/disk.py drives it.
 *
 * $FAULT_DISK names a folder. Calls on files under its `root/` are watched and appended to its
 * `trace`, and its file `control` is a struct control, which the test may change at any time.
 * One process uses it at a time. With $FAULT_STALLED_THREAD, only threads of that name stall.
 */
#ifndef TESTS_FAULTS_SHIM_H
#define TESTS_FAULTS_SHIM_H
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { CONTROL_NAME_BYTES = 32, CONTROL_COUNTERS = 24 };

/* Counts one kind of call: "write", "sync", "name" for a change to a folder, or the start of a
 * program's or library's name for its allocations. */
struct counter {
    char kind[CONTROL_NAME_BYTES];
    _Atomic int64_t calls;
    _Atomic int64_t failing; /* the number of the call that fails, from 1 */
};

struct control {
    _Atomic int64_t room_bytes;        /* by which files may still grow */
    _Atomic int64_t shown_bytes;       /* the most that statvfs says is free */
    _Atomic int64_t error;             /* the errno of a failing call */
    _Atomic int64_t stalled;           /* syncs wait while it is set, and raise it to 2 */
    _Atomic int64_t traced_bytes;      /* where the trace's last whole event ends */
    char unsynced[CONTROL_NAME_BYTES]; /* a sync of a path that ends in this does nothing */
    struct counter counters[CONTROL_COUNTERS];
};

/* NULL until the program first uses a watched file, so that loading it is never failed. */
extern struct control *_Atomic control;

/* Counts a call. True, with errno set, if it must fail. */
bool control_fails(const char *kind);

/* The function that this library's own of that name hides. */
#define REAL(function)                                        \
    __extension__({                                           \
        static __typeof__(function) *_Atomic real;            \
        if (!atomic_load(&real))                              \
            atomic_store(&real, dlsym(RTLD_NEXT, #function)); \
        atomic_load(&real);                                   \
    })
#endif
