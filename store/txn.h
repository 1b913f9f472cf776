/* txn.h: what a job decides with. Only store/ sees inside. */
#ifndef STORE_TXN_H
#define STORE_TXN_H
#include "store/commit.h"
#include "store/state.h"

/* Start with `store` and `unsynced` set, and the rest zeroed. */
struct txn {
    struct store *store;
    bool unsynced; /* it is the writer's: see view_new */
    struct view **views;
    size_t view_count, view_capacity;
    struct buffer changes; /* change.h */
    size_t change_count, last_change_at;
};

/* Runs `decide`. On ST_OK `changes` holds this job's changes, and otherwise none. */
MUST_CHECK enum status txn_decide(struct txn *txn, commit_decide decide, void *context,
                                  struct error *err);

void txn_close_views(struct txn *txn);
void txn_free(struct txn *txn); /* leaves it usable */
#endif
