/* scan.h: the one way to read records. It plans the query and applies the caller's scope.
 *
 *   - A scope reads its own hospitals' records and spellings, and the other records that
 *     management_shares gives it (records/management.h), under its own spelling and without
 *     `extra`. CAN_READ_SHARED counts only in a query that names the patient.
 *   - An anonymous scope gets rows as mask.h leaves them. `age` is derived for it.
 *   - Joined hospitals are one in every column and condition, though a row's key has the one that
 *     it was sent as. The id of a record that a join folded gives the one shown in its place.
 *   - Voided records and restricted patients are never given.
 *
 * What is out of scope is as if it were not stored: it is in no row, count, figure or error.
 * The patient that a query names, and every row pulled, go into the audit note
 * (records/audit/note.h). In a cluster each node reads its own shards (cluster/scatter/).
 * A call that reads fails as allowance_check does, once the request must stop (base/budget.h).
 * Threads: use a scan from one thread at a time, which may change.
 */
#ifndef QUERY_SCAN_SCAN_H
#define QUERY_SCAN_SCAN_H
#include "index/indexes.h"
#include "records/scope.h"
#include "schema/codec.h"

enum { SCAN_MAX_CONDITIONS = 30, SCAN_MAX_SORT_COLUMNS = 4, SCAN_MAX_CHOICES = 1000 };

/* A blank passes none but SCAN_BLANK. Identifying texts are equal if their search keys are. */
enum scan_operator {
    SCAN_EQUAL, /* for a list of codes, "has"; for a time or a date, "lies in" 2024-03, say */
    SCAN_IN,    /* as SCAN_EQUAL, to any of several values with commas between them */
    SCAN_GT,
    SCAN_GTE,
    SCAN_LT,
    SCAN_LTE,
    SCAN_CONTAINS, /* part of a text, or of any text in a group */
    SCAN_UNDER,    /* of `hospital`: that one, or any below it */
    SCAN_BLANK,    /* "true" or "false" */
};

/* A column is a field, `age`, or a functional index's expression. A value is text as a user would
 * type it. Items that lack the column have no record that passes. */
struct scan_condition {
    struct bytes column;
    enum scan_operator op;
    struct bytes value;
};

enum scan_order {
    SCAN_SORTED,   /* by `sort`, blanks last; then newest first; then by rowkey */
    SCAN_STORED,   /* by rowkey, so patient by patient: the quickest way to pull many rows */
    SCAN_PATIENTS, /* one row for each patient who has a record that passes, by key. It has the
                      current details, and any spelling in scope may pass a condition */
};

/* What the rows are for. Those that are not to be shown must not leave the code that reads them. */
enum scan_use {
    SCAN_TO_SHOW,
    /* A figure or a decision is worked out from them, which must be the same for every caller. So
     * they are not masked, and a scope that only sends readings may look at a patient's. They
     * have the patient's current details (records/details.h). */
    SCAN_TO_DERIVE,
    /* The same, for a count or the order of a list. The scope and any condition on the hospital
     * only say whose rows are needed: those of patients with a record there. All their rows are
     * given, and perhaps other patients' too, so the reader must leave out what is not its own. */
    SCAN_TO_COUNT,
};

/* Every shard at one moment, for scans that must agree with each other, as a join's do. They use
 * it from one thread at a time, and are closed before it is. */
struct scan_snapshot {
    struct snapshot shards;
    const struct index_set *indexes;
    bool lacks_lookalikes; /* is known to (index/search_terms.h), so a join on ID numbers seeks */
    bool is_part;          /* only this node's shards, which it reads for the node that asked */
};

MUST_CHECK enum status scan_snapshot_open(struct database *db, struct scan_snapshot *snapshot,
                                          struct error *err);
void scan_snapshot_close(struct scan_snapshot *snapshot);

/* Zero it, and set the scope. Texts are borrowed until the scan is closed. */
struct scan_query {
    struct scope scope;
    enum scan_use use;
    const struct dataset *item; /* NULL for all; a condition on `item` chooses several */
    bool has_patient, has_id;
    struct patient_key patient;
    struct rowkey id;
    struct scan_condition conditions[SCAN_MAX_CONDITIONS];
    size_t condition_count;

    /* Columns with commas between them; `data` is NULL for every field. Ask for few: an identity
     * must be unsealed, and `hospital` looked up, though its key and the time are always given. */
    struct bytes fields;

    enum scan_order order;
    /* SCAN_PATIENTS also gives those who have only a card (schema/codec.h), which is held to the
     * conditions on identity, sex and birth date. Such a row's key is only the patient's, and it
     * cannot go to scan_render. */
    bool with_cards;
    struct bytes sort;    /* as "-systolic,name"; one that ends with "time" is oldest first */
    uint64_t rows_wanted; /* how many will probably be pulled, for the planner; 0 for all */
    const struct scan_snapshot *snapshot; /* NULL: the scan takes its own */
};

/* ST_BAD_REQUEST if there are too many. */
MUST_CHECK enum status scan_query_where(struct scan_query *query, struct bytes column,
                                        enum scan_operator op, struct bytes value,
                                        struct error *err);

/* Adds a filter as a URL states it: COLUMN, COLUMN.gte and so on, from, to, under, patient or id.
 */
MUST_CHECK enum status scan_query_filter(struct scan_query *query, struct bytes name,
                                         struct bytes value, struct error *err);

/* Differs, but for chance, if the caller, the filters or the order do. */
uint64_t scan_query_digest(const struct scan_query *query);

/* `record` has the item, the time and the wanted fields, and perhaps others that are in scope.
 * Read `age` and expressions with column_value, having found them with indexes_find_column.
 * Everything is borrowed until the next row. */
struct scan_row {
    struct rowkey key;
    uint32_t version;
    struct record record;
};

struct scan;

/* Checks the query, and reads nothing yet. ST_BAD_REQUEST or ST_FORBIDDEN names the column. */
MUST_CHECK enum status scan_open(struct database *db, const struct scan_query *query,
                                 struct scan **scan, struct error *err);
void scan_close(struct scan *scan);

const struct scope *scan_scope(const struct scan *scan);

/* Pulls the next row in order; `*row` is NULL after the last. */
MUST_CHECK enum status scan_next(struct scan *scan, const struct scan_row **row, struct error *err);

/* Passes over that many rows, or all that are left, for less than it costs to pull them. */
MUST_CHECK enum status scan_skip(struct scan *scan, uint64_t count, struct error *err);
bool scan_has_ended(const struct scan *scan); /* a pull or a skip has found no more */

/* Lets go of the snapshot, as a reader must before it waits for a client. The next call takes a new
 * one, and goes on after the last row pulled (invariant 6). */
void scan_pause(struct scan *scan);

/* The sort key of the last row pulled, borrowed until the next call. Positions rise bytewise. One
 * may hold a sealed value, so it leaves the process only through query/output/cursor.h. */
struct bytes scan_position(const struct scan *scan);

/* Makes the next row the first after `position`, which a scan of the same digest gave. With no
 * bytes it starts again. */
void scan_resume(struct scan *scan, struct bytes position);

/* Some of a patient's rows of one hospital and item, newest first. They are in scope, but are not
 * yet decoded or held to the conditions on their fields. More may follow in another series. */
struct scan_series {
    struct rowkey key; /* of the first */
    const struct series_row *rows;
    size_t count; /* at least one */
};

/* The numbers among a row's wanted fields, left in the stored bytes where that is quicker. */
struct scan_numbers {
    const struct record *record; /* NULL if they are in `body` */
    struct body body;
    bool date_only;
};

/* Opens one of its rows, until the next is opened. False if it does not pass. Close it when its
 * numbers have been read, which fails the visit if one was malformed. */
bool scan_numbers_open(struct scan_series *series, const struct series_row *row,
                       struct scan_numbers *numbers);
void scan_numbers_close(struct scan_series *series, const struct scan_numbers *numbers);

static inline struct scan_numbers scan_numbers_of(const struct record *record)
{
    return (struct scan_numbers){.record = record, .date_only = record->date_only};
}

/* Of a field in PART_BODY. */
static inline int64_t scan_number(struct scan_numbers *numbers, unsigned field, int64_t absent)
{
    if (!numbers->record)
        return codec_body_number(&numbers->body, field, absent);
    return record_has(numbers->record, field) ? numbers->record->values[field].number : absent;
}

/* Calls for different workers, each below thread_workers(), run at once, so keep state for each
 * and merge it afterwards. A patient's rows all go to one worker, together, in rowkey order: by
 * hospital, then item, then newest first. An error ends the visit. */
struct scan_visitor {
    enum status (*row)(void *context, size_t worker, const struct scan_row *row, struct error *err);
    /* If not NULL, is called in place of `row`, and opens only the rows that it needs. */
    void (*series)(void *context, size_t worker, struct scan_series *series);
    /* If not NULL, follows the last of those calls for each patient. */
    enum status (*patient_end)(void *context, size_t worker, struct error *err);
    void *context;
};

/* These take in every row, shards in parallel, wherever the pull has got to. Visit only within a
 * fold (fold.h), or in a cluster the entries of other nodes' shards are all brought here. */
MUST_CHECK enum status scan_visit(struct scan *scan, const struct scan_visitor *visitor,
                                  struct error *err);
MUST_CHECK enum status scan_count(struct scan *scan, uint64_t *count, struct error *err);

/* Appends the last row pulled as a JSON object: id, patient, version and the wanted columns. */
void scan_render(const struct scan *scan, enum labels labels, struct buffer *out);

/* Appends what has been read so far and how, as a JSON object:
 * {"method", "indexes", "covered", "entries_read", "records_read"}. */
void scan_explain(const struct scan *scan, struct buffer *out);
#endif
