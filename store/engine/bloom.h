/* bloom.h: a Bloom filter whose bits for one member lie in one word, so a test reads memory once.
 * It wrongly admits about one in a hundred. */
#ifndef STORE_ENGINE_BLOOM_H
#define STORE_ENGINE_BLOOM_H
#include "base/bytes.h"
#include "base/memory.h"

enum { BLOOM_MEMBERS_A_WORD = 5, BLOOM_BITS_A_MEMBER = 5 };

struct bloom {
    size_t word_count;
    uint64_t words[];
};

/* For that many members. Release it with free. */
static inline struct bloom *bloom_new(size_t count)
{
    size_t word_count = count / BLOOM_MEMBERS_A_WORD + 1;
    struct bloom *bloom = mem_zeroed(1, sizeof *bloom + word_count * sizeof *bloom->words);
    bloom->word_count = word_count;
    return bloom;
}

/* A member is given by its bytes_hash, whose upper half picks the word, and the lower the bits. */
static inline size_t bloom_word(const struct bloom *bloom, uint64_t hash)
{
    return (hash >> 32) * bloom->word_count >> 32;
}

static inline uint64_t bloom_bits(uint64_t hash)
{
    uint64_t bits = 0;
    for (size_t i = 0; i < BLOOM_BITS_A_MEMBER; i++, hash /= 64)
        bits |= (uint64_t)1 << hash % 64;
    return bits;
}

static inline void bloom_add(struct bloom *bloom, uint64_t hash)
{
    bloom->words[bloom_word(bloom, hash)] |= bloom_bits(hash);
}

static inline bool bloom_admits(const struct bloom *bloom, uint64_t hash)
{
    return !(bloom_bits(hash) & ~bloom->words[bloom_word(bloom, hash)]);
}
#endif
