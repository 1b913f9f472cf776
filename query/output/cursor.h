/* cursor.h: a position in a list, sealed so that it can be handed to a client (invariants 6, 7). */
#ifndef QUERY_OUTPUT_CURSOR_H
#define QUERY_OUTPUT_CURSOR_H
#include "base/arena.h"
#include "store/vault.h"

/* Appends it as a JSON string that is safe in a URL. `digest` stands for the list: who asked, for
 * what, and in which order. */
void cursor_write(struct vault *vault, uint64_t digest, struct bytes position, struct buffer *out);

/* ST_BAD_REQUEST unless `text` was written for the same digest. `position` is held by `arena`. */
MUST_CHECK enum status cursor_read(struct vault *vault, uint64_t digest, struct bytes text,
                                   struct arena *arena, struct bytes *position, struct error *err);
#endif
