/* error.h: statuses, and the error that explains one.
 *
 * A message is one lower-case line stating the fact; a hint is a sentence saying what to do.
 * Either may name a field, a row or a limit, never a patient's value (invariant 7).
 * Each format is the id of a translation: see message.h.
 */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H
#include "base/macros.h"

enum status {
    ST_OK,
    ST_BAD_REQUEST, /* the request, file or option cannot be understood */
    ST_UNAUTHORIZED,
    ST_FORBIDDEN,
    ST_NOT_FOUND,
    ST_WRONG_METHOD,
    ST_CONFLICT,
    ST_STALE, /* the caller has not seen the newest version */
    ST_TOO_LARGE,
    ST_UNSUPPORTED_MEDIA,
    ST_BAD_RANGE,
    ST_INVALID, /* understood, but a value breaks a rule */
    ST_NEEDS_PRECONDITION,
    ST_RATE_LIMITED,
    ST_IO,
    ST_DAMAGED,
    ST_NEWER_FORMAT,
    ST_BUSY, /* the same call may work shortly */
    ST_LOCKED,
    ST_DEADLINE,
    ST_STORAGE_FULL,
    ST_UNAVAILABLE, /* a node or a shard cannot be reached; a write may have been stored or not */
    ST_ELSEWHERE,   /* nothing was done, and another node may be able to do it */
    ST_SUPERSEDED,  /* a record equals a version that has since been corrected or voided */
    ST_COUNT,
};

struct error {
    enum status status;
    char message[256];
    char hint[256];
};

/* Fills `err`, clears its hint, and returns `status`. */
PRINTF_LIKE(3, 4)
enum status error_set(struct error *err, enum status status, const char *format, ...);

/* As error_set, followed by the system's text. A full disk gives ST_STORAGE_FULL. */
PRINTF_LIKE(3, 4)
enum status error_from_errno(struct error *err, int errnum, const char *format, ...);

/* These amend an error that is already set, and return its status. */
PRINTF_LIKE(2, 3) enum status error_hint(struct error *err, const char *format, ...);
PRINTF_LIKE(2, 3) enum status error_prefix(struct error *err, const char *format, ...);

const char *status_code(enum status status);  /* stable and snake_case, for programs */
enum status status_of_code(const char *code); /* ST_IO for one that is unknown, or NULL */
const char *status_title(enum status status);
unsigned status_http(enum status status);
#endif
