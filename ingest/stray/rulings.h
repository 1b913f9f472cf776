/* rulings.h: what the catalogue settles, for a job that reconciles two copies. */
#ifndef INGEST_STRAY_RULINGS_H
#define INGEST_STRAY_RULINGS_H
#include "ingest/write/slot.h"

/* One job's. Start with `txn` set, and the rest zeroed. */
struct rulings {
    struct txn *txn;
    struct map undone; /* an import's number -> bool */
};

void rulings_free(struct rulings *rulings);

/* Parts `sources` into those that count and those of imports that are undone, or being undone.
 * `*kept` is replaced, and `*undone`, unless NULL, is added to. Both are held by `arena`. */
MUST_CHECK enum status rulings_sift(struct rulings *rulings, struct bytes sources,
                                    struct arena *arena, struct bytes *kept, struct bytes *undone,
                                    struct error *err);

/* The last second whose writes to that patient are erased: INT64_MAX while the patient is, and -1
 * if it never was. */
MUST_CHECK enum status rulings_erased_until(struct txn *txn, const struct patient_key *patient,
                                            int64_t *until_s, struct error *err);

/* Gives the chart's patient the state that it should have. `*changed` says whether it had another.
 * Turn the chart again before reading more of it. */
MUST_CHECK enum status rulings_enforce(struct chart *chart, uint32_t stray_state, bool *changed,
                                       struct error *err);

/* The job stores something that leads to `patient`. If that is erased, it is to be erased again. */
MUST_CHECK enum status rulings_note_trace(struct txn *txn, const struct patient_key *patient,
                                          struct error *err);

/* The patient that a spelling's document stands for now. */
MUST_CHECK enum status rulings_patient(struct chart *chart, size_t spelling,
                                       struct patient_key *patient, struct error *err);

/* Replaces a hospital with the one that it is joined to, if there is one. */
MUST_CHECK enum status rulings_hospital(struct store *store, struct hospital_key *key,
                                        struct error *err);
#endif
