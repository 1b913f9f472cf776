/* resource.h: one FHIR resource, through the normaliser. An `entry` is a bundle's, or the resource
 * itself. Threads: any number may read with one sender. */
#ifndef INGEST_FHIR_RESOURCE_H
#define INGEST_FHIR_RESOURCE_H
#include "ingest/fhir/sender.h"

/* If `findings` has errors it is refused, and has neither a patient nor a record. */
struct fhir_content {
    const char *not_kept; /* why it is passed over, in a static line; or NULL */
    bool has_patient;
    bool has_record; /* an Observation's reading, or a Patient's death */
    struct record patient, record;
    struct findings findings;
};

/* Texts are borrowed from the entry and the sender, or held by `arena`. It fails only if the store
 * cannot be read. */
MUST_CHECK enum status fhir_read(const struct fhir_sender *sender, const struct raw *entry,
                                 struct arena *arena, struct fhir_content *content,
                                 struct error *err);
#endif
