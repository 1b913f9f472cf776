/* search_terms.h: finding patients by what is sealed, through keyed hashes (invariant 7).
 *
 *     TABLE_TERMS | term 5 | patient | spelling
 *
 * A phone, a record number, and any identifier but a resident's number, which gives the patient's
 * key itself, has one term. A name has one for each character: three bytes from that character,
 * then two from it and the next or, for the last, from the whole name. So one character is found by
 * a prefix, a whole name by one term, and a part by the terms of its pairs.
 * Terms are short and do collide, so a patient found by one is only a candidate.
 */
#ifndef INDEX_SEARCH_TERMS_H
#define INDEX_SEARCH_TERMS_H
#include "base/arena.h"
#include "schema/record.h"
#include "store/keys.h"
#include "store/vault.h"
#include "store/view.h"

enum { LOOKALIKE_BYTES = 18 };

struct search_terms {
    struct bytes *items; /* each a term, or the start of one */
    size_t count;
};

/* A keyed hash of one field's value; for a text, pass its text_search_key. */
void search_hash(struct vault *vault, unsigned field, struct bytes value, struct arena *arena,
                 uint8_t *out, size_t size);

/* Terms that a spelling must have if that field's search key is `key` or, unless `whole`, holds
 * it. There are none if terms cannot tell. They are held by `arena`. */
struct search_terms search_terms_of(struct vault *vault, unsigned field, struct bytes key,
                                    bool whole, struct arena *arena);

/* All the terms of a PART_IDENTITY, each once. */
MUST_CHECK enum status search_terms_of_identity(struct vault *vault, struct bytes identity,
                                                struct arena *arena, struct search_terms *terms,
                                                struct error *err);

/* Whether a patient in the shard may have an identifier that is no resident's number, but has the
 * LOOKALIKE_BYTES of one. If none has, such a number can only be that resident's. */
bool search_terms_have_lookalikes(struct view *view);

struct bytes search_term_key(struct key *key, struct bytes term, const struct patient_key *patient,
                             size_t spelling);
#endif
