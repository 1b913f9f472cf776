/* merge.h: making two identities one patient, and unmerging them. Each is one transaction.
 *
 * A merged identity's records move to the survivor with their versions (move.h), and whatever is
 * sent under it later is keyed to the survivor (records/survivors.h). A record keeps the spelling
 * that it came with, ID number and all, and that is how unmerging knows which to take back.
 */
#ifndef INGEST_MERGE_H
#define INGEST_MERGE_H
#include "index/database.h"
#include "ingest/write/outcome.h"

struct merge {
    struct database *db;
    struct write_options options; /* an admin's, with a reason */
    struct patient_key patient;
    struct patient_key into; /* given for a merge; either call leaves the survivor here */

    size_t moved, folded, conflicting; /* as in struct move */
};

/* Repeating a merge changes nothing. ST_NOT_FOUND unless both patients are stored. */
MUST_CHECK enum status merge_patient(struct merge *merge, struct error *err);

/* The identities that had been merged into `patient` go with it. */
MUST_CHECK enum status unmerge_patient(struct merge *merge, struct error *err);
#endif
