/* memtable.h: a shard's changes that are in the journal but not yet in its file, in key order.
 *
 * It is made of skip lists that only grow. Patients' keys are random, so each step of a search
 * misses the cache. To keep searches short, rows have a list for each home, and index entries one
 * for each hospital. Each change carries the sequence number of its journal frame, and a reader
 * passes over those after its own, so it needs no lock and sees nothing unsynced.
 * Threads: one adds, any number read.
 */
#ifndef STORE_ENGINE_MEMTABLE_H
#define STORE_ENGINE_MEMTABLE_H
#include <stdatomic.h>

#include "base/arena.h"
#include "store/engine/change.h"

enum { MEMTABLE_ROW_LISTS = 4096 + 64, MEMTABLE_LISTS = MEMTABLE_ROW_LISTS + 1024 };

struct memtable {
    atomic_uint references;
    struct arena arena;
    uint32_t first_home;
    unsigned home_shift; /* a large shard has several homes to a list */
    atomic_bool has_changes;
    uint64_t random;
    int64_t records; /* what its changes add to the shard's count */

    /* Under the store's view_lock. */
    int64_t synced_records;
    uint64_t frozen_seq; /* once it takes no more: it holds all the shard's changes up to here */

    _Atomic uint64_t in_use[MEMTABLE_LISTS / 64]; /* a bit for each list that has a change */
    _Atomic(struct memtable_node *) heads[MEMTABLE_LISTS];
};

struct memtable *memtable_new(uint32_t first_home, uint32_t last_home);
struct memtable *memtable_hold(struct memtable *table);
void memtable_release(struct memtable *table);

/* Copies `change`. For any one key, `seq` never falls. */
void memtable_add(struct memtable *table, const struct change *change, uint64_t seq);
bool memtable_is_empty(const struct memtable *table);

enum { MEMTABLE_SEARCHES_MAX = 32 };

struct memtable_search {
    const struct memtable *table;
    struct bytes key;
};

/* Has the processor fetch what seeking or adding those keys will read. One search waits for memory
 * at every step; taking a step of each in turn, they all wait together. */
void memtable_prefetch(const struct memtable_search *searches, size_t count);

/* Adds to `to` the changes of frames after `after_seq`, up to `last_seq`, in a range of homes. */
void memtable_copy(const struct memtable *from, uint64_t after_seq, uint64_t last_seq,
                   uint32_t first_home, uint32_t last_home, struct memtable *to);

/* Yields each key's last change up to `seq`. */
struct memtable_cursor {
    const struct memtable *table;
    uint64_t seq;
    size_t list;
    const struct memtable_node *node; /* NULL at the end */
    struct change change;             /* borrowed from the table */
};

void memtable_seek(struct memtable_cursor *cursor, struct bytes key);
void memtable_next(struct memtable_cursor *cursor);

/* The last key below `key` that has any change, whatever its sequence; nothing if none has. */
struct bytes memtable_key_before(const struct memtable *table, struct bytes key);
#endif
