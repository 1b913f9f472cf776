/* A job's parts, decided side by side. Each has a transaction and an audit note of its own, which
 * are added to the job's. No memtable changes meanwhile, since the writer is among the workers. */
#include "base/thread.h"
#include "store/audit/note.h"
#include "store/engine/txn.h"

/* A part takes some ten times as long as starting a thread does. */
enum { PART_ITEMS = 128, FEWEST_PARTS = 4 };

struct parting {
    txn_part decide;
    void *context;
    size_t item_count;
    pthread_mutex_t lock; /* over these two */
    struct txn *whole;
    struct audit_note *note;
};

struct part {
    const struct parting *parting;
    size_t first;
};

static enum status decide_part(void *context, struct txn *txn, struct error *err)
{
    const struct part *part = context;
    const struct parting *parting = part->parting;
    return parting->decide(parting->context, txn, part->first,
                           MIN(part->first + PART_ITEMS, parting->item_count), err);
}

static enum status run_part(void *context, size_t number, size_t worker, struct error *err)
{
    struct parting *parting = context;
    struct txn txn = {.store = parting->whole->store, .unsynced = true};
    struct audit_note note = {0};
    (void)worker;
    struct audit_note *outer = audit_note_switch(&note);
    enum status st =
        txn_decide(&txn, decide_part, &(struct part){parting, number * PART_ITEMS}, err);

    pthread_mutex_lock(&parting->lock);
    buffer_add(&parting->whole->changes, buffer_bytes(&txn.changes));
    parting->whole->change_count += txn.change_count;
    audit_note_switch(parting->note);
    audit_note_absorb(&note);
    pthread_mutex_unlock(&parting->lock);

    audit_note_switch(outer);
    audit_note_free(&note);
    txn_free(&txn);
    return st;
}

enum status txn_decide_parts(struct txn *txn, txn_part decide, void *context, size_t item_count,
                             struct error *err)
{
    /* Bulk jobs already run side by side, and a cluster's writer takes a job for each shard. */
    size_t count = howmany(item_count, PART_ITEMS);
    if (!txn->unsynced || txn->store->is_clustered || count < FEWEST_PARTS)
        return decide(context, txn, 0, item_count, err);
    struct parting parting = {
        decide, context, item_count, PTHREAD_MUTEX_INITIALIZER, txn, audit_note_current()};
    return thread_share(count, run_part, &parting, err);
}
