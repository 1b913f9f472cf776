/* header.h: finding the header among a sheet's first rows. The normaliser says which cells are
 * headings; this says which rows hold them. */
#ifndef INGEST_READERS_HEADER_H
#define INGEST_READERS_HEADER_H
#include "ingest/readers/row_shape.h"
#include "schema/tabular.h"

enum { HEAD_ROW_LIMIT = 100 };

/* Copies of a sheet's first rows, but for the empty ones. */
struct head {
    struct row_visitor visitor;
    const struct rules *rules;
    struct arena arena;
    struct sheet_row rows[HEAD_ROW_LIMIT];
    struct row_shape shapes[HEAD_ROW_LIMIT];
    size_t count;
    size_t best, best_score; /* the row with the most headings, before the records below it */
    size_t records_below;
    const char *sheet_name; /* or NULL */
};

/* Empties a zeroed or used head; then its visitor fills it. Free its arena afterwards. */
void head_start(struct head *head, const struct rules *rules);

/* Whether the best row has headings enough to be a header. */
bool head_has_header(const struct head *head);

struct header {
    size_t first, last;  /* among the head's rows */
    struct table *table; /* held by the arena */
};

/* Joins the best row with those above and below that are part of the header. The table has at least
 * `least_columns`. */
struct header header_find(const struct head *head, size_t least_columns, struct arena *arena);

/* For a head with no header: its fullest row of words alone above the records, for a person to map.
 * The table is NULL if there is none. */
struct header header_guess(const struct head *head, struct arena *arena);

/* Whether two columns go to the same field, or both to none. */
bool header_columns_agree(const struct table_column *a, const struct table_column *b);
#endif
