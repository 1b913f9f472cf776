/* pages.h: verifying the pages that LMDB keeps for itself, which have no checksums (invariant 8).
 *
 * LMDB trusts them, so damage there can crash it, or lead it to an old copy of a block, whose
 * checksum still holds. An old copy lies in a free page, so this walks the tree and the list of
 * free pages, and requires that each is well formed and that no page is claimed twice. It reads the
 * file and not its map, so a bad sector is an error too. LMDB is given no page before that.
 * Threads: any, while the file is being written.
 */
#ifndef STORE_ENGINE_PAGES_H
#define STORE_ENGINE_PAGES_H
#include "base/error.h"

struct shard;

enum page_verdict {
    PAGES_UNSEEN,
    PAGES_SOUND,
    PAGES_UNWRITABLE, /* only the list of free pages is at fault */
    PAGES_UNREADABLE,
};

enum page_use {
    PAGES_TO_OPEN, /* only those that lead to the shard's mark and dictionary; it keeps no verdict
                    */
    PAGES_TO_READ,
    PAGES_TO_WRITE,
    PAGES_TO_CHECK, /* looks again, and at every block's pages too */
};

/* For a shard that is yet to be opened: ST_DAMAGED unless LMDB can safely map its file. */
MUST_CHECK enum status pages_verify_header(const struct shard *shard, struct error *err);

/* ST_DAMAGED unless the file is fit for that use. The first call on an open shard reads a few
 * hundredths of it, and the verdict is kept. */
enum status pages_verify(struct shard *shard, enum page_use use, struct error *err);
#endif
