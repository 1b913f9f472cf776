#include "base/words.h"

#include <errno.h>
#include <stdlib.h>

bool words_next(const char **words, struct bytes *word)
{
    const char *end = strchrnul(*words, ' ');
    *word = bytes_at(*words, (size_t)(end - *words));
    *words = *end ? end + 1 : end;
    return word->len > 0;
}

bool words_find(const char *words, struct bytes word, unsigned *position)
{
    struct bytes candidate;
    for (unsigned i = 0; words_next(&words, &candidate); i++) {
        if (!bytes_equal(candidate, word))
            continue;
        if (position)
            *position = i;
        return true;
    }
    return false;
}

bool words_is_name(const char *word, size_t most_bytes)
{
    size_t length = word ? strlen(word) : 0;
    return length && length <= most_bytes && word[0] >= 'a' &&
           strspn(word, "abcdefghijklmnopqrstuvwxyz0123456789_") == length;
}

bool words_read_integer(const char *word, int64_t least, int64_t most, int64_t *number)
{
    char *end = NULL;
    errno = 0;
    int64_t value = strtoll(word, &end, 10);
    if (end == word || *end || errno || value < least || value > most)
        return false;
    *number = value;
    return true;
}
