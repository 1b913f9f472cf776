/* resumed.h: giving a resumed import the outcomes that it would have had in one run. */
#ifndef INGEST_WRITE_RESUMED_H
#define INGEST_WRITE_RESUMED_H
#include "ingest/write/slot.h"

/* Call it for each of a slot's entries, in order. If the entry made a version in an earlier run,
 * `*kind` becomes what it was then. A repeat that was shown then is shown now. */
MUST_CHECK enum status replay_entry(struct slot *slot, const struct entry *entry,
                                    struct repeat *repeat, enum outcome_kind *kind,
                                    struct error *err);
#endif
