/* copies.h: a record that several joined hospitals have each sent.
 *
 * One hospital's is shown, and each of the others has a copy that is folded into it (move.h), to
 * have back when they are unjoined. A correction or a void is made to the copies too. Outside a
 * joined slot a record has no copies, and these calls change it alone.
 */
#ifndef INGEST_WRITE_COPIES_H
#define INGEST_WRITE_COPIES_H
#include "ingest/write/slot.h"

/* Lists `shown` and then its copies, in the slot's arena, ending with NULL. */
MUST_CHECK enum status copies_list(struct slot *slot, struct slot_record *shown,
                                   struct slot_record ***list, struct error *err);

/* Appends the entry to `shown` and its copies, each with a spelling of its own hospital. */
MUST_CHECK enum status copies_correct(struct slot *slot, struct slot_record *shown,
                                      const struct entry *entry, struct error *err);

/* Sees that the entry's hospital has a record with its values, which `*shown` has or had, and
 * credits that to the chart's source. Ties may move, and `*shown` follows. `own` may be NULL. */
MUST_CHECK enum status copies_add(struct slot *slot, struct slot_record **shown,
                                  const struct entry *entry, struct rowkey *own, struct error *err);
#endif
