/* join.h: making two hospitals one (records/hierarchy.h), and parting them again.
 *
 * Either is one change to the catalogue, which every reader and writer heeds at once. A sweep then
 * folds the records that both hospitals hold into one, or unfolds them, and counts for the report.
 * No record changes its key, so no other work can strand one.
 *
 * The entry of the hospital that is joined has "join": {"into", "state", "keeps_keys"}, whose state
 * is joining, joined or undoing. A join without "keeps_keys" re-keyed its records (rekeyed.h).
 * Both are jobs, which resume by themselves. Threads: any.
 */
#ifndef INGEST_JOIN_H
#define INGEST_JOIN_H
#include "ingest/sweep.h"

/* The texts are normalised FIELD_HOSPITALs. */
struct joining {
    struct database *db;
    struct scope scope;
    struct bytes hospital; /* that becomes part of the other, or ceases to be */
    struct bytes into;     /* nothing, to undo its join */
};

/* Returns once the job has ended. The caller owns `report`. */
MUST_CHECK enum status join_run(const struct joining *joining, json_t **report, struct error *err);

/* Resumes the jobs, and finishes any join or undo that has begun and has none. */
void hierarchy_serve(struct database *db);
#endif
