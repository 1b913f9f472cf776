/* notes.h: the hook through which a higher layer has its own notes committed with each transaction.
 *
 * A note is opaque here. It goes with a transaction (commit.h), is the thread's current note
 * while that transaction decides, and is given back to the hook if the transaction changes
 * something. The hook turns a group's notes into one change, which is synced in the same journal
 * frame as the transactions' own. The audit trail is kept in this way.
 */
#ifndef STORE_NOTES_H
#define STORE_NOTES_H
#include "store/commit.h"

/* The hook's documents in the catalogue, which may use part of the room reserved for a full disk.
 */
#define NOTES_KIND "audit"

struct replica;

struct note_hook {
    /* Makes `note`, which may be NULL, this thread's current one. Returns the one that was. */
    void *(*switch_to)(void *note);
    /* The note's count of stored items, which the writer takes back if the transaction fails. */
    uint64_t *(*item_count)(void *note);

    /* These four are called on the writer's thread. A transaction claims `room` in the journal with
     * its changes, so that `add` and `end_group` cannot fail for want of it. `replica` is NULL
     * unless the transaction's changes go to that replica's stream first. Without one, `note` may
     * be NULL too. */
    void (*begin_group)(struct store *store);
    size_t (*room)(struct store *store, const struct replica *replica, void *note);
    void (*add)(struct store *store, const struct replica *replica, void *note);
    void (*end_group)(struct store *store);

    /* Stores whatever is waiting in memory, for a backup to hold. */
    enum status (*flush)(struct store *store, struct error *err);
    /* store_close calls the first while the writer still runs, and the second after it. */
    void (*stop)(struct store *store);
    void (*release)(struct store *store);

    /* In a cluster. The first appends the replica's notes to its outgoing changes, and to `local`
     * the changes for this node alone. The second is given what the shard's last owner appended. */
    void (*send)(struct store *store, struct replica *replica, struct buffer *local);
    enum status (*take_over)(struct store *store, struct bytes last_sent, struct error *err);
};

/* Set it once, before any other thread uses the store. A store without one takes no notes. */
void notes_set_hook(struct store *store, const struct note_hook *hook, void *context);
void *notes_context(const struct store *store);

void *note_switch(const struct store *store, void *note);
void *note_current(const struct store *store);

/* For begin_group: claims room in the journal for notes that came with no transaction. They may use
 * most of the reserve or, if `is_urgent`, all of it. */
bool notes_claim_room(struct store *store, size_t bytes, bool is_urgent);

/* For end_group: adds a change to the group's frame. It fails only if no room was claimed. */
bool notes_put(struct store *store, struct bytes key, struct bytes value);
#endif
