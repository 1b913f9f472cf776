/* macros.h: the few macros that every layer uses. */
#ifndef BASE_MACROS_H
#define BASE_MACROS_H
#include <stddef.h>
#include <sys/param.h> /* MIN and MAX */

#define MUST_CHECK __attribute__((warn_unused_result))
/* Kept out of the flattened loops of scans, which would otherwise take minutes to compile. */
#define OUT_OF_LINE __attribute__((noinline))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#endif
