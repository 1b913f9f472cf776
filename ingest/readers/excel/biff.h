/* biff.h: what FreeXL leaves out of an .xls workbook without saying so: the results of formulas,
 * error cells and merged cells; and numbers that have a format, which it takes for times at the
 * sight of an m or an h. It also measures the sheets before FreeXL makes room for them. */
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
    size_t offset;
    struct biff_cell *cells; /* by row */
    size_t cell_count, cell_capacity;
    struct merges merges;
};

struct biff_book {
    struct biff_sheet *sheets;
    size_t sheet_count, sheet_capacity;
    uint64_t cells_declared; /* in all its sheets, filled or not */
    struct arena arena;
};

/* `*book` must be zeroed, and freed even if this fails. */
MUST_CHECK enum status biff_read(struct bytes file, struct biff_book *book, struct error *err);
void biff_free(struct biff_book *book);

enum status biff_refuse(enum status status, const char *fact, struct error *err);
#endif
