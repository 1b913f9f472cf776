/* folder.h: a data folder's lock, key, manifest and shards: opening them, or making them. */
#ifndef STORE_FOLDER_H
#define STORE_FOLDER_H
#include "store/engine/state.h"

/* With a `seed`, the folder must hold no store, or only one that was never kept. */
MUST_CHECK enum status folder_open(struct store *store, const struct store_options *options,
                                   const struct store_seed *seed, struct error *err);
#endif
