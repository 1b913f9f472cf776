/* ledger.h: the rows that an import rejected, taken in any order and given back in the order of
 * their places. What does not fit in a few megabytes waits, as sorted runs, in a scratch file. It
 * holds no value of a patient's. Threads: one at a time. */
#ifndef INGEST_IMPORT_LEDGER_H
#define INGEST_IMPORT_LEDGER_H
#include "base/error.h"
#include "ingest/outcome.h"

struct rejection {
    uint64_t place;
    uint64_t other_place; /* as in an outcome */
    uint64_t reason;      /* the caller's */
};

struct ledger *ledger_new(const char *scratch_folder);
void ledger_free(struct ledger *ledger);

MUST_CHECK enum status ledger_add(struct ledger *ledger, struct rejection rejection,
                                  struct error *err);

/* Once this has been called, nothing more may be added. After the last, `place` is PLACE_NONE. */
MUST_CHECK enum status ledger_next(struct ledger *ledger, struct rejection *rejection,
                                   struct error *err);
#endif
