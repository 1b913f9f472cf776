/* compress.h: the codecs that a block may be stored with. Threads: any. */
#ifndef STORE_ENGINE_COMPRESS_H
#define STORE_ENGINE_COMPRESS_H
#include "base/buffer.h"
#include "store/store.h"

/* A zstd dictionary. It holds pieces of the blocks that it was trained on, so each shard file has
 * its own, which a rewrite replaces: that is how erasure reaches it. */
struct dictionary *dictionary_open(struct bytes stored); /* copies; NULL if malformed */
void dictionary_close(struct dictionary *dictionary);

/* Appends a dictionary trained on `count` samples, laid end to end. False if they are too few. */
bool dictionary_train(struct bytes samples, const size_t *lengths, size_t count,
                      struct buffer *out);

/* `dictionary` may be NULL, and must be the same for both. */
void compress_into(enum compression codec, const struct dictionary *dictionary, struct bytes plain,
                   struct buffer *out);

/* False unless `packed` gives exactly `size` bytes. */
MUST_CHECK bool decompress_into(enum compression codec, const struct dictionary *dictionary,
                                struct bytes packed, uint8_t *out, size_t size);
#endif
