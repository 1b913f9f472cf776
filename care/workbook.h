/* workbook.h: reports and lists as sheets, laid out from their JSON so that the two cannot differ.
 * Keep `arena` until the workbook is finished. */
#ifndef CARE_WORKBOOK_H
#define CARE_WORKBOOK_H
#include "care/report.h"

/* Adds a sheet of a report's rows and one of its rules. Keep `report` as long as `arena`. */
void workbook_add_report(struct spreadsheet *workbook, const json_t *report, struct arena *arena);

/* `rules` is a report's or a list's member of that name. */
void workbook_add_rules(struct spreadsheet *workbook, const json_t *rules, struct arena *arena);

/* A sheet of patients, for a clerk: it has labels where a summary has codes. */
struct patient_sheet {
    struct spreadsheet_table *table;
    const struct hierarchy *hierarchy;
    json_t *labels;
};

void patient_sheet_open(struct patient_sheet *sheet, struct spreadsheet *workbook,
                        const struct care_query *query, struct arena *arena);
void patient_sheet_close(struct patient_sheet *sheet);

/* Adds the patient whose summary is that JSON text. */
MUST_CHECK enum status patient_sheet_add(struct patient_sheet *sheet, struct bytes summary,
                                         struct error *err);
#endif
