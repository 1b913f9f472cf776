/* lists.h: pages of patients: the overdue, those with an alert, and those behind a report's number.
 *
 * One pass ranks every patient by key and keeps a page's worth. Only those are then read again with
 * their identities, and one who has left the list in between is left out.
 */
#ifndef CARE_LISTS_H
#define CARE_LISTS_H
#include "care/report.h"
#include "query/output/page.h"

enum list_kind { LIST_OVERDUE, LIST_ALERTS, LIST_BEHIND, LIST_MANAGED };

struct list_query {
    enum list_kind kind;
    struct report_query report; /* only LIST_BEHIND uses more than its `care` */
    unsigned number;            /* LIST_BEHIND: a position among the report's numbers */

    struct bytes doctor; /* only that doctor's, unless it is nothing; an analyst gives a handle */
    bool unassigned;     /* only those with no doctor, besides that doctor's */

    int32_t day;          /* the others are as at the end of this day */
    bool day_is_default;  /* so a cursor keeps its own day past midnight */
    int uncalled_days;    /* leave out those called within so many days, if not 0 */
    enum alert_rule rule; /* LIST_ALERTS: only this one; ALERT_NONE for all */

    struct page_options page;
};

/* Appends the page as a JSON object. */
MUST_CHECK enum status list_write_page(const struct list_query *query, struct buffer *out,
                                       struct error *err);

/* Adds a sheet of the whole list, and one of its rules. Keep `arena` until the workbook is
 * finished. */
MUST_CHECK enum status list_add_sheets(const struct list_query *query, struct spreadsheet *workbook,
                                       struct arena *arena, struct error *err);

/* The whole list, as keys. The caller frees `*patients`, even on failure. */
MUST_CHECK enum status list_keys(const struct list_query *query, struct patient_key **patients,
                                 size_t *count, struct error *err);

extern const struct fold fold_list;
#endif
