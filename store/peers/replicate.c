/* The writer's one more step in a cluster. A transaction's changes go to the memtables at once, so
 * that the next transaction sees them, but to the journal only once their stream has them. So a
 * copy never holds what the fence refused. */
#include <stdlib.h>

#include "store/peers/node.h"

/* The writer holds the gate, which keeps the shard map as it is. */
static struct shard *shard_of(const struct store *store, uint32_t home)
{
    return store->shards[store_shard_at(store, home)];
}

bool replicate_admits(struct txn *txn, uint32_t home)
{
    struct replica *replica = shard_of(txn->store, home)->replica;
    if (txn->role != TXN_OWN || !replica || replica == txn->site)
        return true;
    if (home == HOME_CATALOGUE)
        return peers_is_ready(txn->store);
    if (txn->site || replica->locked_by || !replica_is_owned(replica) ||
        !peers_is_ready(txn->store))
        return false;
    txn->site = replica;
    return true;
}

bool replicate_can_commit(struct txn *txn)
{
    bool has_local = false;
    struct decoder in = decoder_of(buffer_bytes(&txn->changes));
    for (struct change change; txn->role == TXN_OWN && change_decode(&in, &change);) {
        uint32_t home = key_home(change.key);
        has_local |= home == HOME_GLOBAL;
        if (home == HOME_CATALOGUE || !replicate_admits(txn, home))
            return false;
    }
    return !has_local || !txn->site;
}

static size_t note_room(const struct txn *txn, void *note)
{
    return note ? txn->store->notes->room(txn->store, txn->site, note) : 0;
}

size_t replicate_room(const struct txn *txn, void *note)
{
    return txn->store->peers->outgoing_bytes +
           (txn->site ? replica_save_room(txn->site) + note_room(txn, note) : 0);
}

bool replicate_hold(struct txn *txn, void *note)
{
    struct peers *peers = txn->store->peers;
    struct replica *site = txn->site;
    if (!site || txn->role == TXN_COPIED)
        return false;
    peers->outgoing_bytes += txn->changes.len + note_room(txn, note) +
                             (site->outgoing.len ? 0 : replica_save_room(site));
    buffer_add(&site->outgoing, buffer_bytes(&txn->changes));
    if (note)
        txn->store->notes->add(txn->store, site, note);
    site->outgoing_wipes |= txn->wipes;
    return true;
}

static void roll_back(struct store *store, struct shard *shard)
{
    struct memtable *spoilt = shard->active;
    struct memtable *table = memtable_new(shard->first_home, shard->last_home);
    memtable_copy(spoilt, 0, store->synced_seq, shard->first_home, shard->last_home, table);
    table->records = table->synced_records = spoilt->synced_records;
    pthread_mutex_lock(&store->view_lock);
    shard->active = table;
    pthread_mutex_unlock(&store->view_lock);
    memtable_release(spoilt);
}

void replicate_send(struct store *store, struct buffer *accepted, struct buffer *states)
{
    struct peers *peers = store->peers;
    struct append *appends = mem_zeroed(store->shard_count, sizeof *appends);
    size_t *held_lens = mem_zeroed(store->shard_count, sizeof *held_lens);
    size_t count = 0;
    for (size_t i = 0; i < store->shard_count; i++) {
        struct replica *replica = store->shards[i]->replica;
        if (replica)
            replica->was_refused = false;
        if (!replica || !replica->outgoing.len)
            continue;
        held_lens[count] = replica->outgoing.len;
        if (store->notes)
            store->notes->send(store, replica, states);
        appends[count++] = (struct append){.replica = replica,
                                           .changes = buffer_bytes(&replica->outgoing),
                                           .wipes = replica->outgoing_wipes};
    }
    /* The catalogue is never late, since every transaction reads it. */
    if (count)
        peers->hooks->append(appends, count,
                             shard_of(store, HOME_CATALOGUE)->replica->outgoing.len);
    for (struct append *append = appends; append < appends + count; append++) {
        struct replica *replica = append->replica;
        bool is_late = append->late && late_start(append);
        if (append->late && !is_late) {
            peers->hooks->await_late(append);
            peers->hooks->end_late(append, append->accepted);
        }
        replica->was_refused = !append->accepted && !is_late;
        if (append->accepted) {
            size_t held_len = held_lens[append - appends];
            buffer_add(accepted, bytes_at(append->changes.data, held_len));
            buffer_add(states, bytes_skip(append->changes, held_len));
            append->state.wipe_done = replica->state.wipe_done;
            replica_save(replica, &append->state, states);
        } else {
            roll_back(store, shard_of(store, replica->name.first_home));
        }
        buffer_free(&replica->outgoing);
        replica->outgoing_wipes = false;
    }
    if (peers->changed_seq[HOME_CATALOGUE] > store->synced_seq)
        late_hide_all(store);
    peers->outgoing_bytes = 0;
    explicit_bzero(appends, count * sizeof *appends);
    free(appends);
    free(held_lens);
}
