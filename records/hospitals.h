/* hospitals.h: a hospital's key from its text, and back.
 *
 * The catalogue has an entry for every text that names a hospital, under that text's keyed hash:
 *
 *     text          always
 *     same_as       an alias's, or a joined hospital's: the text of another entry
 *     join          a joined hospital's (ingest/join.c)
 *     rekeyed       true once a join that re-keyed its records has been undone
 *     code, name    if they were registered
 *     parent        the text of the hospital that it is directly below
 *     former_names  those that it had while it had a parent
 *     last_open_day if it has closed
 *
 * A code or an alias has an entry of its own, and so means one hospital. A name that was given to a
 * hospital with a parent has none, since only siblings' names must differ.
 *
 * Following `same_as` leads past aliases to the hospital that keys what is sent under that text,
 * and past joins to the root, whose text the records show (records/hierarchy.h). Threads: any.
 */
#ifndef RECORDS_HOSPITALS_H
#define RECORDS_HOSPITALS_H
#include <jansson.h>

#include "records/scope.h"

#define HOSPITAL_KIND "hospital"
#define HOSPITAL_REKEYED "rekeyed"

struct hospital {
    struct hospital_key key;     /* the root's */
    struct hospital_key sent_as; /* the same, unless that hospital is joined to another */
    struct bytes text;   /* as records show it; borrowed from the store or, if new, the caller */
    struct bytes issuer; /* for an alias, the text that it was given to; otherwise nothing */
    struct bytes exact;  /* gives all this again in hospitals_resolve; borrowed as `text` is */
    int32_t last_open_day;
    bool is_new; /* not in the catalogue yet */
};

/* `text` is a normalised FIELD_HOSPITAL, and only its own entry is followed. ST_CONFLICT if another
 * hospital has the same key. */
MUST_CHECK enum status hospitals_resolve(struct hierarchy_cache *cache, struct bytes text,
                                         struct hospital *hospital, struct error *err);

enum hospital_use {
    HOSPITAL_TO_SELECT, /* the text that a hospital's records show always means that hospital */
    HOSPITAL_TO_STORE,  /* it does not, if it is another's name too: a guess would misfile data */
};

/* The same, for what a person wrote. That may also be the name of a hospital in `scope`, perhaps
 * after those above it, as in 城关镇/东村. ST_CONFLICT lists the candidates if there are several.
 */
MUST_CHECK enum status hospitals_find(struct hierarchy_cache *cache, const struct scope *scope,
                                      enum hospital_use use, struct bytes text,
                                      struct hospital *hospital, struct error *err);

/* The roots that `scope` covers, in the order of their texts, followed by NULL. */
const struct hospital_entry **hospitals_list(const struct hierarchy *hierarchy,
                                             const struct scope *scope, struct arena *arena);

/* `text` is borrowed until the store is closed. ST_DAMAGED if no hospital has that key. */
MUST_CHECK enum status hospitals_text(struct hierarchy_cache *cache, const struct hospital_key *key,
                                      struct bytes *text, struct error *err);

/* A transaction calls this before it stores a record under the hospital. It enters a new one, and
 * is ST_BUSY for one whose root has become part of another since it was resolved. */
MUST_CHECK enum status hospitals_enter(struct hierarchy_cache *cache, struct txn *txn,
                                       const struct hospital *hospital, struct error *err);

/* For a transaction that changes the register. The caller owns each entry. */
MUST_CHECK enum status hospitals_get_in(struct txn *txn, struct bytes text, json_t **entry,
                                        struct error *err);
MUST_CHECK enum status hospitals_root_in(struct txn *txn, struct bytes text, json_t **root,
                                         struct error *err);
void hospitals_put(struct txn *txn, const json_t *entry);
void hospitals_delete(struct txn *txn, struct bytes text);

/* The key of that text's own entry, whatever it is the same as. */
void hospitals_key(struct store *store, struct bytes text, struct hospital_key *key);
#endif
