/* crash_guard.h: surviving a crash in code that only reads memory which may be damaged, as a walk
 * over LMDB's own pages does (invariant 8). */
#ifndef BASE_CRASH_GUARD_H
#define BASE_CRASH_GUARD_H
#include <stdbool.h>

#include "base/macros.h"

/* False if `run` met a bad address or a failed assertion on this thread. What it had allocated or
 * locked by then is not released. A crash anywhere else still ends the process. */
MUST_CHECK bool crash_guard_run(void (*run)(void *), void *context);
#endif
