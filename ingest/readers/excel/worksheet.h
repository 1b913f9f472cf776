/* worksheet.h: a stretch of a sheet's XML, turned into rows. */
#ifndef INGEST_READERS_EXCEL_WORKSHEET_H
#define INGEST_READERS_EXCEL_WORKSHEET_H
#include "ingest/readers/excel/merged_cells.h"
#include "ingest/readers/excel/xlsx_book.h"

struct worksheet_source {
    const struct xlsx_book *workbook;
    struct buffer prologue; /* the XML before the first row, which makes any piece a document */
    struct merges *merges;  /* the last piece adds to them, unless they are being filled in */
};

/* One thread's memory. */
struct worksheet_parser;

NEVER_NULL struct worksheet_parser *worksheet_parser_new(void);
void worksheet_parser_free(struct worksheet_parser *parser);

/* The piece begins at a row's opening tag and, unless it is the last, ends before another's. */
MUST_CHECK enum status worksheet_parse(struct worksheet_parser *parser,
                                       const struct worksheet_source *source,
                                       const struct piece *piece, struct row_visitor *visitor,
                                       struct error *err);
#endif
