/* json_text.h: JSON written straight to a buffer, where building a tree would cost too much.
 *
 *     json_put_object(out, NULL);
 *     json_put_number(out, "total", 3);
 *     json_end_object(out);
 *
 * A `name` is that of an object's member, and is NULL for an array's item or a whole document.
 * Commas are put in by looking at the buffer's last byte, so the writer keeps no state, and a
 * document must start the buffer or a line. Texts must be valid UTF-8.
 */
#ifndef BASE_JSON_TEXT_H
#define BASE_JSON_TEXT_H
#include "base/buffer.h"

/* Writes what comes before a value, and returns `out` for whatever appends the value itself. */
struct buffer *json_put_name(struct buffer *out, const char *name);
void json_put_key(struct buffer *out, struct bytes name); /* for a name that may need escapes */

void json_put_object(struct buffer *out, const char *name);
void json_end_object(struct buffer *out);
void json_put_array(struct buffer *out, const char *name);
void json_end_array(struct buffer *out);

void json_put_null(struct buffer *out, const char *name);
void json_put_bool(struct buffer *out, const char *name, bool value);
void json_put_number(struct buffer *out, const char *name, __int128 number);
void json_put_string(struct buffer *out, const char *name, struct bytes text);
void json_put_text(struct buffer *out, const char *name, const char *text); /* NULL gives null */
void json_put_hex(struct buffer *out, const char *name, struct bytes bytes);
void json_put_time(struct buffer *out, const char *name, int64_t time_ms, int utc_offset_minutes);

/* The rest write a value alone, with no comma. */

void json_text_string(struct buffer *out, struct bytes text);

/* The same, at `at`, which has room for six bytes for each of the text's and two more. Returns the
 * end. */
uint8_t *json_text_put_string(uint8_t *at, struct bytes text);

/* `scaled` ÷ 10^`decimals`, exactly and with no trailing zeros: (7050, 2) is 70.5. */
void json_text_decimal(struct buffer *out, __int128 scaled, unsigned decimals);
#endif
