/* sieve.h: a Bloom filter whose bits for one member lie in one word, so a test reads memory once.
 * It wrongly admits about one in a hundred. */
#ifndef STORE_ENGINE_SIEVE_H
#define STORE_ENGINE_SIEVE_H
#include "base/bytes.h"
#include "base/memory.h"

enum { SIEVE_MEMBERS_A_WORD = 5, SIEVE_BITS_A_MEMBER = 5 };

struct sieve {
    size_t word_count;
    uint64_t words[];
};

/* For that many members. Release it with free. */
static inline struct sieve *sieve_new(size_t count)
{
    size_t word_count = count / SIEVE_MEMBERS_A_WORD + 1;
    struct sieve *sieve = mem_zeroed(1, sizeof *sieve + word_count * sizeof *sieve->words);
    sieve->word_count = word_count;
    return sieve;
}

/* A member is given by its bytes_hash, whose upper half picks the word, and the lower the bits. */
static inline size_t sieve_word(const struct sieve *sieve, uint64_t hash)
{
    return (hash >> 32) * sieve->word_count >> 32;
}

static inline uint64_t sieve_bits(uint64_t hash)
{
    uint64_t bits = 0;
    for (size_t i = 0; i < SIEVE_BITS_A_MEMBER; i++, hash /= 64)
        bits |= (uint64_t)1 << hash % 64;
    return bits;
}

static inline void sieve_add(struct sieve *sieve, uint64_t hash)
{
    sieve->words[sieve_word(sieve, hash)] |= sieve_bits(hash);
}

static inline bool sieve_admits(const struct sieve *sieve, uint64_t hash)
{
    return !(sieve_bits(hash) & ~sieve->words[sieve_word(sieve, hash)]);
}
#endif
