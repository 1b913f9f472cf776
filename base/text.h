/* text.h: UTF-8 text. Every function but the first two needs valid input.
 * A result is part of the input if that will do, and otherwise held by the arena. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H
#include "base/arena.h"

bool text_is_utf8(struct bytes text);
struct bytes text_valid_start(struct bytes text); /* of a message, which may have been cut */
bool text_is_ascii(struct bytes text);
size_t text_length(struct bytes text); /* in code points */
size_t text_width(struct bytes text);  /* in a terminal's columns */

/* Takes the first code point off `text`, which must not be empty. */
uint32_t text_next(struct bytes *text);

/* Writes up to 4 bytes and returns their end. Nothing is written for a surrogate or past U+10FFFF.
 */
uint8_t *text_put(uint8_t *out, uint32_t code_point);

/* Without the spaces, of any width, line ends and invisible marks at either end. */
struct bytes text_trim(struct bytes text);

/* True if `text` is only printable ASCII and common Han characters, with no space at either end.
 * Such text is unchanged by trimming, composing and narrowing. */
bool text_is_plain(struct bytes text);

/* Normal form C, which keeps the meaning. */
struct bytes text_compose(struct bytes text, struct arena *arena);

/* With full-width letters, digits, signs and spaces as their ASCII twins. */
struct bytes text_narrow(struct bytes text, struct arena *arena);

/* What a name is searched by: width and case are folded, spaces dropped, and every dot that people
 * put between the parts of a name is U+00B7. Keys follow Unicode 15. */
struct bytes text_search_key(struct bytes text, struct arena *arena);

enum text_class { TEXT_LETTER, TEXT_MARK, TEXT_CONTROL, TEXT_SYMBOL, TEXT_OTHER };
enum text_class text_class_of(uint32_t code_point);

/* How many bytes must be added, dropped or changed to make one the other. For short names. */
size_t text_distance(struct bytes a, struct bytes b);
#endif
