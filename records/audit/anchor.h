/* anchor.h: the trail's head as the catalogue last noted it, which shows a trail that was cut. */
#ifndef RECORDS_AUDIT_ANCHOR_H
#define RECORDS_AUDIT_ANCHOR_H
#include "records/audit/link.h"
#include "store/notes.h"

/* It is at most a second behind; in a cluster, some minutes. Zeroed if there is none. */
MUST_CHECK enum status audit_read_anchor(struct store *store, struct audit_head *anchor,
                                         struct error *err);

/* A commit_decide whose context is the head to note. */
MUST_CHECK enum status audit_decide_anchor(void *head, struct txn *txn, struct error *err);

/* Where the next link goes. If links were cut off, going on from the anchor leaves their gap in the
 * chain for good. */
struct audit_head audit_find_head(struct iter *trail, const struct audit_head *anchor);
#endif
