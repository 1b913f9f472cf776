/* move.h: giving records another key, as merging two patients does, and taking them back.
 *
 * A version *stands* while it has a source. Every version that stands goes with its record, voids
 * included, so whatever is sent again under the new key is still a duplicate (invariant 3), and an
 * import can still be undone. The old key is left with a ROW_MOVED void that links to the new one,
 * and nothing stands there. Moving a record back restores its old id.
 *
 * A record that arrives where its values already are is *folded*: its versions stand beneath a
 * ROW_MOVED void that links to its twin. It comes back if the twin goes, or leaves the slot because
 * their hospitals are unjoined.
 */
#ifndef INGEST_WRITE_MOVE_H
#define INGEST_WRITE_MOVE_H
#include "ingest/write/slot.h"

/* The slots are loaded, of one chart or of two, and the caller stores them. The voids left
 * behind take their chart's reason. */
struct move {
    struct slot *from, *to;
    const bool *chosen;    /* for each record of `from`; NULL in a merge, which takes all */
    struct bytes identity; /* a PART_IDENTITY for every version; nothing to keep each one's own */
    const struct hospital_key *hospital; /* for every record; NULL to keep each one's own */
    uint32_t flags;                      /* ROW_BY_UNDO if this takes a move back; otherwise 0 */

    /* Counts of the records that were not voided. */
    size_t moved, folded;
    size_t conflicting; /* of those moved: a different record was there, and both are kept */
};

MUST_CHECK enum status move_records(struct move *move, struct error *err);

/* Where a record was moved to, borrowed; NULL if it is still here. */
const struct rowkey *move_destination(const struct rowkey *key, const struct row *current);

/* The key that a version was moved or corrected from, borrowed; NULL if there is none. */
const struct rowkey *move_origin(const struct row *row);

/* The latest version that stands; NULL if none does. */
const struct row *slot_record_standing(const struct slot_record *record);

/* Makes the record's current version what slot_record_standing gives, by appending a copy of it or
 * a void, which gets `flags`. */
MUST_CHECK enum status slot_record_restore(struct slot *slot, struct slot_record *record,
                                           uint32_t flags, struct error *err);

/* Leaves the void of a record whose versions have been copied to `destination`. */
void slot_record_depart(struct slot *slot, struct slot_record *record, struct rowkey destination,
                        uint32_t flags);

bool slot_record_is_folded(const struct slot *slot, const struct slot_record *record);
void slot_record_fold(struct slot *slot, struct slot_record *record,
                      const struct slot_record *twin);

/* NULL unless the record has values: it is live, or would be if it were not folded. */
const struct row *slot_record_values(const struct slot_record *record);

/* Whether a version of the record that stands has the entry's values. */
MUST_CHECK enum status slot_record_ever_held(struct slot *slot, const struct slot_record *record,
                                             const struct entry *entry, bool *held,
                                             struct error *err);

/* Brings back each folded record whose twin has gone, unless another can take that one's place. */
MUST_CHECK enum status slot_unfold(struct slot *slot, uint32_t flags, struct error *err);
#endif
