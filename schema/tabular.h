/* tabular.h: the normaliser for rows of cells under a header.
 *
 * Some values can be read only in the light of their whole column: 05/03/2024, an ID number that
 * ends in 000, and 1 as a yes or a no. So rows are read under provisional verdicts:
 *
 *     table = table_bind(...), then table_check(table)
 *     table_normalise each row, every thread with a zeroed `struct evidence` of its own
 *     evidence_merge them into one
 *     if table_judge(table, evidence): discard every result, and normalise each row again
 *
 * The second reading is final. Threads: all but table_judge may run on any number at once.
 */
#ifndef SCHEMA_TABULAR_H
#define SCHEMA_TABULAR_H
#include "schema/normalise.h"

enum { TABLE_COLUMN_LIMIT = 1024, TABLE_LEVEL_COUNT = 2 };

/* The columns that a rejects file adds, which are not read back. */
#define TABLE_REJECTED_ROW "rejected_row"
#define TABLE_REJECTED_REASON "rejected_reason"
#define TABLE_REJECTED_ROW_ZH "退回位置"
#define TABLE_REJECTED_REASON_ZH "退回原因"
/* This one begins the heading of an empty column, and what the table's title said follows it. */
#define TABLE_REJECTED_TITLE "原表标题："
bool table_heading_is_rejected(struct bytes heading); /* any of those five */

enum column_use {
    COLUMN_FIELD,
    COLUMN_UNKNOWN,   /* kept under `extra`, as are the next three */
    COLUMN_AMBIGUOUS, /* the heading has several meanings */
    COLUMN_DOUBLED,   /* another column has a better claim to the same field */
    COLUMN_UNNAMED,   /* the heading is empty; table_judge makes it unknown if it has values */
    COLUMN_IGNORED,   /* added by an export or a rejects file */
};

struct table_column {
    struct bytes heading;
    struct bytes extra_name; /* what it is kept as under `extra`: never empty, and no other's */
    enum column_use use;
    const char *field;       /* for COLUMN_FIELD, as "systolic" or "medications[2].dose" */
    const char *note;        /* NULL, or what a summary should say: a doubt, a unit, a verdict */
    bool is_read_in_context; /* with its row or the title, so a cell cannot be judged alone */
    const struct mapped_column *mapped; /* NULL unless the rules' mapping names it */
};

/* Whether a summary should name the column as one whose values go under `extra`. */
static inline bool table_column_is_unknown(const struct table_column *column)
{
    return column->use == COLUMN_UNKNOWN || column->use == COLUMN_AMBIGUOUS ||
           column->use == COLUMN_DOUBLED;
}

struct table {
    struct table_column *columns;
    size_t column_count;
    size_t field_count;       /* of columns that are COLUMN_FIELD */
    const char *title;        /* what its title said that bears on reading it; may be empty */
    bool has_one_value_a_row; /* its rows go through table_join, and not table_split */
    struct table_plan *plan;
};

struct evidence {
    uint16_t seen[TABLE_COLUMN_LIMIT];
};

/* A heading is a cell's `text`. Under a two-row header, `text` is the lower row's cell and `name`
 * the upper one's, repeated across a merge; either may be empty. */

/* How many of the cells are headings of the rules' item, or else of the item that they suit best.
 * A title or a row of data scores 0 or 1. */
size_t table_score_header(const struct rules *rules, const struct raw *cells, size_t count);

/* The table is held by the arena, and copies the headings and `*rules` but not what that points at.
 */
NEVER_NULL struct table *table_bind(const struct rules *rules, const struct raw *headings,
                                    size_t count, struct arena *arena);

/* The same, under a title. That has a line for each cell above the header, and for the sheet's
 * name. It may give the year of the dates, and say what the rows are. */
NEVER_NULL struct table *table_bind_titled(const struct rules *rules, struct bytes title,
                                           const struct raw *headings, size_t count,
                                           struct arena *arena);

/* ST_BAD_REQUEST if a required column is missing, if there are too many columns, or if it is
 * unclear what the table or a column holds. */
MUST_CHECK enum status table_check(const struct table *table, struct error *err);

/* What a line of text among the rows would change for those below it, were it their title. */
enum table_caption { CAPTION_OTHER_EVENT, CAPTION_OTHER_YEAR, CAPTION_NONE };
enum table_caption table_read_caption(const struct table *table, struct bytes text,
                                      struct arena *arena);

/* As normalise_object. A short row's last cells are empty; a row with a value beyond the last
 * column is refused, since its cells may have slipped. */
MUST_CHECK bool table_normalise(const struct table *table, const struct raw *cells, size_t count,
                                struct evidence *evidence, struct arena *arena,
                                struct record *record, struct findings *findings);

/* One of the records in a row, not yet normalised. Held by the arena, or borrowed from the row. */
struct table_record {
    /* 0 for a row's only visit; otherwise the column that dates or names it, counted from 1. */
    unsigned part;
    const struct raw *cells; /* the row's, with those of other records left empty */
    struct raw *written;     /* the same, with all that a rejects file needs to give it again */
    size_t cell_count;
    struct bytes levels[TABLE_LEVEL_COUNT]; /* a township and a village below its hospital */
    bool has_titles_village;                /* which no cell names, so it may be no village */

    const struct binding *binding;
    const char *event;
    struct given_value *given;
    size_t given_count;
    struct finding fault, doubt; /* an error and a warning, if they have codes */
};

struct table_row {
    struct table_record *records; /* in the order of their parts */
    size_t count;
    bool is_deleted;      /* it is marked so, and has none */
    bool has_titles_year; /* in some date that has none of its own */
};

/* Whether table_normalise will do for the row. If not, split it and normalise each record. */
bool table_row_is_plain(const struct table *table, const struct raw *cells, size_t count,
                        struct arena *arena);
struct table_row table_split(const struct table *table, const struct raw *cells, size_t count,
                             struct evidence *evidence, struct arena *arena);
MUST_CHECK bool table_normalise_record(const struct table *table, const struct table_record *part,
                                       struct evidence *evidence, struct arena *arena,
                                       struct record *record, struct findings *findings);

/* The column that gives a finding's field to that part of a row; NULL if none or several do. */
const struct table_column *table_column_giving(const struct table *table, unsigned part,
                                               const char *field);

struct table_cells {
    const struct raw *cells;
    size_t count;
};

/* For a table with one value to a row: whether the item has a field for the row's value; whether
 * rows[count] is of one record with those before it; and that record. */
bool table_keeps_measure(const struct table *table, const struct table_cells *row,
                         struct arena *arena);
bool table_row_continues(const struct table *table, const struct table_cells *rows, size_t count,
                         struct arena *arena);
struct table_record table_join(const struct table *table, const struct table_cells *rows,
                               size_t count, struct arena *arena);

void evidence_merge(struct evidence *into, const struct evidence *from);

/* Settles the verdicts and notes them in the columns. True if they change how some row is read. */
bool table_judge(struct table *table, const struct evidence *evidence);

/* A cell of a refused row, written so that it means the same away from the rest of its column.
 * Call it after table_judge. Borrowed from the cell, static, or held by the arena. */
struct bytes table_resolve_cell(const struct table *table, size_t column, const struct raw *cell,
                                struct arena *arena);
#endif
