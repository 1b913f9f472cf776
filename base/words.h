/* words.h: the words of options and parameters. A list is one string, with spaces between. */
#ifndef BASE_WORDS_H
#define BASE_WORDS_H
#include "base/bytes.h"

/* Takes the first word off `*words`. False when none is left. */
bool words_next(const char **words, struct bytes *word);

/* `position` counts from 0, is left alone if the word is absent, and may be NULL. */
bool words_find(const char *words, struct bytes word, unsigned *position);

/* Whether `word` is a lower-case letter, then any more, digits and underscores. It may be NULL. */
bool words_is_name(const char *word, size_t most_bytes);

/* False, leaving `number` alone, unless `word` is a decimal integer within those bounds. */
MUST_CHECK bool words_read_integer(const char *word, int64_t least, int64_t most, int64_t *number);

/* What ends a regular noun that follows `count`. */
static inline const char *words_plural(long long count)
{
    return count == 1 ? "" : "s";
}
#endif
