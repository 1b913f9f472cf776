/* rows_dump.h: what a reader yields, as text that a test or a fuzz target can compare. */
#ifndef TESTS_UNIT_ROWS_DUMP_H
#define TESTS_UNIT_ROWS_DUMP_H
#include "base/buffer.h"
#include "base/error.h"

struct dump_options {
    const char *format, *encoding;
    char separator;     /* a comma by default */
    size_t piece_bytes; /* 64 KiB by default */
    bool parallel;
};

/* Appends a line for each row that has cells, in order: `7:[a][b]`, then `!` and its fault if it
 * has one. Numbers are in <>, dates in (), and other kinds in {}. `=name` begins each named sheet.
 */
MUST_CHECK enum status rows_dump(struct bytes content, struct dump_options options,
                                 struct buffer *out, struct error *err);
#endif
