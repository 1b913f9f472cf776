/* small_sheet.h: a short list, such as of hospitals or of staff, read by its headings from a CSV
 * file or a workbook as a clerk keeps it. Titles, totals, notes and sheets with no header are
 * passed over. Threads: any. */
#ifndef INGEST_SMALL_SHEET_H
#define INGEST_SMALL_SHEET_H
#include "ingest/readers/reader.h"

#define SMALL_SHEET_LIMIT_BYTES (8 * MIB)
enum { SMALL_SHEET_ROW_LIMIT = 20000, SMALL_SHEET_COLUMNS = 16, SMALL_SHEET_PROBLEMS_LISTED = 100 };

struct sheet_findings {
    struct arena *arena; /* holds the problems, and the sheets' names */
    size_t passed_rows;  /* titles, totals and notes */
    size_t problem_count;
    const char *problems[SMALL_SHEET_PROBLEMS_LISTED]; /* each begins with its row */
};

/* `sheet_name` may be NULL. */
void sheet_findings_add(struct sheet_findings *findings, const char *sheet_name, uint64_t row,
                        const char *message);

/* Set the members down to `findings`, and zero the rest. */
struct small_sheet {
    struct row_visitor visitor; /* the reader's own */

    /* The caller's number, below SMALL_SHEET_COLUMNS, for a heading's text_search_key, or -1. Of
     * two headings with one number the later counts: 村卫生室 comes after 行政村. */
    int (*column_of)(struct bytes heading);
    unsigned key_columns;  /* a bit for each number; a header has at least one of these */
    unsigned flag_columns; /* those that may hold a workbook's TRUE or FALSE */

    /* `cells` go by those numbers, and last for the call. One that is absent, or says 无, is empty.
     * An error becomes a problem of the row, and the reading goes on. */
    enum status (*read_row)(struct small_sheet *table, const struct bytes *cells,
                            struct error *err);
    struct sheet_findings *findings;

    const char *sheet_name; /* NULL if the file has only one */
    uint64_t header_row, row;
    bool is_first_row; /* of its sheet */
    size_t row_count;
    size_t columns[SMALL_SHEET_COLUMNS]; /* where each is, counted from 1 */
};

/* Fails only if the file as a whole cannot be read. */
MUST_CHECK enum status small_sheet_read(struct small_sheet *table, struct bytes content,
                                        struct error *err);
#endif
