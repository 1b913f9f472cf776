/* segment.h: what lets a search pass over most of the audit trail.
 *
 * A segment is a run of links with some 16,000 entries. It has a Bloom filter of their patients,
 * authors and actions, in parts. A term lies in one part, and keys start with the part, so a search
 * reads about 1 KiB for each segment that holds nothing for it.
 *
 *     TABLE_AUDIT | 1 | end 6           start 8 | earliest time 8 | latest time 8
 *     TABLE_AUDIT | 2 + part | end 6    512 bytes of the filter
 */
#ifndef RECORDS_AUDIT_SEGMENT_H
#define RECORDS_AUDIT_SEGMENT_H
#include "records/audit/search.h"

#define AUDIT_SEGMENT_BYTES (384 * KIB)

struct audit_segment {
    uint64_t start, end; /* positions */
    int64_t earliest_ms, latest_ms;
};

/* The last segment that ends at or before `position`. If there is none it is zeroed. */
bool audit_segment_before(struct iter *iter, uint64_t position, struct audit_segment *segment);

/* False only if no entry of the segment matches. It moves the iterator. */
bool audit_segment_may_match(struct iter *iter, const struct audit_segment *segment,
                             const struct audit_query *query);

/* Stores the segments that fit between the last one and the position `end`. */
MUST_CHECK enum status audit_segments_catch_up(struct store *store, uint64_t end,
                                               struct error *err);

/* Checks every segment against its links, and fails the view if one differs. */
void audit_segments_verify(struct iter *iter);
#endif
