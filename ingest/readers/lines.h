/* lines.h: a text input, cut into pieces that know their line number, and decoded to UTF-8.
 * A line ends with LF, CRLF or CR, in any mixture. */
#ifndef INGEST_READERS_LINES_H
#define INGEST_READERS_LINES_H
#include "ingest/readers/encoding.h"
#include "ingest/readers/reader.h"

struct lines {
    const struct input *input;
    struct encoding encoding;
    bool decode_in_threads;
    uint64_t offset;
    uint64_t line;           /* on which `uncut` begins */
    struct buffer uncut;     /* read, but in no piece yet */
    struct buffer undecoded; /* the start of a character */
    struct decoding {
        iconv_t converter;
        struct buffer text;
    } serial, threads[READER_THREADS];
};

/* How many of the first bytes of `text` are whole rows; 0 if none are. More text follows it. */
typedef size_t (*lines_boundary)(void *context, struct bytes text);

/* `*lines` must be zeroed, and closed even if this fails. */
MUST_CHECK enum status lines_open(struct lines *lines, const struct input *input,
                                  const char *encoding, struct error *err);
void lines_close(struct lines *lines);

/* Goes to the top. With `plain_boundaries`, the caller's boundaries depend only on line ends,
 * quotes, commas, semicolons and tabs, so that decoding can often be left to the threads. */
MUST_CHECK enum status lines_start(struct lines *lines, bool plain_boundaries, struct error *err);

/* Before the first cut: the top of the text, borrowed; and leaving out `count` bytes of that. */
MUST_CHECK enum status lines_head(struct lines *lines, struct bytes *head, struct error *err);
void lines_skip(struct lines *lines, size_t count);

/* Numbers the piece by its first line. */
MUST_CHECK enum status lines_cut(struct lines *lines, size_t wanted_bytes, lines_boundary boundary,
                                 void *context, struct piece *piece, struct error *err);

/* The piece as valid UTF-8, borrowed until the thread's next call. */
MUST_CHECK enum status lines_decode(struct lines *lines, size_t thread, const struct piece *piece,
                                    struct bytes *text, struct error *err);

/* The error for a row or record that passes READER_ROW_LIMIT_BYTES. */
enum status lines_refuse_long_row(uint64_t line, struct error *err);

uint64_t lines_count_ends(struct bytes text);

size_t lines_first_length(struct bytes text); /* without its line end */

/* What follows the first `len` bytes and the line end that comes after them. */
struct bytes lines_skip_line(struct bytes text, size_t len);

/* The length of `text` up to and with its last line end, or 0. A CR that ends `text` is none yet,
 * since an LF may follow. */
size_t lines_whole_length(struct bytes text);

/* The first visible ASCII character of an input, whichever encoding it is in; or 0. */
char lines_first_sign(struct bytes head);
#endif
