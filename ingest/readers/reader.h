/* reader.h: what every file format provides.
 *
 * An input holds sheets, and a sheet holds rows. Reading a sheet has two steps, so that the costly
 * one can run on every core: `cut` takes the next piece of whole rows, and `parse` yields its rows.
 * Threads: `parse` may run on several at once, each with its own number, beside one `cut`.
 * The rest run alone.
 */
#ifndef INGEST_READERS_READER_H
#define INGEST_READERS_READER_H
#include "base/buffer.h"
#include "base/thread.h"
#include "ingest/readers/input.h"
#include "schema/raw.h"

enum {
    READER_CELL_LIMIT_BYTES = 128 * KIB, /* more than a spreadsheet's cell can hold */
    READER_ROW_LIMIT_BYTES = MIB,        /* of a row's text, or of one JSON record */
    READER_COLUMN_LIMIT = 1024,          /* columns beyond it must be empty */
    READER_SHEET_LIMIT = 1000,
    READER_THREADS = THREAD_WORKERS_MAX,
};

#define READER_LONG_CELL "a cell holds more than 128 KiB"
#define READER_WIDE_ROW "a cell lies beyond column 1,024"
#define READER_MANY_SHEETS "the workbook has more than 1,000 sheets"

/* Borrowed until the visit returns. */
struct sheet_row {
    uint64_t number; /* from 1, in the sheet's unit */
    const struct raw *cells;
    size_t cell_count;
    const char *fault; /* why it cannot be trusted, though the rows after it can; or NULL */
};

struct row_visitor {
    enum status (*visit)(struct row_visitor *visitor, const struct sheet_row *row,
                         struct error *err);
    bool satisfied; /* set by `visit` to leave the rest of the piece unread */
};

struct piece {
    struct buffer content;
    uint64_t first_number; /* of its first row */
    uint64_t first_line;   /* in a text */
    uint64_t done_bytes;   /* how much of the input lies before its end */
    bool last;
};

/* What `start` says about a sheet. The texts last until the reader is closed. */
struct sheet {
    const char *name;     /* NULL outside workbooks */
    const char *encoding; /* NULL for workbooks */
    const char *unit;     /* what row numbers count: "line", "row" or "record" */
    bool positional;      /* a cell too many or too few moves the others into wrong columns */
    bool dates_from_1904;
    bool in_order; /* its pieces must be parsed one after another */
};

/* The first member of each format's own state. */
struct format_reader {
    const struct file_format *format;
    size_t sheet_count;
};

struct file_format {
    const char *name;
    bool tabular;           /* rows are cells under a header; otherwise each is one whole record */
    const char *separators; /* those that may part its cells, likeliest first; or NULL */

    /* Whether an input that begins with `head` is in this format. NULL if it must be named. */
    bool (*recognises)(struct bytes head);
    /* `encoding` may be NULL. `input` must outlive `*reader`, which is set, and must be
     * closed, even if this fails. */
    enum status (*open)(const struct input *input, const char *encoding,
                        struct format_reader **reader, struct error *err);
    /* Goes to the top of a sheet, as often as needed. */
    enum status (*start)(struct format_reader *reader, size_t index, char separator,
                         struct sheet *sheet, struct error *err);
    /* Takes about `wanted_bytes`. Not called again once a piece was the last. */
    enum status (*cut)(struct format_reader *reader, size_t wanted_bytes, struct piece *piece,
                       struct error *err);
    enum status (*parse)(struct format_reader *reader, size_t thread, const struct piece *piece,
                         struct row_visitor *visitor, struct error *err);
    /* May be NULL. Called once a sheet has been read: true if its end showed that cells are merged
     * down the rows below `header_row`, which it will fill in when the sheet is read again. */
    bool (*found_merged_rows)(struct format_reader *reader, uint64_t header_row);
    void (*close)(struct format_reader *reader);
};

/* Opens `input` in the format of that name or, with NULL, in the one that its first bytes show.
 * Unless `*reader` is NULL it must be closed, even if this fails. */
MUST_CHECK enum status reader_open(const struct input *input, const char *format_name,
                                   const char *encoding, struct format_reader **reader,
                                   struct error *err);
#endif
