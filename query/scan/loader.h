/* loader.h: from stored bytes to a row that the caller may see, if it passes the filter.
 * Every plan reads through this, so scope and conditions are each applied in one place.
 *
 * Failure sticks, and makes every call false: check `failure` before acting on a false.
 * Threads: one loader for each.
 */
#ifndef QUERY_SCAN_LOADER_H
#define QUERY_SCAN_LOADER_H
#include "base/budget.h"
#include "query/scan/bounds.h"
#include "records/details.h"

/* Only what is in scope is counted. */
struct scan_tally {
    uint64_t entries, records;
    bool shared;
};

/* Where a row was found: `value` is its entry in `index` or, if that is NULL, its stored row. */
struct found {
    struct rowkey key;
    const struct index *index;
    struct bytes value;
};

struct loader {
    const struct filter *filter;
    struct scan_row row; /* the last that passed */
    struct found found;  /* its index and value, borrowed as the row is; not its key */
    struct scan_tally tally;
    struct error failure;

    struct patient patient;
    bool has_patient, patient_passes, is_shared;
    struct arena patient_arena, scratch;
    struct record identity;
    size_t identity_spelling; /* that `identity` holds */
    bool identity_passes;
    struct view *view; /* that the patient was read from */
    bool has_details;
    struct details details;
    /* Of a survivor: the identity document that every row shows, and a bit for each condition that
     * one of the patient's documents meets for all rows. */
    bool has_document;
    struct record document;
    uint32_t document_passes;
    bool has_birth; /* it is a resident's, so every row has these of it too */
    int64_t sex, birth_date;
    struct hospital_key hospital;
    struct bytes hospital_text;
    struct codec_memo memo;
    uint32_t steps;
};

void loader_start(struct loader *loader, const struct filter *filter);
void loader_finish(struct loader *loader);
enum status loader_status(const struct loader *loader, struct error *err);

/* These two make a patient the current one, and leave `iter` at the first row. False if none of
 * the patient's rows can pass. The second takes the patient that has just been read. */
bool loader_find_patient(struct loader *loader, struct iter *iter, const struct patient_key *key);
bool loader_take_patient(struct loader *loader, struct view *view);

/* Whether a row of the current patient, whose key has passed filter_key, is in scope. */
static inline bool loader_admits(const struct loader *loader, const struct rowkey *key)
{
    return !loader->filter->may_share || loader->is_shared ||
           scope_owns(&loader->filter->scope, &key->hospital);
}

/* Loads a row of the current patient, whose key has passed filter_key. */
bool loader_take_row(struct loader *loader, const struct selection *selection,
                     const struct rowkey *key, struct bytes value, enum stage stage);

/* Loads a row of a series, to show it. It is in scope and not voided, and the loader's row has the
 * key of one of that series. */
bool loader_take_of_series(struct loader *loader, const struct selection *selection,
                           const struct series_row *row);

/* Whether each of the current patient's rows of that selection passes and is shown whole, if its
 * key is in scope. Then its numbers may be read where they are stored. */
bool loader_is_unconditional(const struct loader *loader, const struct selection *selection);

/* False if that row must be loaded after all. */
bool loader_open_numbers(struct loader *loader, const struct selection *selection,
                         struct bytes value, struct scan_numbers *numbers);
void loader_close_numbers(struct loader *loader, const struct scan_numbers *numbers);

/* Loads the current patient's card in place of a row, if the caller sees one. */
bool loader_take_card(struct loader *loader, const struct rowkey *key);

/* False if the entry at `iter`, within the bounds, is enough to tell that its row does not pass. */
bool loader_try_entry(struct loader *loader, const struct bounds *bounds, const struct iter *iter);

/* Loads a row found earlier in the same snapshot. With `records`, an iterator on its shard, it
 * reads the patient and the row, but only if it must. */
bool loader_take_found(struct loader *loader, const struct found *found, struct iter *records,
                       enum stage stage);

/* Loads a row that may have changed or gone since its key was found. */
bool loader_take_key(struct loader *loader, const struct rowkey *key, struct iter *records,
                     enum stage stage);

/* Call it for each step of a loop. False once the request must stop. */
static inline bool loader_step(struct loader *loader)
{
    return loader->failure.status == ST_OK &&
           (loader->steps++ % 64 || allowance_check(&loader->failure) == ST_OK);
}

/* For the loader's own two files. */

/* Returns false. */
__attribute__((cold, noinline)) bool loader_damaged(struct loader *loader, const char *what);

/* Puts the patient's current details (records/details.h) in `record`, which has an identity. */
bool loader_put_details(struct loader *loader, struct record *record);

/* Fills `identity` with the spelling that a record came with or, if that is another hospital's,
 * the caller's latest. False if it does not pass. */
bool loader_choose_identity(struct loader *loader, size_t spelling);
#endif
