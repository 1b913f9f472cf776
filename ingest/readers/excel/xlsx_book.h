/* xlsx_book.h: the parts of an .xlsx file that its sheets refer to.
 * Threads: once loaded, any number may read it. */
#ifndef INGEST_READERS_EXCEL_XLSX_BOOK_H
#define INGEST_READERS_EXCEL_XLSX_BOOK_H
#include "base/arena.h"
#include "ingest/readers/excel/number_formats.h"
#include "ingest/readers/excel/package.h"

struct xlsx_sheet {
    const char *name;
    const char *part;
};

struct xlsx_book {
    struct xlsx_sheet *sheets; /* in the order of their tabs; charts are left out */
    size_t sheet_count, sheet_capacity;
    bool from_1904;

    struct number_style *styles;
    size_t style_count, style_capacity;

    struct buffer strings; /* the shared strings, end to end */
    uint32_t *string_ends;
    size_t string_count, string_capacity;

    struct arena arena;
};

/* `*workbook` must be zeroed, and freed even if this fails. */
MUST_CHECK enum status xlsx_book_load(struct xlsx_book *workbook, struct package *package,
                                      struct error *err);
void xlsx_book_free(struct xlsx_book *workbook);

/* `index` must be below `string_count`. */
static inline struct bytes xlsx_book_string(const struct xlsx_book *workbook, size_t index)
{
    uint32_t start = index ? workbook->string_ends[index - 1] : 0;
    return bytes_skip(bytes_at(workbook->strings.data, workbook->string_ends[index]), start);
}
#endif
