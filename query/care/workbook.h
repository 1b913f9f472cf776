/* workbook.h: reports and lists as sheets, laid out from their JSON so that the two cannot differ.
 * Keep `arena` until the workbook is finished. */
#ifndef QUERY_CARE_WORKBOOK_H
#define QUERY_CARE_WORKBOOK_H
#include "query/care/report.h"

/* Adds a sheet of a report's rows and one of its rules. Keep `report` as long as `arena`. */
void workbook_add_report(struct spreadsheet *workbook, const json_t *report, struct arena *arena);

/* `rules` is a report's or a list's member of that name. */
void workbook_add_rules(struct spreadsheet *workbook, const json_t *rules, struct arena *arena);

/* Starts a sheet of patients, and adds one whose summary is that JSON text. */
struct spreadsheet_table *workbook_add_patients(struct spreadsheet *workbook,
                                                const struct care_query *query,
                                                struct arena *arena);
void workbook_add_patient(struct spreadsheet_table *table, struct bytes summary);
#endif
