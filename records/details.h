/* details.h: a patient's current name, phone, address and record number, for one caller.
 *
 * This is the only mention of that rule (docs/patients.md). Nothing is stored for it: each record
 * that stands mentions the details of its spelling as of its time, and an edit is a care event.
 *
 *   1. A record is *inside* if the managing hospital's scope covers it (records/management.h). For
 *      a caller who does not cover that hospital, all of the caller's own records are.
 *      It *was inside* if a claim covered it on its day, and is *unclaimed* if there was no claim
 *      yet. Anyone can date a record that early, so an unclaimed one replaces nothing.
 *   2. A record *counts* if it is any of those, and has no other name than one that the patient
 *      has had.
 *   3. The name is that of the latest rename which is or was inside, or is unclaimed and gives a
 *      name that is used inside. With none, it is the first to arrive.
 *   4. Each other detail is the latest from inside, or else the latest that counts. If the managing
 *      hospital reads every record, one that was inside ranks as one that is.
 *   5. Whatever else would change something is a proposal, until it is dismissed.
 *
 * Only what the caller may read plays any part.
 */
#ifndef RECORDS_DETAILS_H
#define RECORDS_DETAILS_H
#include "records/hierarchy.h"
#include "records/patient.h"
#include "records/row.h"
#include "schema/dataset.h"

/* In the order of their fields, from FIELD_NAME. */
enum detail { DETAIL_NAME, DETAIL_PHONE, DETAIL_ADDRESS, DETAIL_RECORD_NUMBER, DETAIL_COUNT };

enum mention_kind {
    MENTION_CHANGE, /* these three are the care events that edit */
    MENTION_RENAME,
    MENTION_DISMISSAL,
    MENTION_RECORD,
    MENTION_UNDATED, /* a spelling that no record has, such as a card; it is before all others */
};

struct mention {
    enum mention_kind kind;
    struct rowkey key; /* only the hospital, if it is undated */
    int64_t time_ms;
    const struct bytes *values; /* one for each detail */
    uint32_t spelling;
    uint32_t name; /* the first spelling that has the same name, however it was typed */
    bool is_inside, was_inside, is_unclaimed, has_other_name, counts;
};

struct details {
    struct bytes values[DETAIL_COUNT];
    const struct mention *sources[DETAIL_COUNT]; /* NULL for a blank */
    struct mention *mentions;                    /* oldest first */
    size_t count;
    bool is_found; /* the caller has a record or a card of the patient's, who is not withheld */

    /* These are all false for a patient whom only one hospital knows. */
    bool is_managing;          /* the caller covers `manager` */
    bool is_managed_elsewhere; /* it does not */
    bool reads_everywhere;     /* it covers `manager`, which reads other hospitals' records */
    struct hospital_key manager;

    struct vault *vault;
    struct patient_key patient;
};

struct details_reader {
    struct store *store;
    const struct schema *schema;
    const struct hierarchy *hierarchy;
    const struct scope *scope;
};

/* `patient` was read from `view`, with its spellings. The results are held by `arena`. */
MUST_CHECK enum status details_read(const struct details_reader *reader, struct view *view,
                                    struct patient *patient, struct arena *arena,
                                    struct details *details, struct error *err);

/* Makes `values` the record's details. They are borrowed. */
void details_put(const struct bytes values[DETAIL_COUNT], struct record *record);

struct details_proposal {
    struct bytes values[DETAIL_COUNT]; /* those that it would change */
    const struct mention *source;
};

/* Newest first, held by `arena`. No value is proposed twice. */
const struct details_proposal *details_proposals(const struct details *details, struct arena *arena,
                                                 size_t *count);

/* A keyed hash of some details, as a C string, which names them and gives nothing away. */
struct details_tag {
    char text[17];
};
struct details_tag details_tag(const struct details *details,
                               const struct bytes values[DETAIL_COUNT]);

/* Of a row whose head has been decoded. */
enum mention_kind details_kind_of(const struct schema *schema, const struct rowkey *key,
                                  const struct row *row);

/* Makes a care event one that edits. */
MUST_CHECK enum status details_set_event(struct record *event, enum mention_kind kind,
                                         struct error *err);
#endif
