/* hospital_sheet.h: the tree of hospitals, from a CSV file or a workbook as a clerk keeps it.
 *
 * A row names a hospital and its parent, or has a column for each level, such as 乡镇 and 村, where
 * a blank repeats the cell above it. docs/county.md lists the headings. Threads: any.
 */
#ifndef INGEST_HOSPITAL_SHEET_H
#define INGEST_HOSPITAL_SHEET_H
#include "ingest/register.h"
#include "schema/normalise.h"

enum { HOSPITAL_SHEET_LIMIT = 20000, HOSPITAL_SHEET_PROBLEMS_LISTED = 100 };

struct hospital_sheet {
    struct database *db;
    struct rules rules;
    struct arena *arena; /* holds all that follows */
    bool is_dry_run;

    struct register_entry **entries; /* each hospital once, in the order of the rows */
    size_t entry_count;
    size_t passed_rows; /* titles, totals and notes */
    size_t problem_count;
    const char *problems[HOSPITAL_SHEET_PROBLEMS_LISTED]; /* each begins with its row */
};

/* Set the first four members and zero the rest. With any problem it is ST_INVALID, and nothing is
 * stored. */
MUST_CHECK enum status hospital_sheet_load(struct hospital_sheet *sheet, struct bytes content,
                                           struct error *err);
#endif
