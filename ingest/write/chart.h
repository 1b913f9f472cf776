/* chart.h: one patient at a time, open for changes within a transaction.
 *
 * A transaction does not see its own changes, so the chart remembers the spellings that it has
 * added, and a transaction must open each patient, and each slot (slot.h), only once.
 */
#ifndef INGEST_WRITE_CHART_H
#define INGEST_WRITE_CHART_H
#include "base/map.h"
#include "index/upkeep.h"
#include "ingest/write/outcome.h"
#include "records/hierarchy.h"

#define CHART_ERASED "this patient was erased; an admin can lift the erasure"
#define CHART_RESTRICTED "this patient's records are restricted; an admin can lift the restriction"
#define CHART_MERGED "this patient was merged into another meanwhile; send the record again"
#define CHART_TOO_MANY_SPELLINGS \
    "this patient has too many spellings of name, phone and address; send one that is stored"

/* Once a patient has so many spellings, the rest are kept for hospitals that have few. */
enum { CHART_OPEN_SPELLINGS = 1024, CHART_SPELLINGS_ASSURED = 16 };

struct chart {
    struct database *db;
    struct txn *txn;
    struct vault *vault;
    const struct write_options *options; /* borrowed */
    struct upkeep *upkeep;
    const struct hierarchy *hierarchy;
    int64_t now_s;

    struct patient patient;
    struct arena arena; /* lasts until the next patient */

    /* Made only for a patient with many spellings. To uint32_t: from a hospital, how many are its
     * own; and from a hospital and an identity, the number of that spelling if it stands. */
    struct map spellings;
    size_t spellings_mapped;

    struct map joined_slots; /* the patient's that have been loaded, each under its root */

    struct iter *iter;
    struct key passed; /* `iter` is at the first entry after all with this prefix */
    struct buffer value;
};

void chart_open(struct chart *chart, struct database *db, struct txn *txn,
                const struct write_options *options);
void chart_close(struct chart *chart);

/* Reads a patient's state and spellings. Rising order is quickest. */
void chart_turn_to(struct chart *chart, const struct patient_key *patient);

/* The same from a view that is not the transaction's, for a chart that is only read. */
void chart_turn_in(struct chart *chart, struct view *view, const struct patient_key *patient);

/* Puts `iter` at the slot's first row, or at what follows, and gives the slot's prefix in `room`.
 * A reader that then stops just after that prefix may save the next a seek by setting `passed`. */
struct bytes chart_seek(struct chart *chart, const struct rowkey *slot, struct key *room);

/* Why this patient's records may not be written, in a static line; NULL if they may. */
const char *chart_refusal(const struct chart *chart);

/* The number of that hospital's spelling of `identity`, which is stored if it is new, and
 * credited to the chart's source. ST_TOO_LARGE, changing nothing, if the patient has as many as it
 * may, or the hospital has had its share of them. */
MUST_CHECK enum status chart_spelling(struct chart *chart, const struct hospital_key *hospital,
                                      struct bytes identity, uint32_t *spelling, struct error *err);

/* The same for a record that is stored already: credited to `sources`, and with no regard to
 * shares. */
MUST_CHECK enum status chart_spelling_from(struct chart *chart, const struct hospital_key *hospital,
                                           struct bytes identity, struct bytes sources,
                                           uint32_t *spelling, struct error *err);

/* Adds to the sources of a spelling that is open. */
void chart_credit_spelling(struct chart *chart, size_t number, struct bytes sources);

/* Takes an import from the sources of the patient's spellings. */
MUST_CHECK enum status chart_withdraw_spellings(struct chart *chart, uint64_t import,
                                                struct error *err);

/* Replaces an open spelling, which is another person's, with the patient's own document. */
MUST_CHECK enum status chart_forget_spelling(struct chart *chart, uint32_t spelling,
                                             struct error *err);

/* The spelling that a version which still stands goes on with. If its own is withdrawn, that is the
 * first which its sender gave for its hospital, or else its document alone. */
MUST_CHECK enum status chart_standing_spelling(struct chart *chart, const struct row *row,
                                               uint32_t *spelling, struct error *err);

/* Both results are held by the chart's arena. A document is a PART_IDENTITY without name, phone,
 * address or record number. */
MUST_CHECK enum status chart_read_spelling(struct chart *chart, size_t spelling,
                                           struct record *identity, struct error *err);
MUST_CHECK enum status chart_document(struct chart *chart, size_t spelling, struct bytes *document,
                                      struct error *err);

/* Sets WARNING_NAME_DIFFERS where a write has brought a name that is unlike the patient's others.
 * `first_users` has, for each spelling from `first_new`, the outcome of its earliest record. */
MUST_CHECK enum status chart_compare_names(struct chart *chart, size_t first_new,
                                           struct outcome *const *first_users, struct error *err);
#endif
