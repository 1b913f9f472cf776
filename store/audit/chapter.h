/* chapter.h: what lets a search pass over most of the audit trail.
 *
 * A chapter is a run of links with some 16,000 entries. It has a Bloom filter of their patients,
 * authors and actions, in parts. A term lies in one part, and keys start with the part, so a search
 * reads about 1 KiB for each chapter that holds nothing for it.
 *
 *     TABLE_AUDIT | 1 | end 6           start 8 | earliest time 8 | latest time 8
 *     TABLE_AUDIT | 2 + part | end 6    512 bytes of the filter
 */
#ifndef STORE_AUDIT_CHAPTER_H
#define STORE_AUDIT_CHAPTER_H
#include "store/audit/link.h"

#define AUDIT_CHAPTER_BYTES (384 * KIB)

struct audit_chapter {
    uint64_t start, end; /* positions */
    int64_t earliest_ms, latest_ms;
};

uint64_t audit_term_of_patient(const struct patient_key *patient);
uint64_t audit_term_of_author(uint32_t author);
uint64_t audit_term_of_action(enum audit_action action);
uint64_t audit_term_of_bulk(void);

/* The last chapter that ends at or before `position`. If there is none it is zeroed. */
bool audit_chapter_before(struct iter *iter, uint64_t position, struct audit_chapter *chapter);
bool audit_chapter_may_hold(struct iter *iter, const struct audit_chapter *chapter, uint64_t term);

/* Stores the chapters that fit between `*start` and `end`, and moves the first to the last's end.
 */
MUST_CHECK enum status audit_chapters_catch_up(struct store *store, uint64_t *start, uint64_t end,
                                               struct error *err);

/* Holds every chapter against its links, and fails the view if one differs. */
void audit_chapters_verify(struct view *view);
#endif
