/* log.h: the operator's log, on standard error. Never pass a sealed value (invariant 7). */
#ifndef BASE_LOG_H
#define BASE_LOG_H
#include "base/macros.h"

enum log_level { LOG_INFO, LOG_WARNING, LOG_ERROR };

PRINTF_LIKE(2, 3) void log_message(enum log_level level, const char *format, ...);
#endif
