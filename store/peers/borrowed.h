/* borrowed.h: views of shards that other nodes own. The owner holds the real view as a loan, and
 * an iterator here fetches its entries in runs.
 *
 *     CALL_OPEN_VIEWS   purpose 1; to a home for its shard, or to a node for all that it owns
 *                       -> loan 8 | node, sized | for each view: id, first home, last home,
 *                          records, bytes, epoch, frame
 *     CALL_READ_VIEW    home | most bytes, or 0 for the one entry before | key
 *                       -> entries as changes | 1 if there are no more
 *     CALL_CLOSE_VIEWS  loan 8
 */
#ifndef STORE_PEERS_BORROWED_H
#define STORE_PEERS_BORROWED_H
#include "store/peers/peers.h"

enum borrow_purpose {
    BORROW_TO_READ,
    BORROW_TO_COPY, /* for which a shard that is locked, or a node that is not ready, will do */
};

/* Never fails, though the view may have. */
struct view *view_borrow(struct store *store, uint32_t home, enum borrow_purpose purpose);

/* The same, but this node's own if it can be. */
struct view *view_reach(struct store *store, uint32_t home);

MUST_CHECK enum status snapshot_gather(struct store *store, struct snapshot *snapshot,
                                       struct error *err);
void gathered_free(struct gathered *gathered);

/* What a view has in place of a file and memtables. */
struct borrowed {
    struct lender *lender;
    struct shard_facts facts;
};

void borrowed_free(struct borrowed *borrowed);

/* An iterator's run of entries. Each call sets the iterator, and returns its `valid`. */
struct run *run_new(void);
void run_free(struct run *run);
bool run_seek(struct run *run, struct iter *iter, struct bytes key);
bool run_seek_before(struct run *run, struct iter *iter, struct bytes key);
bool run_next(struct run *run, struct iter *iter);
#endif
