/* spreadsheet.h: tables written as an xlsx file.
 *
 * The rows and the finished file are in one spill (store/files/spill.h), so a workbook of any size
 * takes little memory and one descriptor, and no cell reaches the disk in the clear (invariant 7).
 * Failure sticks until spreadsheet_finish, and that includes the request having to stop. Threads:
 * one at a time.
 */
#ifndef QUERY_OUTPUT_SPREADSHEET_H
#define QUERY_OUTPUT_SPREADSHEET_H
#include "base/buffer.h"
#include "schema/dataset.h"
#include "store/store.h"

#define SPREADSHEET_MEDIA_TYPE "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"

enum { SPREADSHEET_ROW_LIMIT = 1 << 20 }; /* the most that a sheet holds, with its header */

enum cell_kind { CELL_EMPTY, CELL_TEXT, CELL_NUMBER, CELL_DATE };

struct cell {
    enum cell_kind kind;
    struct bytes text; /* never taken for a formula */
    double number;     /* of a date, its days since 1970 */
};

struct spreadsheet_column {
    const char *heading;
    enum cell_kind kind;        /* how the spreadsheet treats what is typed here later */
    const char *const *choices; /* offered in a list; ends with NULL. May be NULL */
};

struct spreadsheet_column spreadsheet_column_of(const struct field *field, const char *heading);

struct spreadsheet *spreadsheet_new(struct store *store);
void spreadsheet_free(struct spreadsheet *workbook);

/* Starts a sheet. `name` and `columns` are borrowed until the workbook is finished. */
struct spreadsheet_table *spreadsheet_add_table(struct spreadsheet *workbook, const char *name,
                                                const struct spreadsheet_column *columns,
                                                size_t count);

/* Takes a cell for each column. A full sheet is continued on another, under the same header. */
void spreadsheet_add_row(struct spreadsheet_table *table, const struct cell *cells);

/* ST_OK unless a call so far has failed. */
MUST_CHECK enum status spreadsheet_status(const struct spreadsheet *workbook, struct error *err);
MUST_CHECK enum status spreadsheet_finish(struct spreadsheet *workbook, struct error *err);

/* Appends the next piece of a finished workbook's file; nothing at the end. */
MUST_CHECK enum status spreadsheet_read(struct spreadsheet *workbook, struct buffer *out,
                                        struct error *err);
#endif
