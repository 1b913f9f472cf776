/* write.h: patients' cards, the sender's names for them, and records, stored together.
 * Threads: one at a time. */
#ifndef INGEST_FHIR_WRITE_H
#define INGEST_FHIR_WRITE_H
#include "ingest/fhir/sender.h"
#include "ingest/write/batch.h"

/* Start with `sender` and `batch` set, and the rest zeroed. Records go straight to the batch. */
struct fhir_write {
    const struct fhir_sender *sender;
    struct batch *batch;
    struct fhir_naming *namings;
    size_t naming_count, naming_capacity;
    struct arena arena;
};

void fhir_write_free(struct fhir_write *write); /* the batch too */

/* As batch_add. Its outcome is OUTCOME_CREATED if the caller did not know the patient yet. */
MUST_CHECK enum status fhir_write_card(struct fhir_write *write, const struct fhir_card *card,
                                       uint64_t place, struct error *err);

/* A repeatable commit_decide whose context is the write, and which stores all of it or none. */
MUST_CHECK enum status fhir_write_decide(void *context, struct txn *txn, struct error *err);

/* Stores it and waits. In a cluster that is batch_store and then a job for the names, so a failure
 * may leave a part stored. A repeat is harmless. */
MUST_CHECK enum status fhir_write_store(struct fhir_write *write, struct error *err);

/* The Patients of an import's files, which are all read before any Observation is. */
struct fhir_patient_list {
    struct fhir_sender sender;
    struct fhir_card *cards;
    size_t card_count, card_capacity;
};

/* Takes the entry if it is a sound Patient, or half a pressure. `scratch` is the caller's to reset.
 */
void fhir_patient_list_add(struct fhir_patient_list *patients, const struct raw *entry,
                           struct arena *scratch);

/* Stores them in as many jobs as it takes, leaving out those that the caller may not write. */
MUST_CHECK enum status fhir_patient_list_store(const struct fhir_patient_list *patients,
                                               const struct write_options *options,
                                               struct error *err);
#endif
