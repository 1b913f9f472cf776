/* memtable.h: a shard's changes that are in the journal but not yet in its file, in key order.
 *
 * It is a skip list that only grows. Each change carries the sequence number of its journal frame,
 * and a reader passes over those after its own, so it needs no lock and sees nothing unsynced.
 * Threads: one adds, any number read.
 */
#ifndef STORE_MEMTABLE_H
#define STORE_MEMTABLE_H
#include <stdatomic.h>

#include "base/arena.h"
#include "store/change.h"

struct memtable {
    atomic_uint references;
    struct arena arena;
    struct memtable_node *head;
    atomic_uint height;
    uint64_t random;
    int64_t records; /* what its changes add to the shard's count */

    /* Under the store's view_lock. */
    int64_t synced_records;
    uint64_t frozen_seq; /* once it takes no more: it holds all the shard's changes up to here */
};

struct memtable *memtable_new(void);
struct memtable *memtable_hold(struct memtable *table);
void memtable_release(struct memtable *table);

/* Copies `change`. For any one key, `seq` never falls. */
void memtable_add(struct memtable *table, const struct change *change, uint64_t seq);
bool memtable_is_empty(const struct memtable *table);

/* Adds to `to` the changes of frames after `after_seq`, up to `last_seq`, in a range of homes. */
void memtable_copy(const struct memtable *from, uint64_t after_seq, uint64_t last_seq,
                   uint32_t first_home, uint32_t last_home, struct memtable *to);

/* Yields each key's last change up to `seq`. */
struct memtable_cursor {
    const struct memtable *table;
    uint64_t seq;
    const struct memtable_node *node; /* NULL at the end */
    struct change change;             /* borrowed from the table */
};

void memtable_seek(struct memtable_cursor *cursor, struct bytes key);
void memtable_next(struct memtable_cursor *cursor);

/* The last key below `key` that has any change, whatever its sequence; nothing if none has. */
struct bytes memtable_key_before(const struct memtable *table, struct bytes key);
#endif
