/* halves.h: pressures that are sent as two Observations, one systolic and one diastolic.
 * Threads: any number may complete while none notes. */
#ifndef INGEST_FHIR_HALVES_H
#define INGEST_FHIR_HALVES_H
#include "ingest/fhir/sender.h"

/* Give it every entry of a bundle or an import before any is read. */
void fhir_halves_note(struct fhir_sender *sender, const struct raw *entry, struct arena *scratch);

/* If the Observation, which `values` were read from, is one half of a pressure, adds the other.
 * Both halves then come to the same record, so it is stored once whichever is sent first. */
void fhir_halves_complete(const struct fhir_sender *sender, const struct raw *observation,
                          struct fhir_values *values);
#endif
