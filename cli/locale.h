/* locale.h: the language of a command's own text, which the environment's locale names.
 * The locale need not be installed. Threads: any. */
#ifndef CLI_LOCALE_H
#define CLI_LOCALE_H
#include <stdarg.h>

#include "base/arena.h"
#include "base/buffer.h"

bool locale_is_chinese(void);

/* Names the command, whose first word may then qualify an entry of the catalogue: "audit: admin"
 * comes before "admin". It also has the log's plain lines translated. Call it before any thread. */
void locale_set_command(const char *name);

/* A text that has no arguments, in the user's language. Static, or else `english` itself. */
const char *locale_text(const char *english);

/* A column's heading: a word of the catalogue, or else a built-in field's label. */
struct bytes locale_heading(struct bytes name);

/* The label of the built-in field of that name, or else the name. */
struct bytes locale_field(struct bytes name);

/* As arena_vprintf, with `format` as a message's id. */
PRINTF_LIKE(2, 0) const char *locale_vformat(struct arena *arena, const char *format, va_list args);
PRINTF_LIKE(2, 3) const char *locale_format(struct arena *arena, const char *format, ...);

/* An error's message or hint. One that a server has translated stays as it is. */
const char *locale_message(struct arena *arena, const char *message);

/* As translate_json. */
void locale_json(struct buffer *json, const char *members);
#endif
