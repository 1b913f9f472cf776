/* rewrite.h: copying a shard's live entries into fresh files while it is in use. This one
 * operation splits, compacts and recompresses, and it is the only way that deleted bytes leave the
 * disk. Reads never wait for it, and writes only while the last few are copied. A crash at any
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

    /* For rewrite_own_file. */
    uint32_t ids[2]; /* of the halves; if 0, the next that are free */
    bool replaces;   /* what the shard holds with what `source` does, or with nothing */
    struct view *source;
};

/* Whatever was deleted before the call is then in neither this shard's file nor the journal. In a
 * cluster that holds on every node that is up, and the stream's old messages can no longer be read;
 * there it cannot split, which is the leader's to arrange. */
MUST_CHECK enum status store_rewrite(struct store *store, const struct rewrite_order *order,
                                     struct error *err);

/* The same for this node's file alone. While one is replaced, nothing may write to it. */
MUST_CHECK enum status rewrite_own_file(struct store *store, const struct rewrite_order *order,
                                        struct error *err);
#endif
