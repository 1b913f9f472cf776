/* hospitals.h: a hospital's key from its text, and back. Threads: any. */
#ifndef STORE_HOSPITALS_H
#define STORE_HOSPITALS_H
#include "store/commit.h"

struct hospital {
    struct hospital_key key;
    struct bytes text; /* as records show it; borrowed from the store or, if new, the caller */
    bool is_new;       /* not in the catalogue yet */
};

/* `text` is a normalised FIELD_HOSPITAL. ST_CONFLICT if another hospital has the same key. */
MUST_CHECK enum status hospitals_resolve(struct store *store, struct bytes text,
                                         struct hospital *hospital, struct error *err);

/* `text` is borrowed until the store is closed. ST_DAMAGED if no hospital has that key. */
MUST_CHECK enum status hospitals_text(struct store *store, const struct hospital_key *key,
                                      struct bytes *text, struct error *err);

/* Enters a new hospital, unless an earlier job has. No record may be stored under it sooner. */
MUST_CHECK enum status hospitals_enter(struct txn *txn, const struct hospital *hospital,
                                       struct error *err);

/* The store's own: what it remembers of the catalogue's hospitals. */
struct hospitals *hospitals_new(void);
void hospitals_free(struct hospitals *hospitals);
#endif
