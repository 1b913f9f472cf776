/* template.h: a blank workbook for typing one item's records into. */
#ifndef QUERY_OUTPUT_TEMPLATE_H
#define QUERY_OUTPUT_TEMPLATE_H
#include "query/output/spreadsheet.h"

/* Adds a sheet headed by the item's fields, in Chinese unless `labels` says English. Identifiers
 * are typed as text, so that they keep their digits, and coded fields offer their labels.
 * `arena` must outlast the spreadsheet. */
void template_add(struct spreadsheet *spreadsheet, const struct dataset *dataset,
                  enum labels labels, struct arena *arena);
#endif
