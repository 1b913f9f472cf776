/* sender.h: who sends FHIR resources, and which patient each of its references means.
 * Threads: any number may find while none adds. */
#ifndef INGEST_FHIR_SENDER_H
#define INGEST_FHIR_SENDER_H
#include "index/database.h"
#include "ingest/fhir/elements.h"
#include "records/scope.h"

#define FHIR_NAME_KIND "fhir_name"
#define FHIR_UNSTATED_HOSPITAL "unstated"
#define FHIR_NO_SYSTEM "needs a system, or a hospital to stand for its issuer"

enum {
    FHIR_NAMES_MAX = 9, /* of one Patient: its id, and its first identifiers */
    FHIR_NAME_KEY_BYTES = 16,
    FHIR_NAMESAKES_MAX = 16, /* patients remembered for one name */
};

/* A Patient that has been read. */
struct fhir_card {
    struct bytes encoded; /* by codec_encode_card */
    struct bytes *names;
    size_t name_count;
};

struct fhir_sender {
    struct database *db; /* NULL if only the resources at hand are known */
    struct scope scope;
    struct rules rules;
    struct bytes hospital;
    bool states_hospital;

    struct map at_hand; /* a name or a full URL -> the patient that it means */
    struct map pairs;   /* halves.h: pressures that came as two Observations */
    struct arena arena;
};

/* The hospital is the one that `rules` give a record that has none. */
void fhir_sender_open(struct fhir_sender *sender, struct database *db, const struct scope *scope,
                      const struct rules *rules);
void fhir_sender_close(struct fhir_sender *sender);

/* Makes the full URL, id and identifiers of a Patient's entry mean `patient`, for the resources
 * that came with it. The card is held by the sender. */
struct fhir_card fhir_sender_add(struct fhir_sender *sender, const struct raw *entry,
                                 const struct record *patient);

/* Starts `patient` with what a card holds, whose texts it borrows, and the sender's hospital. */
void fhir_card_open(const struct fhir_sender *sender, struct bytes encoded, struct record *patient);

/* Where the catalogue keeps one of this sender's names. */
void fhir_name_key(const struct fhir_sender *sender, struct bytes name, struct arena *arena,
                   uint8_t key[FHIR_NAME_KEY_BYTES]);

/* Each of these is ST_NOT_FOUND if no patient is meant, and ST_CONFLICT if several are. */

/* The stored patient that Patient/ID, or a bare id, stands for; a handle needs no looking up. */
MUST_CHECK enum status fhir_key_of_reference(const struct fhir_sender *sender,
                                             struct bytes reference, struct arena *arena,
                                             struct patient_key *key, struct error *err);

/* The key that the patient with that system|value has, or would have. */
MUST_CHECK enum status fhir_key_of_token(const struct fhir_sender *sender, struct bytes token,
                                         struct arena *arena, struct patient_key *key,
                                         struct error *err);

/* Starts `patient` with all that the caller's own spellings say, held by `arena`. */
MUST_CHECK enum status fhir_stored_patient(const struct fhir_sender *sender,
                                           const struct patient_key *key, struct arena *arena,
                                           struct record *patient, struct error *err);

/* Adds the identity of an Observation's subject. A device's own patient adds nothing, since the
 * token's rules give it. */
MUST_CHECK enum status fhir_read_subject(const struct fhir_sender *sender,
                                         const struct raw *observation, struct fhir_values *values,
                                         struct error *err);

/* Adds a normalised patient's identity, sex and birth date. */
void fhir_values_add_patient(struct fhir_values *values, const struct record *patient);
#endif
