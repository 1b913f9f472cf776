/* export.h: the current versions of a query's records as a file that imports back to the same
 * records. It holds no snapshot between pieces. Threads: one at a time. */
#ifndef QUERY_OUTPUT_EXPORT_H
#define QUERY_OUTPUT_EXPORT_H
#include "query/scan/scan.h"

/* A CSV file is one table, with the columns of every item that it holds. A workbook has a sheet for
 * each item. */
enum export_format { EXPORT_NDJSON, EXPORT_CSV, EXPORT_XLSX };

struct export_options {
    enum export_format format;
    enum labels labels; /* for codes and, in a table, for headings */
};

struct exporter;

/* Checks the query, whose texts are borrowed until the export is closed. */
MUST_CHECK enum status export_open(struct database *db, const struct scan_query *query,
                                   const struct export_options *options, struct exporter **exporter,
                                   struct error *err);
void export_close(struct exporter *exporter);

/* Appends the next piece; nothing at the end. A workbook is made whole before its first. */
MUST_CHECK enum status export_next(struct exporter *exporter, struct buffer *out,
                                   struct error *err);
#endif
