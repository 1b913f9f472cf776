/* row_shape.h: what a row looks like to someone who does not read its values. */
#ifndef INGEST_READERS_ROW_SHAPE_H
#define INGEST_READERS_ROW_SHAPE_H
#include "ingest/readers/reader.h"

struct row_shape {
    size_t filled;  /* cells that are not blank */
    size_t numeric; /* of those, the ones that begin with a digit */
    size_t first;   /* the column of the first that is filled */
    bool has_date;
    bool has_long_number; /* as long as an ID number */
    bool has_label;       /* a cell that ends with a colon */
};

struct row_shape row_shape_of(const struct sheet_row *row);

/* Whether it would be a loss to pass the row over, even with no header to go by. */
bool row_shape_is_record(const struct row_shape *shape);

/* Trimmed; nothing if the row is shorter. */
struct bytes row_cell_text(const struct sheet_row *row, size_t column);

/* Full-width digits count. */
bool row_text_is_numeric(struct bytes text);
#endif
