/* traces.h: what a patient has left outside its own rows.
 *
 * Index and search keys are found by looking at every key, which also finds those of an index that
 * is being dropped. Links are left by a correction of the ID number, and by a merge that was
 * undone.
 */
#ifndef INGEST_PRIVACY_TRACES_H
#define INGEST_PRIVACY_TRACES_H
#include <jansson.h>
#include <stdatomic.h>

#include "index/database.h"
#include "store/commit.h"

/* A merge or a fold; or else a correction, which kept the identity document or did not. */
enum { LINK_MOVE, LINK_SAME_PERSON, LINK_OTHER_PERSON };

struct link {
    struct rowkey from, to;
    uint8_t kind;
    bool left;   /* `from` is void now, because its record went to `to` */
    bool is_cut; /* it leads to the patient, directly or by way of records that left */
};

/* Zero it, and set the patient. */
struct traces {
    struct patient_key patient;
    struct buffer keys; /* each sized */
    struct link *links; /* in the order of `from` */
    size_t link_count, link_capacity;
};

void traces_free(struct traces *traces);

/* Lets this node search its shards, until `give_up` is set. */
void traces_serve(struct store *store, atomic_bool *give_up);

/* Reads the whole store, each shard where it is, holding up no write. The patient must be
 * restricted or erased, so that no more can be made. */
MUST_CHECK enum status traces_find(struct store *store, struct traces *traces, struct error *err);

/* Deletes the keys and cuts the links. Where a record went to the patient, the versions that it
 * left under another are the patient's too, and are blanked. Adds the homes of those others to
 * `homes`. */
MUST_CHECK enum status traces_remove(struct database *db, struct txn *txn,
                                     const struct traces *traces, json_t *homes, struct error *err);
#endif
