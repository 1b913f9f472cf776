/* url.h: percent escapes. */
#ifndef BASE_URL_H
#define BASE_URL_H
#include "base/arena.h"
#include "base/buffer.h"
#include "base/error.h"

/* Replaces `*text` with valid UTF-8 that a NUL follows, held by `arena`. `plus` is what a plus sign
 * stands for: a space in a query, and itself in a path. */
MUST_CHECK enum status url_decode(struct bytes *text, uint8_t plus, struct arena *arena,
                                  struct error *err);

/* Appends `text` with all but letters, digits and -._~ escaped. */
void url_encode(struct buffer *out, struct bytes text);
#endif
