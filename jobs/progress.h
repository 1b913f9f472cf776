/* progress.h: how far a long job has come, for another thread to read, and its request to stop. */
#ifndef JOBS_PROGRESS_H
#define JOBS_PROGRESS_H
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/clock.h"
#include "base/error.h"

enum phase {
    PHASE_WAITING,
    PHASE_WORKING,
    PHASE_READING,
    PHASE_STORING,
    PHASE_LISTING,
    PHASE_CHANGING,
};

struct progress {
    _Atomic enum phase phase;
    _Atomic uint64_t done, total; /* of this phase, in any one unit */
    _Atomic uint64_t rows;        /* that this phase has dealt with */
    _Atomic int64_t started_us;   /* when this phase did, by clock_steady_us */
    atomic_bool cancelled;
    const atomic_bool *stopping; /* the whole process is */
};

static inline void progress_start(struct progress *progress, enum phase phase, uint64_t total)
{
    progress->done = 0;
    progress->rows = 0;
    progress->total = total;
    progress->started_us = clock_steady_us();
    progress->phase = phase;
}

MUST_CHECK static inline enum status progress_check(const struct progress *progress,
                                                    struct error *err)
{
    return progress->cancelled || *progress->stopping
               ? error_set(err, ST_BUSY, "it was stopped before it had finished")
               : ST_OK;
}
#endif
