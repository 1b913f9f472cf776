/* json.h: JSON text to and from jansson's trees.
 *
 * A tree from json_parse lives in the arena: read it, but never change it, json_decref it, or hand
 * a part of it to a call that takes a reference (json_deep_copy it first). Trees built with
 * jansson's constructors are on the heap as usual.
 */
#ifndef SCHEMA_JSON_H
#define SCHEMA_JSON_H
#include <jansson.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "base/error.h"
#include "schema/raw.h"

enum { JSON_RAW_DEPTH_LIMIT = 32, JSON_VALUE_LIMIT = 2000000 };

/* Any one value, after a byte-order mark or not. A repeated key is an error. ST_BAD_REQUEST gives
 * the line and column, and never quotes the text. ST_TOO_LARGE past JSON_VALUE_LIMIT values, and a
 * large text can fail as allowance_take does. */
MUST_CHECK enum status json_parse(struct bytes text, struct arena *arena, json_t **tree,
                                  struct error *err);

/* Texts are borrowed from `tree`, and the rest is held by the arena. Whatever is nested deeper than
 * JSON_RAW_DEPTH_LIMIT becomes RAW_ERROR. */
struct raw json_to_raw(const json_t *tree, struct arena *arena);

/* As json_parse and then json_to_raw. */
MUST_CHECK enum status json_parse_raw(struct bytes text, struct arena *arena, struct raw *raw,
                                      struct error *err);

/* Appends compact JSON in which 36.6 stays 36.6. */
void json_write(struct buffer *out, const json_t *tree);

/* A string's text, borrowed; nothing if `string` is NULL or of another type. */
static inline struct bytes json_bytes(const json_t *string)
{
    return bytes_at(json_string_value(string), json_string_length(string));
}

/* A new string. `text` must be valid UTF-8. */
static inline json_t *json_of_bytes(struct bytes text)
{
    return json_stringn_nocheck(text.len ? (const char *)text.data : "", text.len);
}
#endif
