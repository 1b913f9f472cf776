/* patient.h: who a patient is. In TABLE_RECORDS these entries lie just before the patient's rows,
 * so one seek reads them all: a state, only if it is unusual, and then the spellings.
 *
 * A spelling is one hospital's way of writing the identity (PART_IDENTITY), sealed. Spellings are
 * numbered from 0 with no gaps, and their text changes only when a merge is undone.
 *
 *     hospital | sources, sized | sealed
 */
#ifndef RECORDS_PATIENT_H
#define RECORDS_PATIENT_H
#include <jansson.h>

#include "base/arena.h"
#include "records/scope.h"
#include "schema/record.h"
#include "store/commit.h"
#include "store/vault.h"

enum { PATIENT_MAX_SPELLINGS = 4096 };

enum patient_state {
    PATIENT_ERASED = 1,     /* nothing else is kept, and new records are refused */
    PATIENT_RESTRICTED = 2, /* kept, but out of every read and report */
    PATIENT_MERGED = 4,     /* its records are another patient's now: records/survivors.h */
};

struct spelling {
    struct hospital_key hospital;
    struct bytes sources; /* those that sent it, as in records/row.h */
    struct bytes sealed;
    struct bytes identity; /* nothing until patient_identity has opened it */
};

/* Every import that sent it was undone. Only the versions that came with it still show it. */
static inline bool spelling_is_withdrawn(const struct spelling *spelling)
{
    return !spelling->sources.len;
}

/* Whether it counts as the patient's, for that caller. */
static inline bool spelling_is_visible(const struct spelling *spelling, const struct scope *scope)
{
    return !spelling_is_withdrawn(spelling) && scope_owns(scope, &spelling->hospital);
}

struct patient {
    struct patient_key key;
    uint32_t state;
    struct spelling *spellings; /* none for a patient who is not stored */
    size_t spelling_count, spelling_capacity;
};

/* The key of the patient whose identity document is in `record`. */
void patient_key_of(struct vault *vault, const struct record *record, struct patient_key *key);

/* A key as the text that users and the catalogue see. The caller owns the handle. */
json_t *patient_handle(const struct patient_key *key);
MUST_CHECK enum status patient_read_handle(const json_t *handle, struct patient_key *key,
                                           struct error *err);

/* Seeks the patient, and leaves `iter` at what follows: its first row, if it has one. Parts are
 * held by `arena`. Damage fails the view. */
void patient_find(struct iter *iter, const struct patient_key *key, struct arena *arena,
                  struct patient *patient);

/* The same without the seek, for a scan whose `iter` has just reached the patient's first entry.
 * With no `arena` it only counts the spellings, and `spellings` is NULL. */
void patient_read(struct iter *iter, const struct patient_key *key, struct arena *arena,
                  struct patient *patient);

/* Opens a spelling, once. `identity` is a PART_IDENTITY, held by `arena`. */
MUST_CHECK enum status patient_identity(struct vault *vault, struct patient *patient,
                                        size_t spelling, struct arena *arena,
                                        struct bytes *identity, struct error *err);

/* Opens it likewise, and adds its fields to `record`. */
MUST_CHECK enum status patient_decode_identity(struct vault *vault, struct patient *patient,
                                               size_t spelling, struct arena *arena,
                                               struct record *record, struct error *err);

/* Stores one more spelling, adds it to `patient`, and returns its number. `identity` and `sources`
 * are borrowed for as long as `patient` is used. */
uint32_t patient_add_spelling(struct txn *txn, struct patient *patient,
                              const struct hospital_key *hospital, struct bytes identity,
                              struct bytes sources, struct arena *arena);

/* Stores `identity`, borrowed in the same way, in place of that spelling's, with its sources as
 * they now are. */
void patient_put_spelling(struct txn *txn, struct patient *patient, size_t spelling,
                          struct bytes identity);

void patient_put_state(struct txn *txn, const struct patient_key *key, uint32_t state);
#endif
