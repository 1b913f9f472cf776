/* txn.h: what a transaction decides with. Only store/ sees inside. */
#ifndef STORE_ENGINE_TXN_H
#define STORE_ENGINE_TXN_H
#include "store/commit.h"
#include "store/engine/state.h"

/* What a transaction of a cluster's writer is. */
enum txn_role {
    TXN_OWN, /* any caller's: it may use one shard that this node owns, and read the catalogue */
    TXN_PROPOSED, /* an owner's, which makes its own checks */
    TXN_COPIED,   /* it changes this node's copy, and no stream */
};

/* Start with `store` and `unsynced` set, and the rest zeroed. */
struct txn {
    struct store *store;
    bool unsynced; /* it is the writer's: see view_new */
    struct view **views;
    size_t view_count, view_capacity;
    struct buffer changes; /* change.h */
    size_t change_count, last_change_at;

    /* In a cluster. */
    enum txn_role role;
    struct replica *site;     /* the writer's: the shard that the transaction depends on */
    bool wipes;               /* the writer's: see replica_entry */
    size_t views_opened;      /* a coordinator's */
    struct buffer homes_read; /* a coordinator's, 4 bytes each */
};

/* Runs `decide`. On ST_OK `changes` holds this transaction's changes, and otherwise none. */
MUST_CHECK enum status txn_decide(struct txn *txn, commit_decide decide, void *context,
                                  struct error *err);

/* Called by `decide`, first. */
void txn_pin(struct txn *txn, struct replica *site, enum txn_role role);

/* txn_view, without counting as a read. */
struct view *txn_find_view(struct txn *txn, uint32_t home);

void txn_close_views(struct txn *txn);
void txn_free(struct txn *txn); /* leaves it usable */
#endif
