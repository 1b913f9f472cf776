#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

static const struct {
    const char *code, *title;
    unsigned http;
} statuses[] = {
    [ST_OK] = {"ok", "OK", 200},
    [ST_BAD_REQUEST] = {"bad_request", "Bad request", 400},
    [ST_UNAUTHORIZED] = {"unauthorized", "Missing or bad token", 401},
    [ST_FORBIDDEN] = {"forbidden", "Forbidden", 403},
    [ST_NOT_FOUND] = {"not_found", "Not found", 404},
    [ST_WRONG_METHOD] = {"wrong_method", "Method not allowed", 405},
    [ST_CONFLICT] = {"conflict", "Conflict", 409},
    [ST_STALE] = {"stale", "Not the newest version", 412},
    [ST_TOO_LARGE] = {"too_large", "Too large", 413},
    [ST_UNSUPPORTED_MEDIA] = {"unsupported_media", "Unsupported media type", 415},
    [ST_BAD_RANGE] = {"bad_range", "Range not satisfiable", 416},
    [ST_INVALID] = {"invalid", "Invalid values", 422},
    [ST_NEEDS_PRECONDITION] = {"needs_precondition", "Precondition required", 428},
    [ST_RATE_LIMITED] = {"rate_limited", "Too many requests", 429},
    [ST_IO] = {"io", "Input or output failed", 500},
    [ST_DAMAGED] = {"damaged", "Stored data is damaged", 500},
    [ST_NEWER_FORMAT] = {"newer_format", "Written by a newer version", 500},
    [ST_BUSY] = {"busy", "Busy", 503},
    [ST_LOCKED] = {"locked", "Data folder in use", 503},
    [ST_DEADLINE] = {"deadline", "Deadline passed", 504},
    [ST_STORAGE_FULL] = {"storage_full", "Storage full", 507},
    [ST_UNAVAILABLE] = {"unavailable", "Part of the cluster is out of reach", 503},
    [ST_ELSEWHERE] = {"elsewhere", "A shard is changing owner", 503},
    [ST_SUPERSEDED] = {"superseded", "Since corrected or voided", 409},
};

/* A text that is cut to fit must not end in part of a character. */
PRINTF_LIKE(3, 0) static void print(char *out, size_t size, const char *format, va_list args)
{
    if ((size_t)vsnprintf(out, size, format, args) >= size)
        out[text_valid_start(bytes_of(out)).len] = '\0';
}

PRINTF_LIKE(3, 0)
static void fill(struct error *err, enum status status, const char *format, va_list args)
{
    err->status = status;
    err->hint[0] = '\0';
    print(err->message, sizeof err->message, format, args);
}

static void append(struct error *err, const char *cause)
{
    size_t used = strlen(err->message);
    snprintf(err->message + used, sizeof err->message - used, ": %.200s", cause);
}

enum status error_set(struct error *err, enum status status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fill(err, status, format, args);
    va_end(args);
    return status;
}

enum status error_from_errno(struct error *err, int errnum, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fill(err, errnum == ENOSPC || errnum == EDQUOT || errnum == EFBIG ? ST_STORAGE_FULL : ST_IO,
         format, args);
    va_end(args);
    if (err->status == ST_STORAGE_FULL) {
        append(err, "storage full");
        return error_hint(err, "Free some space on the disk, then try again.");
    }
    char text[128];
    append(err, strerror_r(errnum, text, sizeof text));
    return err->status;
}

enum status error_hint(struct error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print(err->hint, sizeof err->hint, format, args);
    va_end(args);
    return err->status;
}

enum status error_prefix(struct error *err, const char *format, ...)
{
    struct error cause = *err;
    va_list args;
    va_start(args, format);
    print(err->message, sizeof err->message, format, args);
    va_end(args);
    append(err, cause.message);
    return err->status;
}

const char *status_code(enum status status)
{
    return statuses[status].code;
}

enum status status_of_code(const char *code)
{
    for (size_t status = ST_OK + 1; code && status < COUNT_OF(statuses); status++)
        if (!strcmp(statuses[status].code, code))
            return (enum status)status;
    return ST_IO;
}

const char *status_title(enum status status)
{
    return statuses[status].title;
}

unsigned status_http(enum status status)
{
    return statuses[status].http;
}
