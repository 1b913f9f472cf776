/* intake.h: a file or a request's body, in any format, turned into normalised records.
 *
 *     intake_open, intake_run with a sink, look at the tables, intake_close
 *
 * Every row of the input is given to the sink, as records or refusals, or is counted as passed
 * over. Store nothing until intake_run has returned ST_OK: a fault further on can fail the whole
 * input, and a verdict on a whole column can change what earlier rows mean.
 * Threads: use an intake from one thread; a parallel run calls the sink from several.
 */
#ifndef INGEST_INTAKE_H
#define INGEST_INTAKE_H
#include "ingest/readers/input.h"
#include "schema/tabular.h"

struct format_reader;
struct sheet_layout;

struct intake_options {
    const char *format;   /* csv, tsv, json, ndjson, fhir, xlsx or xls; NULL to go by the content */
    const char *encoding; /* a name that iconv knows; NULL for uchardet's answer */
    const struct rules *rules;
    /* Gains the Patients of FHIR input as it is opened, for the caller to store. With NULL, such
     * input is refused. */
    struct fhir_patient_list *patients;
    /* May be NULL. Takes the place of layout_find, and may give a sheet rules of its own. */
    enum status (*find_layout)(void *context, struct format_reader *reader, size_t sheet,
                               struct arena *arena, struct sheet_layout *layout, struct error *err);
    void *layout_context;
};

/* Why a row that holds no record was passed over. */
enum passed_kind {
    PASSED_EMPTY,
    PASSED_TITLE,  /* above the header, or on a sheet that has none */
    PASSED_HEADER, /* the header again */
    PASSED_TOTAL,
    PASSED_NOTE,     /* a remark or a signature */
    PASSED_PATIENT,  /* a FHIR Patient, who is in the list of patients */
    PASSED_RESOURCE, /* a FHIR resource that is not kept */
    PASSED_DELETED,  /* a row that is marked so */
    PASSED_NO_VISIT, /* a ledger's patient with no visit filled in */
    PASSED_MEASURE, /* in a table with one value to a row, a value that the item has no field for */
    PASSED_KIND_COUNT,
};

/* One for each sheet of a workbook; any other input has exactly one. Held by the intake. */
struct intake_table {
    const char *sheet;    /* NULL outside workbooks */
    const char *format;   /* the name of the one that was read */
    const char *encoding; /* NULL for workbooks */
    char separator;       /* 0 unless the format has one */
    const char *unit;     /* what its places count: "line", "row" or "record" */

    /* Headings, their fields, unknown columns and, after a run, verdicts. NULL for JSON, and for a
     * sheet that is `skipped`. */
    const struct table *columns;
    /* The same; for a skipped sheet, what was made of the row likeliest to be its header, if any.
     */
    const struct table *headings;
    uint64_t header_first, header_last; /* the rows that the header takes up */
    /* NULL, or why the sheet is not read. Any row of it that looks like a record is refused. */
    const char *skipped;

    /* Of the last run. */
    uint64_t records, refused;
    uint64_t passed[PASSED_KIND_COUNT];
};

/* One record, of the several that a row may hold. Borrowed until the sink returns. */
struct intake_row {
    uint64_t place;                  /* unique, above 0 and below 2^52; rises in input order */
    const struct record *record;     /* NULL if the row is refused */
    const struct findings *findings; /* errors if it is refused; warnings either way */
    const struct intake_table *table;
    /* As they were read, for table_resolve_cell. For JSON there is one, whose `text` is the record
     * as it was written, even if that does not parse. */
    const struct raw *cells;
    size_t cell_count;
    bool has_more; /* another record of the same row comes next; `cells` has only this one's */
    const struct table_cells *joined; /* further rows that went into the record */
    size_t joined_count;
    const struct bytes *levels; /* NULL, or its township and village, for ingest/villages.h */
    bool has_titles_village;    /* the village is a title's, and counts only if it exists */
};

struct intake_sink {
    void *context;
    /* With `parallel`, `thread` is below thread_workers(), no two calls run at once with the same
     * one, and each thread's places rise. Without, it is 0 and every call is on the caller's
     * thread.
     */
    bool parallel;
    /* An error ends the run, and is what it returns. */
    enum status (*row)(void *context, size_t thread, const struct intake_row *row,
                       struct error *err);
    /* Forget every row so far: all of them will come again. Called between rows, on the caller's
     * thread, at most once, and never after a run of this intake has returned ST_OK. */
    enum status (*start_over)(void *context, struct error *err);
    /* May be NULL. Called from any thread, one at a time; goes back to 0 after start_over. */
    void (*progress)(void *context, uint64_t done_bytes, uint64_t total_bytes);
};

struct intake;

/* Finds the format, the encoding and each sheet's header. Fails, naming the cause, unless some
 * table can be read. Close `*intake` even then: if only the headers were at fault, it is there to
 * describe its tables, and otherwise NULL. What `input` and the rules point at must outlive the
 * intake. */
MUST_CHECK enum status intake_open(const struct input *input, const struct intake_options *options,
                                   struct intake **intake, struct error *err);
void intake_close(struct intake *intake);

/* Reads every row. It may be run again, for a preview or a rejects file, with the same results. */
MUST_CHECK enum status intake_run(struct intake *intake, const struct intake_sink *sink,
                                  struct error *err);

size_t intake_table_count(const struct intake *intake);
const struct intake_table *intake_table(const struct intake *intake, size_t index);

/* A place is a table's index, the number from 1 that an editor or a spreadsheet shows there, and
 * the record's part of that row (struct table_record). */
enum { INTAKE_NUMBER_BITS = 32, INTAKE_PART_BITS = 10 };

static inline size_t intake_place_table(uint64_t place)
{
    return (size_t)(place >> (INTAKE_NUMBER_BITS + INTAKE_PART_BITS));
}

static inline uint64_t intake_place_number(uint64_t place)
{
    return place >> INTAKE_PART_BITS & (((uint64_t)1 << INTAKE_NUMBER_BITS) - 1);
}

/* The column that dates or names the record; NULL for a row's only visit. */
const struct table_column *intake_place_column(const struct intake *intake, uint64_t place);

/* The heading of the column that gave the record that field, which may be NULL. Empty if no one
 * column did. */
struct bytes intake_field_heading(const struct intake *intake, uint64_t place, const char *field);

/* Appends `line 7`, `record 7` or, in a workbook of several sheets, `sheet "一月" row 7`; and
 * the column, if the row may hold several records. */
void intake_write_place(const struct intake *intake, uint64_t place, struct buffer *out);

const char *intake_passed_name(enum passed_kind kind); /* stable and snake_case */
#endif
