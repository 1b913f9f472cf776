/* log.h: the operator's log, on standard error. Never pass a sealed value (invariant 7).
 * Threads: any. */
#ifndef BASE_LOG_H
#define BASE_LOG_H
#include "base/bytes.h"

enum log_level { LOG_INFO, LOG_WARNING, LOG_ERROR };

/* From now on each line is a JSON object. One that would have to wait for the log's reader is
 * dropped, and the next says how many were, so that a stalled reader cannot stall a server. */
void log_as_json(void);

/* Has `print` write the plain lines, as a command does to translate them. Call it before any
 * thread. */
void log_print_with(void (*print)(const char *level, const char *message));

PRINTF_LIKE(2, 3) void log_message(enum log_level level, const char *format, ...);

/* `members` are more for a JSON line, each as `,"name":value`. A plain line leaves them out. */
void log_event(enum log_level level, const char *message, struct bytes members);
#endif
