/* csv_text.h: CSV that a spreadsheet opens undamaged: UTF-8 with a byte-order mark, CRLF line
 * ends, and text that stays text. */
#ifndef QUERY_OUTPUT_CSV_TEXT_H
#define QUERY_OUTPUT_CSV_TEXT_H
#include "base/buffer.h"

#define CSV_MEDIA_TYPE "text/csv; charset=utf-8"

void csv_text_start(struct buffer *out);

/* A cell that holds a number or a date of our own writing, or nothing. */
void csv_text_plain(struct buffer *out, struct bytes text);

/* A cell of any text, guarded as schema/guard.h says. */
void csv_text_guarded(struct buffer *out, struct bytes text);

/* The row must have a cell. */
void csv_text_end_row(struct buffer *out);
#endif
