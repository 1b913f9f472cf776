/* intake_rows.h: what the intake does with each row that a reader yields. Only intake.c uses it. */
#ifndef INGEST_INTAKE_ROWS_H
#define INGEST_INTAKE_ROWS_H
#include "ingest/intake.h"
#include "ingest/readers/layout.h"
#include "schema/column_fit.h"

struct intake_sheet {
    size_t index;
    bool tabular;
    const struct fhir_sender *fhir; /* NULL unless its rows are FHIR resources */
    bool judged; /* it has been read to its end, so its verdicts and merged cells are known */
    struct sheet_layout layout;
    struct column_fit *fit; /* NULL if there is no table */
    bool *counts_from_1904; /* for each column, or NULL if none does */
    struct intake_table report;
};

struct intake_tally {
    uint64_t records, refused;
    uint64_t passed[PASSED_KIND_COUNT];
    struct evidence evidence;
    /* For each kind of caption: the first row that is one, and the last that it would bear on. */
    uint64_t first_caption[CAPTION_NONE], last_captioned[CAPTION_NONE];
};

struct intake_thread {
    struct row_visitor visitor;
    struct intake_tally tally;

    const struct intake_sink *sink;
    size_t number;
    const struct intake_sheet *sheet;
    struct arena arena; /* for one row */
    struct record record;
    struct findings findings;

    /* In a table with one value to a row: copies of the rows of the record in hand. */
    struct table_cells held[FIELD_LIMIT + 1];
    size_t held_count;
    uint64_t held_number; /* of the first */
    struct arena held_arena;
};

NEVER_NULL struct intake_thread *intake_thread_new(const struct intake_sink *sink, size_t number);
void intake_thread_start(struct intake_thread *thread, const struct intake_sheet *sheet);
/* Delivers what it has held back, once the sheet has ended. */
MUST_CHECK enum status intake_thread_finish(struct intake_thread *thread, struct error *err);
void intake_thread_free(struct intake_thread *thread);
#endif
