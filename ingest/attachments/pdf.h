/* pdf.h: a PDF's number of pages. */
#ifndef INGEST_ATTACHMENTS_PDF_H
#define INGEST_ATTACHMENTS_PDF_H
#include "ingest/readers/input.h"

/* Follows the trailer to the catalogue and on to the root of the page tree. 0 if it cannot, as when
 * the cross-references are compressed. */
uint64_t pdf_count_pages(const struct input *input);
#endif
