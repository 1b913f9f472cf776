/* commit.h: the only way to change a store.
 *
 * A transaction's `decide` reads the store and lists changes. Transactions decide one at a time,
 * and each sees all that came before it, though not its own changes. If it returns ST_OK its
 * changes are stored, all or none, in whatever shards they belong to. Nothing is reported or shown
 * to a reader until they are synced (invariants 1 and 2), and that holds for a transaction that
 * changes nothing too, since its answer may rest on an earlier transaction's.
 *
 * In a cluster all that holds on any node. A transaction that uses one shard of this node's, and
 * only reads the catalogue, is as quick as ever. Any other decides again, perhaps often
 * (cluster/calls), so every `decide` must be repeatable: it sets whatever it gives back, and adds
 * to nothing. If one fails with ST_UNAVAILABLE, its changes may have been stored or not.
 */
#ifndef STORE_COMMIT_H
#define STORE_COMMIT_H
#include "base/budget.h"
#include "base/buffer.h"
#include "store/view.h"

struct txn;

struct store *txn_store(const struct txn *txn);

/* The shard that owns `home`, borrowed until `decide` returns. If reading it fails, so does the
 * transaction, whatever `decide` returns. */
struct view *txn_view(struct txn *txn, uint32_t home);

/* These copy their arguments. Of two changes to one key, the later stands. */
void txn_put(struct txn *txn, struct bytes key, struct bytes value);
void txn_delete(struct txn *txn, struct bytes key);

/* Notes that the change just listed adds a record to its shard's count (+1) or takes one (-1). */
void txn_count_record(struct txn *txn, int change);

/* Other writes wait while it runs, so keep it to milliseconds. It must not call commit_*. */
typedef enum status (*commit_decide)(void *context, struct txn *txn, struct error *err);

/* Decides a transaction's items from `first` up to `end`. */
typedef enum status (*txn_part)(void *context, struct txn *txn, size_t first, size_t end,
                                struct error *err);

/* For a `decide` with many items, whose parts change no key in common. They may be decided on
 * several threads at once, with other transactions, which see what this one sees. Other threads
 * have no current note. */
MUST_CHECK enum status txn_decide_parts(struct txn *txn, txn_part decide, void *context,
                                        size_t item_count, struct error *err);

/* A transaction that is queued for the writer. */
struct commit {
    commit_decide decide;
    /* Called once, on the writer's thread, and may free the transaction. `err` is NULL on success.
     */
    void (*done)(void *context, const struct error *err);
    void *context;
    size_t bytes; /* held while it waits, for the metrics */
    /* If not NULL, is current while it decides, and is stored with its changes (notes.h). */
    void *note;
    const struct allowance *allowance; /* whose it is, or NULL for the server's own */

    /* The writer's own. */
    struct commit *next;
    struct error result;
    struct store *store;
    struct replica *site; /* in a cluster, the one replica that it uses */
    bool spans;           /* it uses several, or another node's, so it needs a coordinator */
    bool is_held_up;      /* it uses a shard whose stream has yet to answer (peers/late.c) */
};

/* Queues `commit`, which must live until its `done`. Callers take turns at the writer, and each
 * one's transactions keep their order. */
void commit_submit(struct store *store, struct commit *commit);

/* Runs a transaction, with this thread's note, and waits until it is durable. */
MUST_CHECK enum status commit_run(struct store *store, commit_decide decide, void *context,
                                  struct error *err);

/* Queues several transactions at once, so that they can share a sync, and waits for all. Each
 * stands or falls alone, and the first failure is returned. Set only `decide`, `context` and
 * `note`; no two may share a note. */
MUST_CHECK enum status commit_run_each(struct store *store, const struct commit *commits,
                                       size_t count, struct error *err);

/* A large transaction calls this first. It waits while the memtables are nearly full, so that they
 * never fill and hold up single writes too. */
void commit_await_room(struct store *store);

/* How many records a bulk transaction should keep to: `most`, or far fewer while single writes are
 * coming, since they wait for it. */
size_t commit_bulk_records(struct store *store, size_t most);

/* As commit_run, for a transaction with very many changes, all expected in the shard that owns
 * `home`. It decides on this thread, beside bulk transactions on other shards, and goes straight to
 * the shard's file. Should a change belong elsewhere, `decide` is called again as an ordinary
 * transaction, so it must be repeatable. */
MUST_CHECK enum status commit_bulk(struct store *store, uint32_t home, commit_decide decide,
                                   void *context, struct error *err);

/* The same, listing the changes in the caller's `room`. A run of transactions that share one saves
 * the system's clearing of fresh memory, which can be a tenth of their time. */
MUST_CHECK enum status commit_bulk_in(struct buffer *room, struct store *store, uint32_t home,
                                      commit_decide decide, void *context, struct error *err);

/* Decides on this thread against what is stored now, and changes nothing. */
MUST_CHECK enum status commit_dry_run(struct store *store, commit_decide decide, void *context,
                                      struct error *err);
#endif
