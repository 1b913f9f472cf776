/* hospital_sheet.h: the tree of hospitals, from a CSV file or a workbook as a clerk keeps it.
 *
 * A row names a hospital and its parent, or has a column for each level, such as 乡镇 and 村, where
 * a blank repeats the cell above it. docs/county.md lists the headings. Threads: any.
 */
#ifndef INGEST_HOSPITAL_SHEET_H
#define INGEST_HOSPITAL_SHEET_H
#include "ingest/hospital_register.h"
#include "ingest/small_sheet.h"
#include "schema/normalise.h"

enum { HOSPITAL_SHEET_LIMIT = SMALL_SHEET_ROW_LIMIT };

/* From the top down. A row's hospital is the lowest that it fills. */
enum tree_level {
    LEVEL_PARENT,
    LEVEL_COUNTY,
    LEVEL_TOWNSHIP,
    LEVEL_VILLAGE,
    LEVEL_OWN,
    LEVEL_COUNT
};
enum tree_label { LABEL_NAME, LABEL_CODE, LABEL_COUNT };
#define HOSPITAL_COLUMN(level, label) ((int)(level)*LABEL_COUNT + (int)(label))

/* A small sheet's `column_of`, for any that names hospitals. It gives a HOSPITAL_COLUMN. */
int hospital_sheet_column(struct bytes heading);

struct hospital_sheet {
    struct database *db;
    struct rules rules;
    struct arena *arena; /* holds all that follows */
    bool is_dry_run;

    struct register_entry **entries; /* each hospital once, in the order of the rows */
    size_t entry_count;
    struct sheet_findings findings;
};

/* Set the first four members and zero the rest. With any problem it is ST_INVALID, and nothing is
 * stored. */
MUST_CHECK enum status hospital_sheet_load(struct hospital_sheet *sheet, struct bytes content,
                                           struct error *err);
#endif
