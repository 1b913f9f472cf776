/* rewrite.h: copying a shard's live entries into fresh files while it is in use. This one
 * operation splits, compacts and recompresses, and it is the only way that deleted bytes leave the
 * disk. Reads never wait for it, and writes only while the last few are handed over. A crash at any
 * step leaves the old files or the new. One runs at a time; others wait. */
#ifndef STORE_REWRITE_H
#define STORE_REWRITE_H
#include <stdatomic.h>

#include "store/store.h"

struct rewrite_order {
    uint32_t home; /* any that the shard owns, a special one too */
    /* With `splits`, `home` and those above it go to one new shard and the rest to another.
     * ST_CONFLICT if it is the shard's first, or if the store has as many shards as it may. */
    bool splits;
    const atomic_bool *abandon; /* if not NULL, looked at as it goes; gives ST_BUSY */
};

/* Whatever was deleted before the call is then in neither this shard's file nor the journal. */
MUST_CHECK enum status store_rewrite(struct store *store, const struct rewrite_order *order,
                                     struct error *err);
#endif
