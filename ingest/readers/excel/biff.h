/* biff.h: the sheets and cells of an .xls workbook, read from its records (BIFF 5 and 8, which
 * Excel 5 to 2003 write; MS-XLS is the specification). README.md says why no library does this. */
#ifndef INGEST_READERS_EXCEL_BIFF_H
#define INGEST_READERS_EXCEL_BIFF_H
#include "base/arena.h"
#include "ingest/readers/excel/merged_cells.h"
#include "ingest/readers/excel/number_formats.h"

struct biff_cell {
    uint16_t row, column; /* from 0 */
    struct number_style style;
    enum raw_kind kind;
    union {
        double number; /* of a RAW_NUMBER */
        struct bytes text;
    };
};

struct biff_sheet {
    const char *name;
    size_t offset;                  /* of its first record */
    bool is_missing;                /* it is a worksheet whose records have not been found */
    size_t row_count, column_count; /* filled or not; every cell lies within them */
    struct biff_cell *cells;        /* by row */
    size_t cell_count, cell_capacity;
    struct merges merges;
};

struct biff_book {
    struct biff_sheet *sheets;
    size_t sheet_count, sheet_capacity;
    bool from_1904;
    struct arena arena; /* holds the texts, which are UTF-8 */
};

/* `*book` must be zeroed, and freed even if this fails. */
MUST_CHECK enum status biff_read(const struct input *input, struct biff_book *book,
                                 struct error *err);
void biff_free(struct biff_book *book);
#endif
