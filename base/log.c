#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

void log_message(enum log_level level, const char *format, ...)
{
    static const char *const names[] = {"info", "warning", "error"};
    char message[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    fprintf(stderr, "suifang: %s: %s\n", names[level], message);
}
