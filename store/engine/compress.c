#include "store/engine/compress.h"

#include <assert.h>
#include <lz4.h>
#include <pthread.h>
#include <stdlib.h>
#include <zdict.h>
#include <zstd.h>

#include "base/memory.h"

#define DICTIONARY_BYTES (32 * KIB)

enum { ZSTD_LEVEL = 3 };

struct dictionary {
    ZSTD_CDict *compressing;
    ZSTD_DDict *decompressing;
};

struct codec_contexts {
    ZSTD_CCtx *compressing;
    ZSTD_DCtx *decompressing;
};

static pthread_key_t thread_contexts;

static void contexts_free(void *argument)
{
    struct codec_contexts *contexts = argument;
    ZSTD_freeCCtx(contexts->compressing);
    ZSTD_freeDCtx(contexts->decompressing);
    free(contexts);
}

static void make_key(void)
{
    pthread_key_create(&thread_contexts, contexts_free);
}

static struct codec_contexts *own_contexts(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_key);
    struct codec_contexts *contexts = pthread_getspecific(thread_contexts);
    if (!contexts) {
        contexts = mem_alloc(sizeof *contexts);
        contexts->compressing = mem_checked(ZSTD_createCCtx());
        contexts->decompressing = mem_checked(ZSTD_createDCtx());
        pthread_setspecific(thread_contexts, contexts);
    }
    return contexts;
}

const char *compression_name(enum compression codec)
{
    static const char *const names[COMPRESSION_COUNT] = {"none", "lz4", "zstd"};
    return names[codec];
}

struct dictionary *dictionary_open(struct bytes stored)
{
    struct dictionary *dictionary = mem_alloc(sizeof *dictionary);
    dictionary->compressing = ZSTD_createCDict(stored.data, stored.len, ZSTD_LEVEL);
    dictionary->decompressing = ZSTD_createDDict(stored.data, stored.len);
    if (dictionary->compressing && dictionary->decompressing)
        return dictionary;
    dictionary_close(dictionary);
    return NULL;
}

void dictionary_close(struct dictionary *dictionary)
{
    if (!dictionary)
        return;
    ZSTD_freeCDict(dictionary->compressing);
    ZSTD_freeDDict(dictionary->decompressing);
    free(dictionary);
}

bool dictionary_train(struct bytes samples, const size_t *lengths, size_t count, struct buffer *out)
{
    if (samples.len < 8 * DICTIONARY_BYTES) /* it would cost more than it saves */
        return false;
    size_t len = ZDICT_trainFromBuffer(buffer_reserve(out, DICTIONARY_BYTES), DICTIONARY_BYTES,
                                       samples.data, lengths, (unsigned)count);
    if (ZDICT_isError(len))
        return false;
    out->len += len;
    return true;
}

void compress_into(enum compression codec, const struct dictionary *dictionary, struct bytes plain,
                   struct buffer *out)
{
    assert(codec != COMPRESSION_NONE && plain.len <= LZ4_MAX_INPUT_SIZE);
    size_t most = MAX(ZSTD_compressBound(plain.len), (size_t)LZ4_compressBound((int)plain.len));
    uint8_t *at = buffer_reserve(out, most);
    if (codec == COMPRESSION_LZ4) {
        out->len += (size_t)LZ4_compress_default((const char *)plain.data, (char *)at,
                                                 (int)plain.len, (int)most);
        return;
    }
    ZSTD_CCtx *context = own_contexts()->compressing;
    size_t len = dictionary
                     ? ZSTD_compress_usingCDict(context, at, most, plain.data, plain.len,
                                                dictionary->compressing)
                     : ZSTD_compressCCtx(context, at, most, plain.data, plain.len, ZSTD_LEVEL);
    /* With room for the worst case, only memory can run out. */
    out->len += *(size_t *)mem_checked(ZSTD_isError(len) ? NULL : &len);
}

bool decompress_into(enum compression codec, const struct dictionary *dictionary,
                     struct bytes packed, uint8_t *out, size_t size)
{
    if (codec == COMPRESSION_LZ4)
        return LZ4_decompress_safe((const char *)packed.data, (char *)out, (int)packed.len,
                                   (int)size) == (int)size;
    return codec == COMPRESSION_ZSTD &&
           ZSTD_decompress_usingDDict(own_contexts()->decompressing, out, size, packed.data,
                                      packed.len,
                                      dictionary ? dictionary->decompressing : NULL) == size;
}
