/* A transaction's parts, decided side by side. Each has a transaction of its own, whose changes are
 * added to the transaction's. No memtable changes meanwhile, since the writer is among the workers.
 */
#include "base/thread.h"
#include "store/engine/txn.h"

/* A part takes some ten times as long as starting a thread does. */
enum { PART_ITEMS = 128, FEWEST_PARTS = 4 };

struct commit_parts {
    txn_part decide;
    void *context;
    size_t item_count;
    pthread_mutex_t lock; /* over `whole` */
    struct txn *whole;
};

struct commit_part {
    const struct commit_parts *parts;
    size_t first;
};

static enum status decide_part(void *context, struct txn *txn, struct error *err)
{
    const struct commit_part *part = context;
    const struct commit_parts *parts = part->parts;
    return parts->decide(parts->context, txn, part->first,
                         MIN(part->first + PART_ITEMS, parts->item_count), err);
}

static enum status run_part(void *context, size_t number, size_t worker, struct error *err)
{
    struct commit_parts *parts = context;
    struct txn txn = {.store = parts->whole->store, .unsynced = true};
    (void)worker;
    enum status st =
        txn_decide(&txn, decide_part, &(struct commit_part){parts, number * PART_ITEMS}, err);

    pthread_mutex_lock(&parts->lock);
    buffer_add(&parts->whole->changes, buffer_bytes(&txn.changes));
    parts->whole->change_count += txn.change_count;
    pthread_mutex_unlock(&parts->lock);

    txn_free(&txn);
    return st;
}

enum status txn_decide_parts(struct txn *txn, txn_part decide, void *context, size_t item_count,
                             struct error *err)
{
    /* Bulk transactions already run side by side, and a cluster's writer takes a transaction for
     * each shard. */
    size_t count = howmany(item_count, PART_ITEMS);
    if (!txn->unsynced || txn->store->is_clustered || count < FEWEST_PARTS)
        return decide(context, txn, 0, item_count, err);
    struct commit_parts parts = {decide, context, item_count, PTHREAD_MUTEX_INITIALIZER, txn};
    return thread_share(count, run_part, &parts, err);
}
