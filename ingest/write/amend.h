/* amend.h: correcting, voiding or restoring one stored record, as a new version (invariant 4). */
#ifndef INGEST_WRITE_AMEND_H
#define INGEST_WRITE_AMEND_H
#include "index/database.h"
#include "ingest/write/outcome.h"
#include "store/commit.h"

struct amendment {
    struct database *db;
    struct write_options options; /* with its reason */
    struct rowkey key;
    uint32_t expected_version;        /* a restore may give 0, for whichever is current */
    const struct record *replacement; /* with neither of these, the record is voided */
    uint32_t restored_version;        /* whose values become the current ones again */
    struct record *restored;          /* with that: is given the version's numbers and codes */

    /* Corrected; a duplicate, if it is what is stored already; or a conflict, which changes
     * nothing, when its new patient, hospital or time holds a different record. A record whose
     * key changes is voided and linked to its successor, and `result.key` is the successor's. */
    struct outcome result;
};

/* A commit_decide whose context is the amendment. ST_NOT_FOUND if the caller has no such record,
 * ST_STALE unless `expected_version` is current. */
MUST_CHECK enum status amend_decide(void *context, struct txn *txn, struct error *err);
#endif
