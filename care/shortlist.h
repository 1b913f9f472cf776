/* shortlist.h: the first few of a ranked list of patients, and its length, in memory that does not
 * grow with the list. Parts that hold different patients merge. Threads: one at a time. */
#ifndef CARE_SHORTLIST_H
#define CARE_SHORTLIST_H
#include "base/buffer.h"
#include "store/keys.h"

/* Its bytes sort in the order of the list. */
struct placing {
    uint8_t rank[8];
    struct patient_key patient;
};

/* Set the first two, and zero the rest. */
struct shortlist {
    size_t wanted;               /* at least 1 */
    const struct placing *after; /* only those after this are kept; NULL for all. Borrowed */
    uint64_t total;              /* offered, kept or not */
    struct placing *kept;
    size_t count, capacity;
    bool full; /* the first `wanted` are in order, so the last of them is the one to beat */
};

void shortlist_free(struct shortlist *list);
void shortlist_offer(struct shortlist *list, uint64_t rank, const struct patient_key *patient);

/* Leaves in `kept` only the first `wanted`, in order. */
void shortlist_trim(struct shortlist *list);

void shortlist_encode(struct shortlist *list, struct buffer *out);

/* False if `encoded` is malformed. */
MUST_CHECK bool shortlist_merge(struct shortlist *list, struct bytes encoded);
#endif
