/* manifest.h: store.json, which says what a store is made of. It is replaced whole, so changing
 * the shard map has one commit point. */
#ifndef STORE_MANIFEST_H
#define STORE_MANIFEST_H
#include "base/error.h"
#include "store/peers/peers.h"

#define MANIFEST_OWN_KEY "store.key" /* in the folder */

enum { KEY_CHECK_BYTES = 16, CLUSTER_ID_BYTES = 16 };

struct manifest {
    int utc_offset_minutes;
    char *key_file;                     /* owned; NULL if the key is in the folder */
    uint8_t key_check[KEY_CHECK_BYTES]; /* tells the right key from a wrong one */
    struct node_name node;              /* empty unless the store is a node of a cluster */
    uint8_t cluster[CLUSTER_ID_BYTES];
    size_t shard_count;
    struct {
        uint32_t id, first_home; /* each ends where the next starts */
    } shards[STORE_MAX_SHARDS];
};

/* Whether its shards cover every home once. */
bool manifest_is_sound(const struct manifest *manifest);

/* Gives it the offset and the shards of a new store. */
void manifest_shape(const struct store_options *options, struct manifest *manifest);

/* ST_NOT_FOUND if the folder has none. */
MUST_CHECK enum status manifest_read(const char *folder, struct manifest *manifest,
                                     struct error *err);
MUST_CHECK enum status manifest_write(const char *folder, const struct manifest *manifest,
                                      struct error *err);
#endif
