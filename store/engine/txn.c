#include "store/engine/txn.h"

#include <assert.h>
#include <stdlib.h>

#include "store/peers/node.h"
#include "store/peers/remote_view.h"

struct store *txn_store(const struct txn *txn)
{
    return txn->store;
}

void txn_pin(struct txn *txn, struct replica *site, enum txn_role role)
{
    txn->site = site;
    txn->role = role;
}

static struct view *keep(struct txn *txn, struct view *view)
{
    txn->views = mem_grow(txn->views, txn->view_count, &txn->view_capacity, sizeof(struct view *));
    txn->views_opened++;
    return txn->views[txn->view_count++] = view;
}

struct view *txn_find_view(struct txn *txn, uint32_t home)
{
    for (size_t i = txn->view_count; i--;)
        if (view_has_home(txn->views[i], home))
            return txn->views[i];
    struct store *store = txn->store;
    return keep(txn, store->is_clustered && !txn->unsynced ? view_reach(store, home)
                                                           : view_new(store, home, txn->unsynced));
}

struct view *txn_view(struct txn *txn, uint32_t home)
{
    if (txn->store->is_clustered && !txn->unsynced)
        buffer_add_be(&txn->homes_read, home, 4);
    struct view *view = txn_find_view(txn, home);
    if (txn->store->is_clustered && txn->unsynced && !replicate_admits(txn, home))
        error_set(&view->failure, ST_ELSEWHERE, "the transaction spans shards");
    return view;
}

static void list_change(struct txn *txn, const struct change *change)
{
    assert(change->key.len <= KEY_MAX_BYTES && key_home(change->key) != HOME_END);
    txn->last_change_at = txn->changes.len;
    txn->change_count++;
    change_encode(change, &txn->changes);
}

void txn_put(struct txn *txn, struct bytes key, struct bytes value)
{
    list_change(txn, &(struct change){key, value, 0});
}

void txn_delete(struct txn *txn, struct bytes key)
{
    list_change(txn, &(struct change){key, BYTES_NONE, CHANGE_DELETES});
}

void txn_count_record(struct txn *txn, int change)
{
    assert(txn->change_count);
    if (change)
        txn->changes.data[txn->last_change_at] |=
            change > 0 ? CHANGE_ADDS_RECORD : CHANGE_TAKES_RECORD;
}

enum status txn_decide(struct txn *txn, commit_decide decide, void *context, struct error *err)
{
    txn->changes.len = txn->change_count = 0;
    txn->wipes = false;
    txn_pin(txn, NULL, TXN_OWN);
    enum status st = decide(context, txn, err);
    for (size_t i = 0; i < txn->view_count; i++)
        if (view_status(txn->views[i], err) != ST_OK)
            st = err->status;
    if (st != ST_OK) {
        txn->changes.len = txn->change_count = 0;
        txn_close_views(
            txn); /* a failure sticks to its view, so the next transaction needs fresh ones */
    }
    return st;
}

void txn_close_views(struct txn *txn)
{
    while (txn->view_count)
        view_close(txn->views[--txn->view_count]);
}

void txn_free(struct txn *txn)
{
    txn_close_views(txn);
    free(txn->views);
    buffer_free(&txn->changes);
    buffer_free(&txn->homes_read);
    *txn = (struct txn){.store = txn->store, .unsynced = txn->unsynced};
}

enum status commit_dry_run(struct store *store, commit_decide decide, void *context,
                           struct error *err)
{
    struct txn txn = {.store = store};
    enum status st = txn_decide(&txn, decide, context, err);
    txn_free(&txn);
    return st;
}
