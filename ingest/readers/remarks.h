/* remarks.h: the totals, notes and signatures that people write among and below a table's rows. */
#ifndef INGEST_READERS_REMARKS_H
#define INGEST_READERS_REMARKS_H
#include "base/arena.h"
#include "ingest/readers/row_shape.h"

/* The row must have a filled cell. */
bool remarks_is_total(const struct sheet_row *row, const struct row_shape *shape,
                      size_t name_column, struct arena *scratch);

/* Whether several cells say how to fill in their columns. */
bool remarks_is_instruction(const struct sheet_row *row, struct arena *scratch);

/* Whether a cell marks the row as a template's example, as 示例 and 张三（例） do. */
bool remarks_is_example(const struct sheet_row *row, struct arena *scratch);

/* The last two flags say whether the first filled cell is at the table's left edge, and whether it
 * is in a field's column. */
bool remarks_is_note(const struct sheet_row *row, const struct row_shape *shape, bool in_margin,
                     bool in_field, struct arena *scratch);
#endif
