/* compound.h: the workbook inside the container of an .xls file (a compound file, MS-CFB). */
#ifndef INGEST_READERS_EXCEL_COMPOUND_H
#define INGEST_READERS_EXCEL_COMPOUND_H
#include "base/buffer.h"

/* Fills the empty `out` with the workbook's records. False if there are none, or on damage. */
MUST_CHECK bool compound_read_workbook(struct bytes file, struct buffer *out);
#endif
