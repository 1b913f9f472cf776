/* column_fit.h: whether a table's values bear out what its headings were taken to mean.
 *
 * A row can be sound by itself and still be misread: its 3 is a code of another field, a column
 * that no field reads says that it was deleted, or a spreadsheet swapped its day and month. Only
 * the whole column shows that, so the table is stopped and the user is asked.
 *
 * Threads: any number may note rows at once, and the answer does not depend on their order.
 */
#ifndef SCHEMA_COLUMN_FIT_H
#define SCHEMA_COLUMN_FIT_H
#include "schema/tabular.h"

struct column_fit;

/* Held by the arena, and borrows the rules and the table. Only a workbook has date cells. */
NEVER_NULL struct column_fit *column_fit_new(const struct rules *rules, struct table *table,
                                             bool has_date_cells, struct arena *arena);

/* Give it each row that is read as a record, once. `number` is what the user calls the row. */
void column_fit_note(struct column_fit *fit, uint64_t number, const struct raw *cells, size_t count,
                     struct arena *scratch);

/* ST_BAD_REQUEST for the first column that must be settled, which also gains a note. `unit` is what
 * the rows' numbers count. */
MUST_CHECK enum status column_fit_check(const struct column_fit *fit, const char *unit,
                                        struct error *err);
#endif
