/* merged_cells.h: cells that are merged down several rows, such as a patient's beside that
 * patient's visits. A workbook keeps the value in the top cell alone; these give it to the rows
 * below. */
#ifndef INGEST_READERS_EXCEL_MERGED_CELLS_H
#define INGEST_READERS_EXCEL_MERGED_CELLS_H
#include "ingest/readers/reader.h"

struct merged_cells {
    uint32_t first_row, last_row, column;
};

/* A zeroed one is empty. */
struct merges {
    struct merged_cells *list;
    size_t count, capacity;
    bool filling;                /* they are all known, and some lie below the header */
    size_t next;                 /* the first that has not begun */
    struct merged_cell *columns; /* what each column is repeating */
};

MUST_CHECK enum status merges_add(struct merges *merges, struct merged_cells merge,
                                  struct error *err);

/* Call it once all are added. Keeps those below the header; true if that starts the filling. */
bool merges_settle(struct merges *merges, uint64_t header_row);

/* Rows must come in order after a rewind. `cells` has room for READER_COLUMN_LIMIT, and the
 * new count of them is returned. A row with no value of its own stays empty, and
 * nothing changes unless they are `filling`. */
void merges_rewind(struct merges *merges);
size_t merges_fill(struct merges *merges, uint64_t row, struct raw *cells, size_t count);

void merges_free(struct merges *merges);
#endif
