/* filter.h: a query with its names resolved, its values read and its caller's scope folded in.
 * It does not change once made, so every shard's part can share it. */
#ifndef QUERY_SCAN_FILTER_H
#define QUERY_SCAN_FILTER_H
#include "query/scan/criterion.h"
#include "records/hierarchy.h"

#define KEY_TIME_LIMIT (((uint64_t)1 << 8 * TIME_BYTES) - 1)

/* What must be loaded for some columns. */
struct needs {
    struct field_set body;
    bool has_body, identity, notes, extra, hospital, age;
};

/* A row is first chosen, by its conditions and its place in the order, and then perhaps shown. */
enum stage { TO_CHOOSE, TO_SHOW, STAGE_COUNT };

/* The query, as it applies to one item. */
struct selection {
    const struct dataset *dataset;
    struct criterion *criteria; /* those that neither the key nor the identity decides */
    size_t criterion_count;
    struct column sort[SCAN_MAX_SORT_COLUMNS]; /* with no field where the item lacks it */
    struct field_set shown;
    struct column *derived; /* shown too: age and expressions */
    size_t derived_count;
    struct needs needs[STAGE_COUNT];
};

struct filter {
    struct database *db;
    struct vault *vault;
    int utc_offset_minutes;
    struct scope scope;
    bool masks;           /* its rows: mask.h */
    bool sees_everywhere; /* no hospital's records are out of scope */
    bool may_share;       /* other hospitals' records are in scope if the patient is the clinic's */
    bool is_empty;        /* the conditions contradict each other, or the scope */
    bool has_merges;      /* the store has, somewhere */
    const struct hierarchy *hierarchy;
    const struct scan_snapshot *snapshot;

    /* What the key decides. Times are as keys hold them, so `newest` is the lower. */
    bool has_patient, has_id;
    struct rowkey id; /* its patient serves for both */
    uint64_t newest, oldest;
    struct hospital_key *hospitals; /* in order; NULL for any */
    size_t hospital_count;

    /* Rows are needed from any hospital, of the patients who have one at `seen_at`. */
    bool reads_patients_whole;
    struct hospital_key *seen_at; /* NULL for anywhere */
    size_t seen_at_count;

    struct criterion *on_identity;
    size_t identity_count;
    bool reads_identities;        /* if not, a scan only counts each patient's spellings */
    struct selection *selections; /* in the order of their items */
    size_t selection_count;
    uint8_t selection_of[DATASET_LIMIT]; /* one more than an item's position there, or 0 */

    enum scan_order order;
    bool with_cards;
    bool shows_patients; /* so its rows have the current details, not those that they came with */
    size_t sort_count;
    bool descending[SCAN_MAX_SORT_COLUMNS];
    bool oldest_first;
};

/* Its parts are held by `arena`. */
MUST_CHECK enum status filter_make(struct database *db, const struct scan_query *query,
                                   struct arena *arena, struct filter *filter, struct error *err);

/* How its values are read. */
struct rules filter_rules(const struct filter *filter);

/* False unless `number` is a resident's. Gives whoever has that resident's records now. */
bool filter_find_resident(const struct filter *filter, struct bytes number, struct arena *arena,
                          struct patient_key *patient);

/* A row that came under a merged identity has the sex and birth date of its survivor's resident
 * number. */
static inline bool filter_may_inherit(const struct filter *filter, const struct field_set *fields)
{
    return filter->has_merges &&
           (field_set_has(fields, FIELD_SEX) || field_set_has(fields, FIELD_BIRTH_DATE));
}

/* Whether a row may show other values in that column than it and its index entries hold. If so,
 * the stored values must play no part in a plan, whose counts would give them away. */
bool filter_may_replace(const struct filter *filter, const struct selection *selection,
                        const struct column *column);

/* Adds what `column` needs. */
void needs_add(struct needs *needs, const struct dataset *dataset, const struct column *column);

/* Whether the index's entries, with the patient's identity, meet `needs`. */
bool needs_covered(const struct needs *needs, const struct index *index);

static inline bool filter_has_hospital(const struct filter *filter,
                                       const struct hospital_key *hospital)
{
    return !filter->hospitals ||
           hospital_keys_include(filter->hospitals, filter->hospital_count, hospital);
}

/* The selection for a row whose key passes, or NULL. The patient is taken on trust. */
static inline const struct selection *filter_key(const struct filter *filter,
                                                 const struct rowkey *key)
{
    uint64_t time = be_get(key->time, TIME_BYTES);
    unsigned item = rowkey_item(key);
    unsigned at = item < DATASET_LIMIT ? filter->selection_of[item] : 0;
    if (time < filter->newest || time > filter->oldest || !at ||
        !filter_has_hospital(filter, &key->hospital) ||
        (filter->has_id && key->ordinal != filter->id.ordinal))
        return NULL;
    return &filter->selections[at - 1];
}
#endif
