/* hospitals.h: a hospital's key from its text, and back.
 *
 * The catalogue has an entry for every text that names a hospital, under that text's keyed hash:
 *
 *     text          always
 *     same_as       an alias's, or a joined hospital's: the text of another entry
 *     join          a joined hospital's (ingest/join.c)
 *     rekeyed       true once a join that re-keyed its records has been undone
 *     code, name    if they were registered
 *
 * Following `same_as` leads past aliases to the hospital that keys what is sent under that text,
 * and past joins to the root, whose text the records show (records/joins.h). Threads: any.
 */
#ifndef STORE_HOSPITALS_H
#define STORE_HOSPITALS_H
#include <jansson.h>

#include "store/commit.h"

#define HOSPITAL_KIND "hospital"
#define HOSPITAL_REKEYED "rekeyed"

struct hospital {
    struct hospital_key key;     /* the root's */
    struct hospital_key sent_as; /* the same, unless that hospital is joined to another */
    struct bytes text;   /* as records show it; borrowed from the store or, if new, the caller */
    struct bytes issuer; /* for an alias, the text that it was given to; otherwise nothing */
    bool is_new;         /* not in the catalogue yet */
};

/* `text` is a normalised FIELD_HOSPITAL. ST_CONFLICT if another hospital has the same key. */
MUST_CHECK enum status hospitals_resolve(struct store *store, struct bytes text,
                                         struct hospital *hospital, struct error *err);

/* `text` is borrowed until the store is closed. ST_DAMAGED if no hospital has that key. */
MUST_CHECK enum status hospitals_text(struct store *store, const struct hospital_key *key,
                                      struct bytes *text, struct error *err);

/* A job calls this before it stores a record under the hospital. It enters a new one, and is
 * ST_BUSY for one whose root has become part of another since it was resolved. */
MUST_CHECK enum status hospitals_enter(struct txn *txn, const struct hospital *hospital,
                                       struct error *err);

/* For a job that changes the register. The caller owns each entry. */
MUST_CHECK enum status hospitals_get_in(struct txn *txn, struct bytes text, json_t **entry,
                                        struct error *err);
MUST_CHECK enum status hospitals_root_in(struct txn *txn, struct bytes text, json_t **root,
                                         struct error *err);
void hospitals_put(struct txn *txn, const json_t *entry);
void hospitals_delete(struct txn *txn, struct bytes text);

/* The key of that text's own entry, whatever it is the same as. */
void hospitals_key(struct store *store, struct bytes text, struct hospital_key *key);

/* The store's own: what it remembers of the catalogue's hospitals. */
struct hospitals *hospitals_new(void);
MUST_CHECK enum status hospitals_watch(struct store *store, struct error *err);
void hospitals_free(struct hospitals *hospitals);
#endif
