/* layout.h: how a sheet is laid out, and what each of its rows is.
 * Threads: once found, any number may judge rows by one layout. */
#ifndef INGEST_READERS_LAYOUT_H
#define INGEST_READERS_LAYOUT_H
#include "ingest/readers/reader.h"
#include "schema/tabular.h"

/* How near a sheet comes to being a table of records. */
enum sheet_content { SHEET_BLANK, SHEET_TEXT, SHEET_HEADER, SHEET_TABLE };

struct sheet_layout {
    struct sheet sheet;
    char separator;
    enum sheet_content content;
    struct table *table; /* NULL if no row could be stored, and then `problem` says why */
    struct error problem;
    const struct table *headings; /* `table`, or the header that would not do; NULL if none */
    uint64_t header_first, header_last;

    const struct rules *rules;
    const struct table_column *bound; /* the table's columns before any verdict was noted in them */
    size_t id_column, name_column, time_column; /* SIZE_MAX if there is none */
    size_t margin_column;  /* the first with a heading, where remarks are written */
    size_t named_width;    /* up to the last heading */
    size_t usual_width;    /* of the first records, if they agree; else the header's */
    bool ragged;           /* the writer leaves out the empty cells that end a row */
    uint64_t *head_hashes; /* of the header's rows and those above it */
    size_t head_count;
    uint64_t row_after_instructions; /* where a template has its example; 0 if there are none */
};

enum row_role {
    ROLE_RECORD,
    ROLE_EMPTY,
    ROLE_TITLE,
    ROLE_HEADER,
    ROLE_HEADER_AGAIN,
    ROLE_OTHER_HEADER, /* of other columns than the sheet began with */
    ROLE_CAPTION,      /* a title among the rows, at odds with the table's */
    ROLE_TOTAL,
    ROLE_NOTE,
    ROLE_STRAY_RECORD, /* under no header */
};

/* Reads the top of the sheet. A sheet without a usable header is no error. */
MUST_CHECK enum status layout_find(struct format_reader *reader, size_t sheet,
                                   const struct rules *rules, struct arena *arena,
                                   struct sheet_layout *layout, struct error *err);

/* In doubt a row is a ROLE_RECORD, which the normaliser will refuse with its reasons. */
enum row_role layout_role(const struct sheet_layout *layout, const struct sheet_row *row,
                          struct arena *scratch);

/* What the row's first text would change, as a title. */
enum table_caption layout_caption(const struct sheet_layout *layout, const struct sheet_row *row,
                                  struct arena *scratch);

/* Whether a row below the header is marked as a template's example, and is where one would be. */
bool layout_shows_example(const struct sheet_layout *layout, const struct sheet_row *row,
                          struct arena *scratch);

/* The same for one that has no mark, but is made of invented values. */
bool layout_shows_placeholders(const struct sheet_layout *layout, const struct sheet_row *row);

/* False if the count of cells shows that one was added or lost, so that others may have moved. */
bool layout_fits(const struct sheet_layout *layout, size_t cell_count);
#endif
