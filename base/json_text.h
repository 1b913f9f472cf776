/* json_text.h: JSON values written straight to a buffer, where building a tree costs too much. */
#ifndef BASE_JSON_TEXT_H
#define BASE_JSON_TEXT_H
#include "base/buffer.h"

/* Quoted and escaped. `text` must be valid UTF-8. */
void json_text_string(struct buffer *out, struct bytes text);

/* The same, at `at`, which has room for six bytes for each of the text's and two more. Returns the
 * end. */
uint8_t *json_text_put_string(uint8_t *at, struct bytes text);

/* `scaled` ÷ 10^`decimals`, exactly and with no trailing zeros: (7050, 2) is 70.5. */
void json_text_decimal(struct buffer *out, __int128 scaled, unsigned decimals);
#endif
