/* table_plan.h: what each column of a bound table feeds. Private to schema/. */
#ifndef SCHEMA_TABLE_PLAN_H
#define SCHEMA_TABLE_PLAN_H
#include "schema/record_draft.h"
#include "schema/sheet_words.h"
#include "schema/tabular.h"

enum { TABLE_VISIT_LIMIT = 64 };
#define NO_VISIT SIZE_MAX

/* The columns as one item reads them. A source of no kind goes to `extra`. */
struct binding {
    const struct dataset *dataset;
    struct value_source *sources;
    const struct field **default_fields; /* one for each default; NULL where the item lacks it */
};

/* Which of a row's records a column is for. */
enum purpose {
    PURPOSE_UNKNOWN, /* the visits' `extra`, or the events' in a row with no visit */
    PURPOSE_PATIENT, /* all of them */
    PURPOSE_VISIT,   /* one visit, or every visit if the column is no one's own */
    PURPOSE_MEASURE, /* with the next two, a table that has one value to a row */
    PURPOSE_VALUE,
    PURPOSE_UNIT,
    PURPOSE_TOWNSHIP,
    PURPOSE_VILLAGE,
    PURPOSE_EVENT_DATE,
    PURPOSE_END_DATE, /* of whichever event the next three name */
    PURPOSE_FLAG,
    PURPOSE_STATUS,
    PURPOSE_REMARK, /* as a status, but it may hold any other text too */
};

struct column_plan {
    enum purpose purpose;
    const char *meaning;        /* in sheets.json: of a date or a flag, its event */
    struct raw heading;         /* without the period of its visit */
    struct value_source source; /* as the table's item reads it alone; or as a date or a flag */
    size_t visit;               /* whose own it is, or NO_VISIT */
    bool says_valid;            /* a flag for deleted rows, which are those that say no */
    bool dates_first_visit;     /* an enrolment's date, which is also that of an undated visit */
};

/* One group of columns that gives a record of the table's item. */
struct visit_plan {
    struct sheet_period period;
    size_t time_column;
};

struct table_plan {
    struct rules rules;
    struct arena *arena;
    /* Each visit's and then the events'; or the default item's, then the others if a column names
     * the item. */
    struct binding *bindings;
    size_t binding_count, default_count;
    size_t item_column; /* SIZE_MAX if there is none */
    size_t headings_given;
    const struct dataset *better_item; /* if none was stated, one that suits the table better */

    const struct dataset *item; /* of its visits */
    struct sheet_title title;
    struct bytes village; /* that a roster's title names, if no column does */
    struct column_plan *columns;
    struct visit_plan visits[TABLE_VISIT_LIMIT];
    size_t visit_count;
    bool has_events, has_enrolments;
    const struct binding *enrolment, *ending; /* if it has events */
    bool has_lent_time; /* its date's heading means that only in this kind of table */
    bool is_plain;      /* a row is one visit, unless its date or a watched cell says otherwise */
    size_t *watched, watched_count; /* the columns that may tell how to read a row */
    size_t *details, detail_count;  /* those of the patient's name, phone and address */
    struct error problem;           /* what the table leaves unclear */
};

/* A value that a record gets from elsewhere than its own column. */
struct given_value {
    struct value_source source;
    struct raw value;
    size_t column; /* that takes its evidence */
};

/* table_shape.c: fills in the plan's columns and visits. */
void table_find_shape(struct table *table, const struct dataset *item, const struct raw *headings,
                      bool item_is_stated);

/* The first column with that purpose, or SIZE_MAX. */
size_t table_column_for(const struct table *table, enum purpose purpose);
#endif
