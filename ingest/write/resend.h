/* resend.h: an enrolment or a card that is sent again with other details.
 *
 * A phone or address that is in none of the hospital's care events and cards is a change, and is
 * written as an event that is dated now (details_edit.h). One that is in any is a repeat, so an old
 * roster brings nothing back (invariant 3). A row under another name changes nothing.
 */
#ifndef INGEST_WRITE_RESEND_H
#define INGEST_WRITE_RESEND_H
#include "ingest/write/slot.h"

/* Start with it zeroed, and turn it to each patient of a transaction. */
struct resends {
    const struct sort_item *items; /* the transaction's, from the patient's first */
    size_t item_count;
    struct map sent; /* the patient's values so far; it is filled when first needed */
    int64_t last_ms; /* of the patient's care events in the hospitals that it was filled for */
    struct slot slot;
};

void resends_turn(struct resends *resends, const struct sort_item *items, size_t count);
void resends_close(struct resends *resends);

/* Call it for an entry that is about to be stored or counted as a repeat, with the number of its
 * spelling and, unless it is a card, its slot. ST_TOO_LARGE, changing nothing, if the patient has
 * no room for the change. */
MUST_CHECK enum status resends_note(struct resends *resends, struct chart *chart,
                                    const struct slot *slot, const struct entry *entry,
                                    uint32_t spelling, bool *is_update, struct error *err);
#endif
