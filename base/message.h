/* message.h: messages in Chinese, from the gettext catalogue in messages/, which is compiled in.
 *
 * A message's id is its English format string. Inside the program, on the disk and between nodes a
 * message is that format filled in, so making one costs no more in Chinese, and a report that any
 * release stored can be read in either language. At the edge the text is parsed back into its id
 * and its arguments. A translation thus quotes nothing that the English does not (invariant 7).
 *
 * A translation writes argument N as {N}, as {N:m} if it is itself a message or a word of the
 * catalogue, as {N:p} if it is either a phrase or a path, and as {N:f} if it names fields.
 * Threads: any.
 */
#ifndef BASE_MESSAGE_H
#define BASE_MESSAGE_H
#include "base/buffer.h"

/* `find` gives the label of the field of that name, or NULL. */
struct field_labels {
    const char *(*find)(const void *context, struct bytes name);
    const void *context;
};

/* Appends the Chinese for a message, or for a chain of them joined by ": " as error_prefix makes.
 * Whatever the catalogue lacks is appended as it is. */
void message_translate(struct buffer *out, struct bytes english, const struct field_labels *labels);

/* The same for a list of chains joined by " | ", as a rejected row's reasons are. */
void message_translate_list(struct buffer *out, struct bytes english,
                            const struct field_labels *labels);

/* The same for a command's own text, whose `id` is known. */
void message_translate_as(struct buffer *out, const char *id, struct bytes english,
                          const struct field_labels *labels);

/* The Chinese for a heading, a state or another fixed text of a command's; NULL if it has none. */
const char *message_word(struct bytes english);

/* Whether Chinese ranks above English in a list of languages, such as an Accept-Language header,
 * a locale's name or gettext's LANGUAGE. `list` may be NULL. */
bool message_prefers_chinese(const char *list);
#endif
