/* store.h: a data folder, open. store/README.md gives its layout and what a crash leaves.
 * Threads: every call but store_close may be made from any thread. */
#ifndef STORE_STORE_H
#define STORE_STORE_H
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

enum { STORE_FORMAT = 1, STORE_DEFAULT_SHARDS = 16, STORE_MAX_SHARDS = 256, STORE_MAX_ITEMS = 256 };

struct store;

struct store_options {
    const char *folder;
    const char *key_file; /* NULL: where it was last; for a new store, in the folder */
    /* These shape a new store. Stating another offset for one that exists is an error. */
    unsigned shards; /* 0: STORE_DEFAULT_SHARDS */
    bool has_utc_offset;
    int utc_offset_minutes; /* unless stated, +08:00 */
    bool finishes_restore;  /* opens a folder whose restore is unfinished (backup.h) */
    /* NULL on one machine. A node's folder opens only as that node (peers/hooks.h). */
    const struct membership *membership;
};

/* Makes the store if the folder holds none, and replays the journal.
 * ST_LOCKED if another process has it open. */
MUST_CHECK enum status store_open(const struct store_options *options, struct store **store,
                                  struct error *err);

/* Finishes the queued transactions. Every view must be closed, and other threads that used the
 * store must have ended. */
void store_close(struct store *store);

const char *store_folder(const struct store *store);
int store_utc_offset_minutes(const struct store *store);
struct vault *store_vault(const struct store *store);

/* ST_OK while writes can be acknowledged; otherwise why they cannot. */
MUST_CHECK enum status store_health(struct store *store, struct error *err);

/* Refuses every later write, and logs why. */
void store_stop(struct store *store, const struct error *cause);

/* Whether the disk has no room for ordinary writes. It is false within a second of there being
 * some. It never waits. */
bool store_is_full(const struct store *store);

/* Call it twice a second, so that a disk is known to have room again without waiting for a write.
 */
void store_look_for_room(struct store *store);

/* How an item's records are stored. The numbers are part of the format. A block that holds several
 * items takes the codec of most of its records. */
enum compression { COMPRESSION_NONE, COMPRESSION_LZ4, COMPRESSION_ZSTD, COMPRESSION_COUNT };

const char *compression_name(enum compression codec);
enum compression store_compression(const struct store *store, unsigned item);

/* Holds for blocks written from now on. store_rewrite applies it to the rest, and trains zstd's
 * dictionary. */
MUST_CHECK enum status store_set_compression(struct store *store, unsigned item,
                                             enum compression codec, struct error *err);

/* Moves every acknowledged write into its shard's file, and trims the journal. */
MUST_CHECK enum status store_checkpoint(struct store *store, struct error *err);
#endif
