/* erase.h: erasing a patient, down to the bytes. README.md, beside this file, lists the steps.
 * Threads: any. Two may finish the same erasure at once, as when a node is wrongly thought dead. */
#ifndef INGEST_PRIVACY_ERASE_H
#define INGEST_PRIVACY_ERASE_H
#include <stdatomic.h>

#include "ingest/privacy/withheld.h"

/* Hides the patient and the identities merged into it, whose handles it adds to `merged`, and
 * enters each as erasing. ST_NOT_FOUND unless the patient is stored or erased. */
MUST_CHECK enum status erase_begin(struct withholding *withholding, json_t *merged,
                                   struct error *err);

/* The keys of all who are erasing, one after another. */
MUST_CHECK enum status erase_list_unfinished(struct store *store, struct buffer *patients,
                                             struct error *err);

MUST_CHECK enum status erase_is_unfinished(struct store *store, const struct patient_key *patient,
                                           bool *is_unfinished, struct error *err);

/* Removes all that is stored of one of them, then rewrites each file that held any of it. */
MUST_CHECK enum status erase_finish(struct database *db, const struct patient_key *patient,
                                    const atomic_bool *give_up, struct error *err);
#endif
