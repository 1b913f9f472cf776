/* encoding.h: which encoding a text is in (uchardet), and turning it into UTF-8 (iconv). */
#ifndef INGEST_READERS_ENCODING_H
#define INGEST_READERS_ENCODING_H
#include <iconv.h>

#include "base/buffer.h"
#include "ingest/readers/input.h"

#define ENCODING_HINT                                                                      \
    "Name the file's encoding with --encoding (over HTTP, encoding=), such as gb18030 or " \
    "utf-8, or save the file as UTF-8."

struct encoding {
    char name[32];
    bool utf8;
    /* No byte of a longer character can be taken for a line end, a quote, a comma, a semicolon or
     * a tab, and each line decodes alone: the text can be cut before it is decoded. */
    bool keeps_punctuation;
};

/* `stated` if it is not NULL, and otherwise uchardet's answer. */
MUST_CHECK enum status encoding_choose(const struct input *input, const char *stated,
                                       struct encoding *encoding, struct error *err);

bool encoding_is_known(const char *name); /* to iconv */

/* A converter from a known encoding, for one thread at a time. Release it with iconv_close. */
iconv_t encoding_open(const char *name);

/* Appends `*text` to `out` as UTF-8, leaving in `*text` a last character that is cut short.
 * False at bytes that are not in the encoding; `out` then holds all that came before them. */
MUST_CHECK bool encoding_decode(iconv_t converter, struct bytes *text, struct buffer *out);
#endif
